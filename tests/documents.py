"""Helpers for the tests of the formats."""

import numpy as np
from hypothesis import strategies as st

from speado.formats.document import ReadOptions
from speado.formats.reading import read_document
from speado.text.arrays import encode
from speado.text.passages import Kind, Marks

KANRIPO = "# -*- mode: mandoku-view -*-\n"
TEI = '<TEI xmlns:cb="cb"><teiHeader><p>頭</p></teiHeader><text><body>{}</body><back><p>尾</p></back></text></TEI>'
# Without 《》, which the tests add.
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="《》") | st.sampled_from('之也𠮷\r\n\t 　",\\。\ufeff'))


def read(source, name="book.txt", **options):
    return read_document(name, source if isinstance(source, bytes) else source.encode(), ReadOptions(**options))


def texts(document, kind=None):
    pairs = zip(document.passages.texts(), document.passages.kinds, strict=True)
    return [text for text, its_kind in pairs if kind is None or its_kind == Kind[kind.upper()]]


def brackets(document, opener="《", closer="》", around=None):
    """Marks on both sides of each code point, or of those in `around`."""
    codes = document.passages.codes
    anchors = np.arange(len(codes)) if around is None else np.flatnonzero(np.isin(codes, encode(around)))
    return Marks(np.repeat(anchors, 2), np.tile(encode(opener + closer), len(anchors)))


def bracketed(document, *symbols, around=None):
    return document.render(brackets(document, *symbols, around=around)).decode()


def unbracketed(text):
    return text.replace("《", "").replace("》", "")


def without(document, symbols):
    return document.render(Marks(removed=np.flatnonzero(np.isin(document.passages.codes, encode(symbols))))).decode()
