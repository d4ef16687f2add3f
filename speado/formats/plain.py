"""Plain text: a passage a line, or paragraphs wrapped at a fixed width."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speado.formats.compression import unpacked
from speado.formats.document import Document, Lines, Source
from speado.formats.headings import find_headings
from speado.formats.lines import SPACES, any_of, count_in, covered, is_prose, lines_of, trim, usual_length
from speado.text.arrays import Codes, Flags, Indices, Spans, bounds_of, encode
from speado.text.marks import MARKS, STOPS
from speado.text.passages import Kind, Marks, Passages
from speado.text.symbols import is_han

MIN_WIDTH, MAX_TITLES = 8, 4
METRES = np.array([4, 5, 7])
LINE_END_MARKS = "，。、；：？！”’」』,.;:?!"


def read_plain(text: str, lines: Lines | None) -> Document:
    layout = _Layout.of(encode(text))
    signs = layout.signs_of_wrapping() if lines is None else 0
    is_wrapped = lines == "wrapped" or signs >= 2
    spans, has_text = layout.lines, layout.body.lengths > 0
    runs_on = layout.runs_on() if is_wrapped else np.zeros(len(has_text), bool)
    continues = np.append(False, runs_on[:-1])
    spans = Spans(np.where(continues, layout.body.start, spans.start), np.where(runs_on, layout.body.end, spans.end))
    spans = spans.only(has_text)

    bounds = bounds_of(spans.lengths)[np.append(~continues[has_text], True)]
    positions = spans.indices()
    codes = layout.codes[positions]
    kinds = np.where(find_headings(codes, bounds), np.int8(Kind.HEADING), np.int8(Kind.MAIN))
    document = Source(layout.codes, Spans(positions, positions + 1)).document("plain", Passages(codes, bounds, kinds))
    if not signs:
        return document
    if is_wrapped:
        note = f"read as wrapped at {layout.width} characters; pass --lines passages if each line stands alone"
    else:
        note = f"read as a passage a line; pass --lines wrapped if it is wrapped at {layout.width} characters"
    return replace(document, notes=[note])


def with_blank_lines(document: Document) -> Passages:
    """The passages of plain text, and one for each blank line, so that lines printed can match the lines read."""
    codes, passages = encode(unpacked(document.render(Marks())).decode()), document.passages
    lines = lines_of(codes)
    blanks = lines.only((trim(lines, any_of(codes, SPACES)).lengths == 0) & (lines.start < len(codes)))
    blank_passages = Passages(codes[blanks.indices()], bounds_of(blanks.lengths), np.zeros(len(blanks.start), np.int8))
    return Passages.join([passages, blank_passages]).only(np.argsort(np.append(document.offsets, blanks.start)))


@dataclass
class _Layout:
    codes: Codes
    lines: Spans
    body: Spans  # the lines less their indents and trailing spaces
    is_double_spaced: bool = False  # then the blank line after each is left out

    @classmethod
    def of(cls, codes: Codes) -> "_Layout":
        lines = lines_of(codes)
        body = trim(lines, any_of(codes, SPACES))
        kept = np.append(True, body.lengths[:-1] == 0)
        if not body.lengths[~kept].any():
            closed_up = cls(codes, lines.only(kept), body.only(kept), is_double_spaced=True)
            if closed_up.has_margin():
                return closed_up
        return cls(codes, lines, body)

    @cached_property
    def _spans(self) -> Indices:
        """Each line's length with its indent, in which a narrow space counts for half."""
        narrow = count_in(self.codes == ord(" "), Spans(self.lines.start, self.body.start))
        return self.body.end - self.lines.start - narrow // 2

    @cached_property
    def _hanging(self) -> Indices:
        """The marks of each line that take no room: all, in text that was punctuated after it was wrapped."""
        marks = count_in(any_of(self.codes, MARKS), self.body)
        with_marks, without = ((each == usual_length(each)).sum() for each in (self._spans, self._spans - marks))
        return marks * (without > with_marks)

    @cached_property
    def lengths(self) -> Indices:
        return self._spans - self._hanging

    @cached_property
    def width(self) -> int:
        return usual_length(self.lengths)

    @cached_property
    def is_full(self) -> Flags:
        """Han characters fill a line exactly. Marks, digits and letters leave the margin ragged."""
        is_mixed = count_in(is_han(self.codes), self.body) < self.body.lengths - self._hanging
        is_indented = self.body.start > self.lines.start
        slack = (is_mixed | is_indented) * (1 + self.width // 12)
        excess = self.lengths - self.width
        return ((excess >= -slack) & (excess <= 2 * slack)) | (self.body.lengths - self._hanging == self.width)

    def has_margin(self) -> bool:
        """Whether the lines end at one width too often for chance."""
        full, lines = self.is_full.sum(), np.count_nonzero(self.lengths)
        below_titles = min(np.argmax(self.is_full), MAX_TITLES)
        longer = np.count_nonzero((~self.is_full & (self.lengths > self.width))[below_titles:])
        just_short = np.count_nonzero(~self.is_full & (self.lengths == self.width - 1))
        return self.width >= MIN_WIDTH and full >= max(2, 0.1 * lines, 10 * longer, 3 * just_short)

    def signs_of_wrapping(self) -> int:
        """How much says that the margin is that of wrapped prose, and not of rows, sentences or verses."""
        if not self.has_margin():
            return 0
        full = self.body.only(self.is_full)
        has_cells = count_in(any_of(self.codes, SPACES + "|"), full) > 0
        ends_at_mark = any_of(self.codes[full.end - 1], LINE_END_MARKS)
        is_remainder = np.append(False, self.is_full[:-1]) & ~self.is_full & (self.lengths > 0)
        if has_cells.mean() > 0.8 or ends_at_mark.mean() > 0.7:
            return 0
        remainders = self.lengths[is_remainder]
        stops = np.flatnonzero(any_of(self.codes, STOPS) & covered(full, len(self.codes)))
        stop_columns = np.unique(stops - full.start[np.searchsorted(full.end, stops, "right")])
        signs = (
            is_prose(self.codes, Spans.between(np.array([0, len(self.codes)])))[0],
            (usual_length(full.lengths - self._hanging[self.is_full]) % METRES).all(),
            len(stop_columns) > self.width / 4 + 1,  # a verse has its stops in a few columns
            # Titles between poems look like remainders, but they are short, and a poem comes last.
            is_remainder[np.flatnonzero(self.is_full)[-1] :].any(),
            len(np.unique(remainders[remainders > self.width / 2])) >= 5 and np.median(remainders) > self.width / 3,
        )
        may_be_chance = len(full.start) < 3 or not is_remainder.any() or self.is_double_spaced
        return min(sum(map(bool, signs)), 1 if may_be_chance else len(signs))

    def runs_on(self) -> Flags:
        """For each line, whether its paragraph goes on in the next."""
        has_text, indents = self.body.lengths > 0, self.body.start - self.lines.start
        if self.has_margin():
            is_full = self.is_full
        else:  # ragged text that the user says is wrapped
            is_full = has_text & (self.lengths >= 0.6 * np.median(self.lengths[has_text] if has_text.any() else 0))
        return is_full & np.append(has_text[1:] & (indents[1:] <= indents[:-1]), False)
