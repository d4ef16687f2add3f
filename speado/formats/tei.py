"""TEI XML, CBETA's above all. Marks are spliced into the source, because serialising it again would change it."""

import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speado.errors import SpeadoError
from speado.formats.document import Document, Source
from speado.formats.limits import check_nesting
from speado.formats.lines import any_of
from speado.formats.xml_checks import check_xml, declare_utf8
from speado.text.arrays import Flags, Indices, Spans, bounds_of, encode, runs_of
from speado.text.characters import UNREADABLE
from speado.text.passages import Kind, Passages

ROOTS = {"TEI", "TEI.2", "teiCorpus"}
HEADINGS = {"head", "byline", "juan", "jhead", "trailer", "speaker", "docAuthor", "docTitle"}
BLOCKS = {
    *("body", "div", *(f"div{level}" for level in range(8)), "p", "ab", "lg", "sp", "u", "stage", "list", "item"),
    *("label", "table", "row", "cell", "entry", "form", "def", "opener", "closer", "salute", "signed", "dateline"),
    *("argument", "epigraph", "figure", "dialog"),
}
SKIPPED = {"mulu", "docNumber", "tt", "rdg", "wit", "witDetail", "del", "fw", "figDesc", "desc", "index", "rt", "yin"}
SKIPPED_IN_CHOICE = {"sic", "orig", "abbr"}
CHARACTERS = {"g", "gaiji", "gap"}
# Words and phrases: a mark at either end goes outside them.
PHRASES = {
    *("app", "choice", "subst", "corr", "add", "supplied", "unclear", "ruby", "hi", "ref", "w", "c", "foreign"),
    *("title", "term", "name", "persName", "placeName", "orgName", "roleName", "rs", "date", "num", "q", "quote"),
}
PREDEFINED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}

