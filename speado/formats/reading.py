"""From the bytes of a file to a document, whatever its format."""

from dataclasses import replace

from speado.errors import SpeadoError
from speado.formats.decoding import decode_text
from speado.formats.document import Document, ReadOptions
from speado.formats.limits import check_size
from speado.formats.plain import read_plain

__all__ = ["Document", "ReadOptions", "read_document"]


def read_document(name: str, content: bytes, options: ReadOptions | None = None) -> Document:
    options = options or ReadOptions()
    try:
        check_size(len(content))
        document = read_plain(decode_text(content, options.encoding)[0], options.lines)
    except SpeadoError as error:
        raise SpeadoError(f"{name}: {error}") from None
    return replace(document, notes=[f"{name}: {note}" for note in document.notes])
