"""What each code point of a text is: a character, a mark, a bracket, part of foreign matter, or nothing to read."""

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

from speado.text.arrays import Codes, Flags, Indices, Spans, any_in, bounds_of, decode, encode, owners
from speado.text.marks import MARKS, OPENERS, STOPS

Classes = NDArray[np.uint8]

# The class of a mark, or of a look-alike, is 1 + its index in MARKS.
FIRST_OPENER, FIRST_CLOSER = len(STOPS) + 1, len(STOPS + OPENERS) + 1
OPEN_QUOTE, OPEN_INNER_QUOTE, OPEN_TITLE, CLOSE_QUOTE, CLOSE_INNER_QUOTE, CLOSE_TITLE = range(FIRST_OPENER, 14)
# An aside, such as the number of a footnote, is not read, and the marks of the character before it go after it.
# An ornament, such as an emoji, is not read either, and the marks go before it.
OPEN_BRACKET, CLOSE_BRACKET, ASIDE, ORNAMENT, BLANK, BREAK, EXTENDER, HAN, FOREIGN = range(14, 23)

HAN_RANGES = (
    (0x2E80, 0x2FDF),  # radicals, which PDFs put in place of characters
    (0x3005, 0x3007),  # 々〆〇
    (0x25A1, 0x25A1),  # □, a lost character
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xE000, 0xFAFF),  # private use, then compatibility ideographs
    (0x20000, 0x3FFFF),
    (0xF0000, 0x10FFFF),
)
EXTENDER_RANGES = (
    (0x300, 0x36F),
    (0x180B, 0x180D),
    (0x1AB0, 0x1AFF),
    (0x1DC0, 0x1DFF),
    (0x200C, 0x200D),
    (0x20D0, 0x20FF),
    (0x302A, 0x302F),  # tone marks
    (0x3099, 0x309A),
    (0xFE00, 0xFE0F),  # variation selectors
    (0xFE20, 0xFE2F),
    (0xE0020, 0xE01EF),
)
ASIDE_RANGES = (
    (0xB2, 0xB3),  # superscripts
    (0xB9, 0xB9),
    (0x2020, 0x2021),  # daggers
    (0x2070, 0x2079),
    (0x2460, 0x24FF),  # enclosed numbers
    (0x2776, 0x2793),
    (0x3190, 0x319F),  # kanbun reading marks
    (0x3220, 0x32BF),
)
LOOK_ALIKES = {
    "，": ",﹐︐",
    "。": ".．｡﹒︒…",
    "、": "､﹑︑",
    "：": ":∶﹕︰︓",
    "；": ";﹔︔",
    "？": "?﹖︖",
    "！": "!﹗︕",
    "“": '"＂「｢﹁〝',
    "”": "」｣﹂〞",
    "‘": "'＇『﹃",
    "’": "』﹄",
    "《": "〈︽︿",
    "》": "〉︾﹀",
}
# Symbols that stand for a character: one that is lost, or the one before.
STAND_INS = "■▢☐◻◼⬜⬛〓\ufffd〃"
# Ideographic descriptions such as ⿰木目 spell one character: the operator and how many parts follow it.
DESCRIPTION_PARTS = dict.fromkeys("⿰⿱⿴⿵⿶⿷⿸⿹⿺⿻", 2) | dict.fromkeys("⿲⿳", 3)
# So does a formula such as [口*尼].
FORMULA = re.compile(r"\[\(*[^\x00-\x7f][^\[\]\s]{0,12}?[-+*/@][^\[\]\s]{1,24}\]")


@cache
def _class_table() -> Classes:
    table = np.full(0x110000, FOREIGN, np.uint8)
    for symbol_class, ranges in ((HAN, HAN_RANGES), (EXTENDER, EXTENDER_RANGES), (ASIDE, ASIDE_RANGES)):
        for first, last in ranges:
            table[first : last + 1] = symbol_class
    table[:0x21] = table[0x7F:0xA1] = table[0x2000:0x200C] = BLANK
    table[encode("\u3000\ufeff\u2060\u200e\u200f○◯●◎△▲※·‧・•—―─－-_=~～#*/|＊／｜")] = BLANK
    table[encode("\n\r\f\x85\u2028\u2029")] = BREAK
    table[encode("([{（［｛【〔〖")] = OPEN_BRACKET
    table[encode(")]}）］｝】〕〗")] = CLOSE_BRACKET
    for number, mark in enumerate(MARKS, 1):
        table[encode(mark + LOOK_ALIKES[mark])] = number
    return table