# Only well-formed XML is scanned.
TOKEN = re.compile(
    r"""<(?:lb |anchor (?=xml:id="nkr))[^>"']*+(?:"[^"]*+"[^>"']*+)*+(?<=/)>"""  # most of CBETA's tags, the quick way
    r"""|<(?P<closes>/?)(?:[^\s/>:!?]++:)?(?P<name>[^\s/>!?]++)(?P<attributes>(?:[^>"']++|"[^"]*+"|'[^']*+')*+)>"""
    r"|&(?P<entity>[^;]++);|<!\[CDATA\[(?P<data>.*?)\]\]>|<!--.*?-->|<\?.*?\?>",
    re.DOTALL,
)
ATTRIBUTE = re.compile(r"""(?:[^\s=:]++:)?([^\s=]++)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
BODY = re.compile("[/:]body")
CBETA_ANCHOR = re.compile(r"""id=["'](beg|end)([^"']*)""")


def read_tei(text: str) -> Document:
    text = declare_utf8(text)
    scan = _Scan(text, *check_xml(text))
    codes = encode(text)
    passage, start, end, glyph = np.array(scan.pieces, np.int64).reshape(-1, 4).T

    lengths = np.where(glyph, 1, end - start)
    starts, passage = Spans(start, start + lengths).indices(), np.repeat(passage, lengths)
    read, ends, at = codes[starts], starts + 1, bounds_of(lengths)[:-1][glyph > 0]
    read[at], ends[at] = glyph[glyph > 0], end[glyph > 0]
    is_blank = any_of(read, " \t\r\n")
    read[is_blank] = ord(" ")
    kept = np.flatnonzero(~is_blank | _parts_latin_words(read, is_blank, passage))
    kept = kept[np.argsort(passage[kept], kind="stable")]
    spans, passage = Spans(starts[kept], ends[kept]), passage[kept]

    bounds = runs_of(passage)
    passages = Passages(read[kept], bounds, np.array(scan.kinds, np.int8)[passage[bounds[:-1]]])
    reach = _reach(spans, passage, np.array(scan.phrases, np.int64).reshape(-1, 3), len(codes))
    return Source(codes, spans, reach).document("tei", passages, scan.page_breaks)


def _parts_latin_words(codes: np.ndarray, is_blank: Flags, passage: Indices) -> Flags:
    """The only white space that is more than the layout of the XML."""
    flags = np.zeros(len(codes), bool)
    is_latin = codes < 0x250
    flags[1:-1] = is_latin[:-2] & ~is_blank[:-2] & is_latin[2:] & (passage[:-2] == passage[2:])
    return flags


def _reach(spans: Spans, passage: Indices, phrases: Indices, size: int) -> Spans:
    """Widens the first and last character of each phrase to its tags."""
    places = passage * size + spans.start
    owner, start, end = phrases.T
    first, after = np.searchsorted(places, owner * size + start), np.searchsorted(places, owner * size + end)
    has_text, reach = first < after, Spans(spans.start.copy(), spans.end.copy())
    np.minimum.at(reach.start, first[has_text], start[has_text])
    np.maximum.at(reach.end, after[has_text] - 1, end[has_text])
    return reach


class _Open(NamedTuple):
    name: str
    start: int
    outer: int | None  # the passage that was being read before it


class _Scan:
    """One pass over the tags. `passage` is None wherever the text is not to be read."""

    def __init__(self, text: str, root: int, entities: dict[str, str]) -> None:
        self.text, self.entities = text, entities | PREDEFINED
        self.kinds: list[Kind] = []
        self.pieces = array("q")  # passage, start, end, and the one character that it stands for or 0
        self.phrases = array("q")  # passage, start, end
        self.page_breaks: dict[int, str] = {}
        self.passage: int | None = None
        self.stack: list[_Open] = []
        self.anchors: dict[str, tuple[int, int]] = {}
        self._run(TOKEN.finditer(text, root), root)

    def _run(self, tokens: Iterator[re.Match[str]], at: int) -> None:
        for token in tokens:
            start, end = token.span()
            if at < start and self.passage is not None:
                self.pieces.extend((self.passage, at, start, 0))
            at = end
            if not token.lastindex:
                continue
            closes, name, attributes, entity, data = token.groups()
            if closes:
                self._close(start, end)
                if name == "body" and not BODY.search(self.text, end):
                    return  # the apparatus that follows is often the larger part
            elif name and attributes.endswith("/") and self.stack:
                self._empty(name, attributes, start, end)
            elif name:
                self._open(name, attributes, start)
            elif entity and self.passage is not None:
                self._character(self._expand(entity), start, end)
            elif data and self.passage is not None:
                self.pieces.extend((self.passage, *token.span("data"), 0))

    def _open(self, name: str, attributes: str, start: int) -> None:
        if not self.stack and name not in ROOTS:
            raise SpeadoError(f"it is XML but not TEI (its root is <{name[:40]}>): save its text as a plain text file")
        parent = self.stack[-1].name if self.stack else ""
        self.stack.append(_Open(name, start, self.passage))
        check_nesting(len(self.stack))
        if self.passage is None:
            if name == "body" and not any(element.name in ("body", "teiHeader") for element in self.stack[:-1]):
                self._begin(Kind.MAIN)
        elif _is_skipped(name, attributes, parent):
            self.passage = None
        elif name == "note":
            self._begin(Kind.NOTE if _is_in_text(_parse(attributes)) else None)
        elif name in HEADINGS:
            self._begin(Kind.HEADING)
        elif name in BLOCKS:
            self._begin(Kind.NOTE if self.kinds[self.passage] == Kind.NOTE else Kind.MAIN)

    def _close(self, start: int, end: int) -> None:
        name, opened, self.passage = self.stack.pop()
        if self.passage is None:
            return
        if name in CHARACTERS or (name == "unclear" and self.text.index(">", opened) + 1 == start):
            self._character(self.text[self.text.index(">", opened) + 1 : start], opened, end)
        elif name in PHRASES:
            self.phrases.extend((self.passage, opened, end))
        elif name in BLOCKS or name in HEADINGS:
            self._begin(self.kinds[self.passage])

    def _empty(self, name: str, attributes: str, start: int, end: int) -> None:
        if name == "pb":
            found = _parse(attributes)
            self.page_breaks[start] = found.get("n") or found.get("id", "")
        elif self.passage is None:
            return
        elif name in CHARACTERS or name == "unclear":
            self._character("", start, end)
        elif name == "anchor" and (anchor := CBETA_ANCHOR.search(attributes)):  # a pair holds a lemma of the apparatus
            if anchor[1] == "beg":
                self.anchors[anchor[2]] = self.passage, start
            elif (begun := self.anchors.pop(anchor[2], None)) and begun[0] == self.passage:
                self.phrases.extend((*begun, end))

    def _begin(self, kind: Kind | None) -> None:
        self.passage = None if kind is None else len(self.kinds)
        self.kinds.append(kind or Kind.MAIN)

    def _character(self, glyph: str, start: int, end: int) -> None:
        assert self.passage is not None
        self.pieces.extend((self.passage, start, end, ord(glyph) if len(glyph) == 1 else UNREADABLE))

    def _expand(self, entity: str) -> str:
        if entity.startswith("#"):
            return chr(int(entity[2:], 16) if entity[1] == "x" else int(entity[1:].lstrip("0")))
        return self.entities.get(entity, "")


def _parse(attributes: str) -> dict[str, str]:
    return {name: double or single for name, double, single in ATTRIBUTE.findall(attributes)}


def _is_skipped(name: str, attributes: str, parent: str) -> bool:
    is_dharani = "dharani" in attributes and "dharani" in _parse(attributes).get("type", "")
    return name in SKIPPED or name in CHARACTERS or (name in SKIPPED_IN_CHOICE and parent == "choice") or is_dharani


def _is_in_text(note: dict[str, str]) -> bool:
    """Whether a note is part of the work, and not of its editors' apparatus."""
    if "place" in note:
        return not re.search("foot|end|bottom", note["place"])
    return "resp" not in note and not re.match(r"orig|mod|add|rest|cf|edit|crit|star|equiv", note.get("type", ""))
