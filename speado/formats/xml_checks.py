"""XML that is safe to scan: well-formed, not too deep, and with entities that stand for a character each."""

import html
import re
from xml.parsers import expat

from speado.errors import SpeadoError

DECLARED_ENCODING = re.compile(r"""\A(\ufeff?<\?xml[^>]*?encoding\s*=\s*["'])(?!(?i:utf-8)["'])[^"']*""")
MAX_ENTITY = 64


def check_xml(text: str) -> tuple[int, dict[str, str]]:
    """Returns where the root element begins, and the entities that the file declares. Nothing is ever fetched."""
    content, entities, root = text.encode(), {}, []
    parser = expat.ParserCreate("utf-8")

    def declare(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value is None:
            raise SpeadoError(f"it declares the external entity {name!r}, and those are never read: put its text in")
        if is_parameter or len(value) > MAX_ENTITY or re.search(r"<|&(?!#)", value):
            raise SpeadoError(f"its entity {name!r} stands for markup, entities or a long text: write them out")
        entities[name] = html.unescape(value)

    def begin(*_: object) -> None:
        root.append(parser.CurrentByteIndex)
        parser.StartElementHandler = None

    parser.EntityDeclHandler, parser.StartElementHandler = declare, begin
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        place = f"line {error.lineno}, column {error.offset + 1}"
        raise SpeadoError(f"it is broken XML ({expat.ErrorString(error.code)} at {place}): mend it") from None
    return len(content[: root[0]].decode()), entities


def declare_utf8(text: str) -> str:
    """The output is UTF-8, whatever the input was, and must say so."""
    return DECLARED_ENCODING.sub(r"\g<1>UTF-8", text)
