"""From bytes to text."""

import codecs

from speado.errors import SpeadoError


def decode_text(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding. UTF-8 keeps its byte order mark, so that it can be written back."""
    encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    try:
        return content.decode(encoding), encoding
    except UnicodeDecodeError as error:
        raise SpeadoError(f"byte {error.start:,} is not {encoding}") from None
