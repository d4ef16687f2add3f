"""Kanripo (mandoku) files: a printed column a line, with page breaks and double-column notes inside the sentences."""

import re
from dataclasses import dataclass

import numpy as np

from speado.formats.columns import Columns
from speado.formats.document import Document, Source
from speado.formats.lines import SPACES, any_of, count_in, covered, lines_of, spans_of, trim
from speado.text.arrays import Codes, Flags, Indices, Spans, encode, runs_of
from speado.text.characters import UNREADABLE
from speado.text.passages import Kind, Passages

SIGNATURE = re.compile(r"mode: ?mandoku|<(?:pb|md):[^<>\n]{1,80}>|¶[\r\n]|#\+PROPERTY: ")
PAGE_BREAK = re.compile(r"<pb:([^<>\r\n]*)>")
_NAME = r"[ \t]*:[A-Za-z][\w-]*:"
_DRAWER = rf"{_NAME}[ \t]*\r?\n(?:(?!{_NAME}[ \t]*(?:\r?\n|\Z)).*\n)*+[ \t]*(?i::END:)"
# These two match from the line break before them.
NOT_TEXT = re.compile(rf"[\r\n]\ufeff?(?:{_DRAWER}|(?:#|{_NAME})[^\r\n]*)")
STARS = re.compile(r"[\r\n]\ufeff?\*+ ")
# A tag, closed or not; what follows a tab; a link.
MARKUP = re.compile(r"<[A-Za-z/!?](?:[^<>\r\n]*>|[!-;=?-~]*)|\t[^\r\n]*|\[\[[^\[\r\n]*(?:\[[^\[\r\n]*)?\]\]")
# &KR0694; or a description such as [口*尼].
MISSING_CHARACTER = re.compile(r"&[A-Za-z#][A-Za-z0-9_-]{0,20};|\[[^\[\]<¶\s]{1,12}?[-+*/@][^\[\]<¶\s]{1,24}\]")
MAX_NAME = 4


def read_kanripo(text: str) -> Document:
    codes = encode(text)
    size, lines = len(codes), lines_of(codes)
    not_text, stars = (covered(_at_line_starts(pattern, text), size) for pattern in (NOT_TEXT, STARS))
    is_markup = not_text | stars | covered(spans_of(MARKUP, text), size)

    missing = spans_of(MISSING_CHARACTER, text)
    read, ends = codes.copy(), np.arange(1, size + 1)
    read[missing.start], ends[missing.start] = UNREADABLE, missing.end
    is_hidden = is_markup | any_of(codes, "¶\r\n\ufeff") | covered(Spans(missing.start + 1, missing.end), size)

    notes = _Notes.of(read, is_hidden)
    is_space = any_of(read, SPACES) & ~is_hidden
    body = trim(lines, is_hidden | is_space)
    is_text = covered(body, size) & ~is_hidden & ~notes.is_syntax
    # A line of markup alone is no column, but an empty line is a blank one.
    is_column = (body.lengths > 0) | (count_in(is_markup, lines) == 0)
    lines, body = lines.only(is_column), body.only(is_column)
    indents, is_starred = count_in(is_space, Spans(lines.start, body.start)), count_in(stars, lines) > 0
    columns = Columns.of(read, body, is_text, notes.is_inside, notes.padding(is_text), indents, is_starred)
    paragraph_of_column, is_heading = columns.paragraphs()

    positions = np.flatnonzero(is_text)
    paragraph = np.repeat(paragraph_of_column, count_in(is_text, body))
    in_note, reach = notes.less_names(read, Spans(positions, ends[positions]), paragraph)
    order, bounds = _group(paragraph, in_note, is_space[positions])
    firsts = order[bounds[:-1]]
    kinds = np.select([in_note[firsts], is_heading[paragraph[firsts]]], [Kind.NOTE, Kind.HEADING], Kind.MAIN)

    positions = positions[order]
    source = Source(codes, Spans(positions, ends[positions]), reach.only(order))
    page_breaks = {match.start(): match[1] for match in PAGE_BREAK.finditer(text)}
    return source.document("kanripo", Passages(read[positions], bounds, kinds.astype(np.int8)), page_breaks)


def _at_line_starts(pattern: re.Pattern[str], text: str) -> Spans:
    found = spans_of(pattern, "\n" + text)  # far quicker than ^
    return Spans(found.start, found.end - 1)


def _group(paragraph: Indices, in_note: Flags, is_space: Flags) -> tuple[Indices, Indices]:
    """Orders the characters by passage: each paragraph, then its notes. Returns the order and its bounds."""

    def first_of_run(values: Indices) -> Indices:
        bounds = runs_of(values)
        return np.repeat(bounds[:-1], np.diff(bounds))

    passage = np.where(in_note, 2 * first_of_run(2 * paragraph + in_note) + 1, 2 * first_of_run(paragraph))
    has_text = np.zeros(2 * len(passage), bool)
    has_text[passage[~is_space]] = True
    order = np.argsort(passage, kind="stable")
    order = order[has_text[passage[order]]]
    return order, runs_of(passage[order])


@dataclass
class _Notes:
    """(right/left), or with no slash. A parenthesis without its fellow is passed over."""

    spans: Spans
    slashes: Indices
    is_inside: Flags
    is_syntax: Flags

    @classmethod
    def of(cls, codes: Codes, is_hidden: Flags) -> "_Notes":
        is_parenthesis = any_of(codes, "()") & ~is_hidden
        spans = Spans.paired(is_parenthesis & (codes == ord("(")), is_parenthesis & (codes == ord(")")))
        is_inside = covered(spans, len(codes))
        is_slash = is_inside & (codes == ord("/")) & ~is_hidden
        return cls(spans, np.flatnonzero(is_slash), is_inside, is_parenthesis | is_slash)

    def around(self, positions: Indices) -> Indices:
        return np.searchsorted(self.spans.end, positions, "right")

    def padding(self, is_text: Flags) -> Indices:
        """At the end of each note, by how many characters one of its two columns is the shorter."""
        lengths, slashed = count_in(is_text, self.spans), self.around(self.slashes)
        right = count_in(is_text, Spans(self.spans.start[slashed], self.slashes))
        padding = np.zeros(len(is_text), np.int64)
        padding[self.spans.end - 1] = lengths % 2
        padding[self.spans.end[slashed] - 1] = np.abs(lengths[slashed] - 2 * right)
        return padding

    def less_names(self, codes: Codes, text: Spans, paragraph: Indices) -> tuple[Flags, Spans]:
        """Which characters are in true notes, and their reach.

        (臣/) and (臣某某/) are a writer's name in humble type: part of the sentence, with marks outside.
        """
        in_note = self.is_inside[text.start]
        runs = Spans.between(runs_of(2 * paragraph + in_note))
        is_name = in_note[runs.start] & (codes[text.start[runs.start]] == ord("臣")) & (runs.lengths <= MAX_NAME)
        is_name &= count_in(any_of(codes[text.start], "也曰音"), runs) == 0
        names = runs.only(is_name)
        in_note[names.indices()] = False
        reach = Spans(text.start.copy(), text.end.copy())
        reach.start[names.start] = self.spans.start[self.around(text.start[names.start])]
        reach.end[names.end - 1] = self.spans.end[self.around(text.start[names.end - 1])]
        return in_note, reach
