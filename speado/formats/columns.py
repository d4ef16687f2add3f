"""Paragraphs and headings from the layout of the columns of a block-printed book.

Two paragraphs that are run together still get a stop between them, and stray marks on a heading are easy to see.
Text that is left bare or cut in two is worse, so in doubt a column runs on and is text.
"""

import re
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from speado.formats.headings import BYLINE, CATALOGUE_ENTRY, SENTENCE, TITLE
from speado.formats.lines import SPACES, any_of, count_in, is_prose, usual_length
from speado.text.arrays import Codes, Flags, Indices, Spans, bounds_of, decode, encode, runs_of
from speado.text.marks import CORNER_QUOTES, MARKS

MIN_WIDTH, SIKU_WIDTH = 10, 21
# Transcriptions drop a character here and there, and small type is not evenly spaced.
SLACK = 3
MAX_HANGING_INDENT = 2
FINAL_PARTICLES = "也矣焉哉乎耳爾歟耶邪云。？！”」"
PAUSES = "，、：；"

GAP = re.compile(f"([{SPACES}]+)")
BYLINE_WITHIN = 5  # paragraphs from the top


@dataclass
class Columns:
    texts: list[str]  # the large type of each
    indents: Indices
    widths: Indices  # from the top of the page, in large characters
    last: Codes
    starts_in_note: Flags
    ends_in_note: Flags
    note_is_open: Flags
    is_starred: Flags

    @classmethod
    def of(
        cls,
        codes: Codes,
        body: Spans,
        is_text: Flags,
        in_note: Flags,
        padding: Indices,
        indents: Indices,
        is_starred: Flags,
    ) -> "Columns":
        """`body` is each column less its indent. `padding` is room that notes leave empty, in small characters."""
        is_large = is_text & ~in_note
        takes_room = is_text & ~any_of(codes, MARKS + "".join(CORNER_QUOTES.values()))
        widths = indents + (count_in(padding + takes_room + (takes_room & is_large), body) + 1) // 2
        large, bounds = decode(codes[is_large]), bounds_of(count_in(is_large, body)).tolist()
        texts = list(map(large.__getitem__, map(slice, bounds, bounds[1:])))
        is_blank = body.lengths == 0
        codes, in_note = np.append(codes, np.uint32(0)), np.append(in_note, False)
        last, ends_in_note = codes[body.end - 1], in_note[body.end - 1] & ~is_blank
        note_is_open = ends_in_note & (last != ord(")"))
        starts_in_note = in_note[body.start] & ~is_blank
        return cls(texts, indents, widths * ~is_blank, last, starts_in_note, ends_in_note, note_is_open, is_starred)

    def paragraphs(self) -> tuple[Indices, Flags]:
        """The paragraph of each column, and which paragraphs are headings."""
        if not self.texts:
            return np.zeros(0, np.int64), np.zeros(0, bool)
        is_title = self.widths < SIKU_WIDTH - SLACK
        is_title[is_title] = [_is_title(text) for text in compress(self.texts, is_title)]
        is_listing = np.array([("\u3000" in text or " " in text) and _is_listing(text) for text in self.texts])
        width = _usual_width(self.widths[~is_listing])
        is_listing &= ~self._in_running_text(width, is_listing)
        paragraph = bounds_of(~self._runs_on(width, is_listing | self.is_starred, is_title))[:-1]
        return paragraph, self._headings(runs_of(paragraph), width, is_listing)

    def _in_running_text(self, width: int, is_listing: Flags) -> Flags:
        """The columns that carry on from a full one of text. Their spaces are lacunae, or part two stanzas."""
        is_full = self.widths >= width
        stretch = np.cumsum(~_previous(is_full) | (np.diff(self.indents, prepend=0) != 0))
        return np.maximum.accumulate(stretch * (is_full & ~is_listing)) == stretch

    def _runs_on(self, width: int, stands_alone: Flags, is_title: Flags) -> Flags:
        """For each column, whether its paragraph goes on in the next."""
        widths, has_text = self.widths, self.widths > 0
        step = np.append(np.diff(self.indents), 0)
        may_join = has_text & ~stands_alone & _next(has_text & ~self.is_starred)
        is_full = (widths >= width) | _in_even_stretch(widths)
        is_nearly_full = (widths >= width - SLACK) & (self.ends_in_note | ~np.isin(self.last, encode(FINAL_PARTICLES)))
        is_full |= is_nearly_full & self.ends_in_note & _next(self.starts_in_note)

        level = may_join & (step == 0) & ~_next(stands_alone)
        level &= is_full | (is_nearly_full & ~_next(is_title) & ~self._ends_poem(level & is_full))
        # A paragraph changes its indent only after its first column. That may look like a later one,
        # after a paragraph that filled its last, but then the same step is a habit of the file.
        hangs = may_join & (step != 0) & (np.abs(step) <= MAX_HANGING_INDENT) & ~_next(stands_alone | is_title)
        kind = self.indents * (2 * MAX_HANGING_INDENT + 1) + (step + MAX_HANGING_INDENT) * hangs
        is_wide = hangs & (widths > width / 2)
        is_habit = np.bincount(kind, is_wide & is_full) > 0.6 * np.bincount(kind, is_wide) + 1
        hangs &= (is_habit[kind] & (widths >= width - 1)) | (is_full & ~_previous(level | (hangs & is_full)))
        runs_on = level | hangs | (may_join & np.isin(self.last, encode(PAUSES)))

        # A note goes on even over blank columns.
        written = np.flatnonzero(has_text)
        this, following = written[:-1], written[1:]
        goes_on = self.note_is_open[this] | (
            self.ends_in_note[this] & is_nearly_full[this] & self.starts_in_note[following]
        )
        return runs_on | Spans(this[goes_on], following[goes_on]).flags(len(widths))

    def _ends_poem(self, runs_on: Flags) -> Flags:
        """Whether each column would complete a paragraph of five- or seven-character couplets."""
        bounds = np.flatnonzero(np.append(True, ~runs_on))
        paragraphs = Spans.between(bounds_of(list(map(len, self.texts)))[bounds])
        is_verse = (paragraphs.lengths % 10 == 0) | (paragraphs.lengths % 14 == 0)
        ends_poem = np.zeros(len(runs_on), bool)
        ends_poem[bounds[1:] - 1] = is_verse & ~is_prose(encode("".join(self.texts)), paragraphs)
        return ends_poem

    def _headings(self, bounds: Indices, width: int, is_listing: Flags) -> Flags:
        texts = ["".join(self.texts[first:last]).strip() for first, last in pairwise(bounds.tolist())]
        is_heading = self.is_starred[bounds[:-1]]
        written = np.flatnonzero(list(map(len, texts)))
        texts, indents = [text for text in texts if text], self.indents[bounds[written]]
        lengths = np.array(list(map(len, texts)), np.int64)
        is_long = lengths + indents >= width - 1
        may_be_byline = (np.cumsum(_previous(is_long)) == 0) & (np.arange(len(texts)) < BYLINE_WITHIN) & (indents >= 2)

        # An indent at which much running text begins is that of a commentary, and several lines at one are verse.
        is_commentary = np.bincount(indents, lengths > 2 * width) >= 0.15 * np.bincount(indents)
        is_level = np.diff(indents, append=-1) == 0
        is_verse = (is_level | _previous(is_level)) & (lengths > 4)
        is_quoted = _previous(np.array([text.endswith(("曰", "云")) for text in texts], bool))
        is_deep = (indents >= 2) & ~is_commentary[indents] & ~is_verse & ~is_quoted
        step = np.diff(indents, append=0)
        is_over_text = _next(is_long) & (step < 0)

        found = np.append(is_heading[written] | (is_listing[bounds[written]] & (lengths <= width + SLACK)), True)
        for this in np.flatnonzero(lengths + indents <= width + SLACK * may_be_byline)[::-1].tolist():
            text = texts[this]
            found[this] |= not SENTENCE.search(text) and bool(
                TITLE.search(text)
                or (may_be_byline[this] and BYLINE.search(text))
                or ((step[this] > 0 or (step[this] == 0 and found[this + 1])) and CATALOGUE_ENTRY.match(text))
                or (is_deep[this] and (is_over_text[this] or found[this + 1]))
            )
        is_heading[written] = found[:-1]
        return is_heading


