"""From labels to marks: which symbol each is written with, and where it goes among those already there."""

from typing import Literal, NamedTuple

import numpy as np

from speado.text.arrays import Codes, Flags, Indices, Labels, encode, owners, owners_at
from speado.text.characters import Characters
from speado.text.marks import (
    CLOSES_EARLY,
    CORNER_QUOTES,
    FINAL_STOPS,
    MARKS,
    OPENS,
    QUOTES,
    STOP,
    STOPS,
    spell,
)
from speado.text.passages import Marks, Passages
from speado.text.room import Room

MarkSet = Literal["all", "pauses", "judou"]
QuoteStyle = Literal["curly", "corner"]

# By index in MARKS: the bits of a label that could hold the mark, and those that do.
MASKS = np.array([STOP] * len(STOPS) + [1 << OPENS + n for n in range(6)], np.int16)
BITS = np.array([*range(1, len(STOPS) + 1), *MASKS[len(STOPS) :]], np.int16)
JUDOU = "".join("。" if mark in FINAL_STOPS else "、" for mark in MARKS)


class Placed(NamedTuple):
    """Added marks, in reading order."""

    characters: Indices  # whose label each is from
    numbers: Indices  # its index in MARKS
    anchors: Indices


def place(labels: Labels, text: Characters, room: Room) -> Placed:
    marked = np.flatnonzero(labels)
    spelt, bounds, _ = spell(np.zeros(len(marked), np.uint32), labels[marked])
    is_mark = spelt > 0
    characters = marked[owners(bounds)[is_mark]]
    number_of = np.zeros(0x10000, np.int8)
    number_of[encode(MARKS)] = range(len(MARKS))
    numbers = number_of[spelt[is_mark]].astype(np.int64)

    def are(marks: str) -> Flags:
        return np.array([mark in marks for mark in MARKS])[numbers]

    early = labels[characters] >> CLOSES_EARLY
    closes_early = (are("”") & (early & 1 > 0)) | (are("’") & (early & 2 > 0))
    anchors = room.before_quotes[characters]
    for chosen, positions in (
        (are("“‘"), room.before_brackets),
        (are("《"), text.starts),
        (are("》"), text.ends - 1),
        (closes_early, room.after_brackets),
        (are(STOPS) & (early & QUOTES == QUOTES), room.after_all),
    ):
        anchors[chosen] = positions[characters[chosen]]
    in_order = np.argsort(anchors, kind="stable")
    return Placed(characters[in_order], numbers[in_order], anchors[in_order])


def write(placed: Placed, passages: Passages, removed: Indices, marks: MarkSet, quotes: QuoteStyle) -> Codes:
    """The symbols for the marks. A text's own style of quotes comes first; `quotes` is for text that keeps none."""
    if marks == "judou":
        return encode(JUDOU)[placed.numbers]

    lead = (passages.with_marks(Marks(removed=removed)) if quotes == "corner" else passages).corner_lead()
    is_corner = np.where(lead, lead > 0, passages.corner_quotes or quotes == "corner")
    if not is_corner.any():
        return encode(MARKS)[placed.numbers]
    is_corner = is_corner[owners_at(passages.bounds, placed.anchors)]
    corner_marks = encode(MARKS.translate(str.maketrans(CORNER_QUOTES)))
    return np.where(is_corner, corner_marks[placed.numbers], encode(MARKS)[placed.numbers])