def among(classes: Classes, *wanted: int) -> Flags:
    table = np.zeros(FOREIGN + 1, bool)
    table[list(wanted)] = True
    return table[classes]


def is_han(codes: Codes) -> Flags:
    return _class_table()[codes] == HAN


def classify(codes: Codes, bounds: Indices) -> Classes:
    """The class of each code point of the passages."""
    classes = _class_table()[codes]
    if (codes == ord("[")).any():
        for formula in FORMULA.finditer(decode(codes)):
            start, end = formula.span()
            if end <= bounds[np.searchsorted(bounds, start, "right")]:  # within one passage
                classes[start], classes[start + 1 : end] = HAN, EXTENDER
    if (classes == FOREIGN).any():
        _join_descriptions(codes, classes, bounds)
        _join_foreign(codes, classes, bounds)
        _find_ornaments(codes, classes, bounds)
    _close_in_turn((codes == ord('"')) | (codes == ord("＂")), classes, bounds)
    _close_in_turn((classes == OPEN_INNER_QUOTE) & ((codes == ord("'")) | (codes == ord("＇"))), classes, bounds)
    return classes


def _close_in_turn(is_straight: Flags, classes: Classes, bounds: Indices) -> None:
    """Makes every second straight quote of a paragraph a closer. One within foreign matter takes its turn too."""
    if len(straight := np.flatnonzero(is_straight)):
        paragraph = np.searchsorted(np.union1d(bounds, np.flatnonzero(classes == BREAK)), straight, "right")
        closers = straight[(np.arange(len(straight)) - np.searchsorted(paragraph, paragraph)) % 2 == 1]
        classes[closers[classes[closers] < FIRST_CLOSER]] += FIRST_CLOSER - FIRST_OPENER


def _join_descriptions(codes: Codes, classes: Classes, bounds: Indices) -> None:
    """Makes the parts of a described character extend its operator."""
    for start in np.flatnonzero((codes >= ord("⿰")) & (codes <= ord("⿻"))).tolist():
        if classes[start] == EXTENDER:
            continue
        classes[start], missing = HAN, DESCRIPTION_PARTS[chr(codes[start])]
        for at in range(start + 1, bounds[np.searchsorted(bounds, start, "right")]):
            if not missing or classes[at] < EXTENDER:
                break
            missing += DESCRIPTION_PARTS.get(chr(codes[at]), 0) - int(classes[at] != EXTENDER)
            classes[at] = EXTENDER


def _join_foreign(codes: Codes, classes: Classes, bounds: Indices) -> None:
    """Makes ASCII marks and spaces within foreign matter part of it, as in `3.14`, `AD 629` or `&amp;`."""
    is_loose = ((codes < 0x80) | (codes == ord("’"))) & (classes != FOREIGN) & (classes != BREAK)
    loose, firm = np.flatnonzero(is_loose), np.flatnonzero(~is_loose)
    following = np.searchsorted(firm, loose)
    before, after = firm[np.maximum(following - 1, 0)], firm[np.minimum(following, len(firm) - 1)]
    passage = owners(bounds)
    follows = (before < loose) & (classes[before] == FOREIGN) & (passage[before] == passage[loose])
    precedes = (after > loose) & (classes[after] == FOREIGN) & (passage[after] == passage[loose])
    ends_entity = (codes[loose] == ord(";")) & (before == loose - 1)
    classes[loose[follows & (precedes | ends_entity)]] = FOREIGN


def _find_ornaments(codes: Codes, classes: Classes, bounds: Indices) -> None:
    """Foreign matter with no letter or digit is no character. The marks within it are marks again."""
    runs = Spans.where(among(classes, FOREIGN, EXTENDER), bounds)
    found = codes[runs.indices()]
    is_readable = np.strings.isalnum(found.view("<U1")) | np.isin(found, encode(STAND_INS))
    ornaments = runs.only(~any_in(is_readable, bounds_of(runs.lengths))).indices()
    ornaments = ornaments[classes[ornaments] == FOREIGN]
    own = _class_table()[codes[ornaments]]
    own[own == FOREIGN] = ORNAMENT
    own[codes[ornaments] == ord("<")], own[codes[ornaments] == ord(">")] = OPEN_BRACKET, CLOSE_BRACKET  # as in <篇名>
    classes[ornaments] = own