def _is_title(text: str) -> bool:
    return bool(TITLE.search(text)) and not SENTENCE.search(text)


def _is_listing(text: str) -> bool:
    """Whether a column is a few short entries spaced out, as in a byline, a table or a list of contents."""
    parts = GAP.split(text.strip())
    entries, gaps = set(map(len, parts[::2])), list(map(len, parts[1::2]))
    is_verse = entries in ({4}, {5}, {7}) and max(gaps, default=0) <= 2
    is_spaced = sum(gaps) >= 2 and (max(entries) <= 7 or (max(entries) <= 14 and sum(gaps) >= 4))
    return is_spaced and not is_verse and not SENTENCE.search(text)


def _usual_width(widths: Indices) -> int:
    widths = widths[widths >= MIN_WIDTH]
    return usual_length(widths) if len(widths) > 1 else SIKU_WIDTH


def _in_even_stretch(widths: Indices) -> Flags:
    """Columns in a row of one width, as in a preface in larger type."""
    lengths = np.diff(runs_of(widths))
    return np.repeat(lengths >= 3, lengths) & (widths >= MIN_WIDTH)


def _next(flags: Flags) -> Flags:
    return np.append(flags, False)[1:]


def _previous(flags: Flags) -> Flags:
    return np.append(False, flags)[:-1]
