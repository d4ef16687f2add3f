"""From bytes to text, in the encodings in which Chinese texts are kept."""

import codecs
import re

from speado.errors import SpeadoError
from speado.text.arrays import encode
from speado.text.symbols import is_han

# cp950 is Big5 as Windows writes it.
ENCODINGS = ["gb18030", "cp950", "big5hkscs"]
NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a ZIP archive, such as a DOCX, XLSX or EPUB file",
    b"\xd0\xcf\x11\xe0": "a DOC or XLS file",
    b"{\\rtf": "an RTF file",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
SAMPLE = 1 << 16
TELLING_CHARACTERS = 7  # with fewer, GB18030 is often taken for Big5
CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
UTF8_PHRASE = re.compile(rb"(?:[\xe4-\xe9][\x80-\xbf]{2}){5}")
HAN_PAIR = re.compile("[一-鿿]{2}")  # accented Latin letters decode as lone characters


def decode_text(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding. UTF-8 keeps its byte order mark, so that it can be written back."""
    for magic, kind in NOT_TEXT.items():
        if content.startswith(magic):
            raise SpeadoError(f"it is {kind}, not text: save its text as a plain text file")
    encoding = codecs.lookup(encoding or _encoding_of(content)).name.removesuffix("-sig")
    try:
        text = content.decode(encoding)
        text.encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SpeadoError(
            f"line {line} is not valid {encoding.upper()}: mend the file, or name its encoding with --encoding"
        ) from None
    return (text if encoding == "utf-8" else text.removeprefix("\ufeff")), encoding


def _encoding_of(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    readable = content.decode("utf-8", "ignore")
    damage, head = len(content) - len(readable.encode()), content[:SAMPLE]
    if len(CONTROLS.findall(head)) > 4 + len(head) // 20 or (damage and b"\0" in head):
        raise SpeadoError("it is a binary file, not text. If it is UTF-16, pass --encoding utf-16-le or utf-16-be")
    if not damage or content.startswith(codecs.BOM_UTF8):
        return "utf-8"
    # Damaged UTF-8 has to fail as UTF-8: it often decodes as GB18030, into nonsense.
    if UTF8_PHRASE.search(content) or 3 * is_han(encode(readable)).sum() >= damage:
        return "utf-8"

    from charset_normalizer import from_bytes

    # Rare characters look like noise to it, so it only ranks the encodings that decode the whole file.
    readings = from_bytes(content, cp_isolation=ENCODINGS, threshold=10.0, preemptive_behaviour=False)
    if (best := readings.best()) is None or not HAN_PAIR.search(str(best)):
        raise SpeadoError("it is not valid UTF-8, GB18030 or Big5: mend it, or pass --encoding, such as utf-16-le")
    if len(readings) > 1 and is_han(encode(str(best))).sum() < TELLING_CHARACTERS:
        raise SpeadoError("it has too little Chinese to tell its encoding: pass --encoding gb18030 or --encoding big5")
    return best.encoding
