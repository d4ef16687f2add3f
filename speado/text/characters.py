"""Passages as a model reads them: paragraphs of bare characters, with the marks that they came with set apart."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from speado.text import symbols
from speado.text.arrays import Codes, Flags, Indices, Labels, Spans, any_in, bounds_of, cut, owners_at, runs_of
from speado.text.marks import CLOSES, CLOSES_EARLY, MARKS, OPENS, STOP, stop_number
from speado.text.passages import Kind, Passages
from speado.text.symbols import BLANK, BREAK, EXTENDER, FIRST_CLOSER, FIRST_OPENER, FOREIGN, HAN, Classes

# What becomes of the marks that a text already has. "upgrade" puts modern marks at its old-style pauses.
Existing = Literal["keep", "replace", "upgrade"]
UNREADABLE = ord("□")


@dataclass(frozen=True)
class Characters:
    """A character is a Han glyph with its selectors, or a whole run of foreign matter, read as □.

    Headings and paragraphs without Han glyphs have no characters, so nothing is ever added to them.
    """

    codes: Codes
    bounds: Indices  # of the paragraphs
    labels: Labels  # the marks that each character has already
    starts: Indices  # where each stands in `Passages.codes`
    ends: Indices
    classes: Classes  # of each of `Passages.codes`
    removed: Indices  # marks in `Passages.codes` that are to be replaced
    pauses: Flags  # the characters after which an old-style pause is to be upgraded
    in_speech: Flags  # those between the two ends of a quote, which may be paragraphs apart

    def __len__(self) -> int:
        return len(self.codes)

    def stop_counts(self) -> Indices:
        """For each paragraph."""
        return np.diff(bounds_of(self.labels & STOP > 0)[self.bounds])

    @classmethod
    def of(cls, passages: Passages, existing: Existing = "keep") -> "Characters":
        classes = symbols.classify(passages.codes, passages.bounds)
        paragraph = paragraph_numbers(passages, classes)
        is_read = np.zeros(int(paragraph.max(initial=0)) + 1, bool)
        is_read[paragraph[classes == HAN]] = True
        is_read[paragraph[np.repeat(passages.kinds == Kind.HEADING, np.diff(passages.bounds))]] = False
        classes[~is_read[paragraph] & (classes != BREAK)] = BLANK
        classes[_bracketed_asides(classes, paragraph)] = symbols.ASIDE

        starts, ends = _find_characters(classes, paragraph)
        is_tag = (passages.codes[starts] == ord("<")) & (passages.codes[ends - 1] == ord(">"))
        starts, ends = Spans(starts, ends).only(~is_tag & (classes[starts] != EXTENDER))
        codes = np.where(classes[starts] == HAN, passages.codes[starts], np.uint32(UNREADABLE))
        marks = np.flatnonzero(classes <= len(MARKS))
        is_old_style = symbols.among(classes[marks], stop_number("。"), stop_number("、"))
        is_replaced = np.full(len(marks), existing == "replace") | (is_old_style & (existing == "upgrade"))
        if is_replaced.any():
            is_replaced &= ~_is_more_than_a_mark(passages, classes)[marks]
        removed = marks[is_replaced]
        labels = _labels(marks[~is_replaced], classes, starts, paragraph)
        pauses = _labels(removed if existing == "upgrade" else removed[:0], classes, starts, paragraph) > 0
        classes[removed] = BLANK
        in_speech = np.zeros(len(starts), bool) if existing == "replace" else _in_speech(passages, classes)[starts]
        return cls(codes, runs_of(paragraph[starts]), labels, starts, ends, classes, removed, pauses, in_speech)


def paragraph_numbers(passages: Passages, classes: Classes) -> Indices:
    """For each code point, a number that grows at each passage and each line break."""
    begins = np.append(classes == BREAK, False)
    begins[passages.bounds] = True
    return np.cumsum(begins[:-1])


def _bracketed_asides(classes: Classes, paragraph: Indices) -> Indices:
    """The code points of brackets with no Han glyph in them, such as `[1]` and `(AD 629)`."""
    pairs = Spans.paired(classes == symbols.OPEN_BRACKET, classes == symbols.CLOSE_BRACKET)
    has_han = any_in(classes == HAN, np.column_stack(pairs).ravel())[::2]
    return pairs.only((paragraph[pairs.start] == paragraph[pairs.end - 1]) & ~has_han).indices()


def _in_speech(passages: Passages, classes: Classes) -> Flags:
    """For each code point. What opened in another passage is known only from `Passages.in_speech`."""
    quotes = Spans.paired(classes == symbols.OPEN_QUOTE, classes == symbols.CLOSE_QUOTE)
    is_in_one_passage = owners_at(passages.bounds, quotes.start) == owners_at(passages.bounds, quotes.end - 1)
    flags = quotes.only(is_in_one_passage).flags(len(classes))
    return flags if passages.in_speech is None else flags | np.repeat(passages.in_speech, np.diff(passages.bounds))


def _is_more_than_a_mark(passages: Passages, classes: Classes) -> Flags:
    """What no model could put back: an ellipsis, and the ASCII marks at the edges of foreign matter, as in `1.`."""
    is_western = (classes == FOREIGN) | ((passages.codes < 0x80) & (classes <= len(MARKS)))
    runs = cut(passages.bounds, after=is_western[:-1] != is_western[1:])
    return np.repeat(any_in(classes == FOREIGN, runs), np.diff(runs)) | (passages.codes == ord("…"))


def _find_characters(classes: Classes, paragraph: Indices) -> tuple[Indices, Indices]:
    is_part = classes >= EXTENDER
    continues = np.zeros(len(classes) + 1, bool)
    continues[1:-1] = (classes[1:] == EXTENDER) | ((classes[1:] == FOREIGN) & (classes[:-1] != HAN))
    continues[1:-1] &= is_part[:-1] & (paragraph[1:] == paragraph[:-1])
    return np.flatnonzero(is_part & ~continues[:-1]), np.flatnonzero(is_part & ~continues[1:]) + 1


def _labels(marks: Indices, classes: Classes, starts: Indices, paragraph: Indices) -> Labels:
    """Gives each opener to the next character and each other mark to the last, within the paragraph."""
    labels = np.zeros(len(starts), np.int16)
    if not len(marks):
        return labels
    kind = classes[marks].astype(np.int16)
    is_opener = (kind >= FIRST_OPENER) & (kind < FIRST_CLOSER)
    owner = np.searchsorted(starts, marks) - ~is_opener
    is_owned = (owner >= 0) & (owner < len(starts))
    is_owned[is_owned] = paragraph[starts[owner[is_owned]]] == paragraph[marks[is_owned]]
    marks, kind, owner = marks[is_owned], kind[is_owned], owner[is_owned]

    is_stop = kind < FIRST_OPENER
    stopped, first = np.unique(owner[is_stop], return_index=True)
    labels[stopped] = kind[is_stop][first]
    stop_position = np.full(len(starts), -1)
    stop_position[stopped] = marks[is_stop][first]

    marks, kind, owner = marks[~is_stop], kind[~is_stop], owner[~is_stop]
    bits = np.int16(1) << (kind - FIRST_OPENER + OPENS)
    is_early = (kind >= FIRST_CLOSER) & (marks < stop_position[owner])
    np.bitwise_or.at(labels, owner, np.where(is_early, bits | bits << (CLOSES_EARLY - CLOSES), bits))
    return labels
