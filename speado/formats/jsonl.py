"""JSON Lines: a passage an object. Marks are spliced into its string, so every other byte stays."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.formats.document import Document, Source
from speado.formats.limits import MAX_NESTING, check_nesting, check_table
from speado.formats.lines import any_of, covered, line_number, lines_of
from speado.formats.tables import find_column, no_such_column, table_document
from speado.text.arrays import Codes, Indices, Spans, encode, runs_of
from speado.text.passages import Passages

STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
MEMBER = re.compile(r'[ \t]*[{,][ \t]*("(?:[^"\\]++|\\.)*+")[ \t]*:[ \t]*')
DECODER = json.JSONDecoder(strict=False)  # lets a raw tab stand in a string
MAX_TYPED_DEPTH = 8


def read_jsonl(text: str, column: str | None) -> Document:
    codes = encode(text)
    lines = lines_of(codes)
    rows, starts, sources = [], [], []
    for number, (start, end) in enumerate(zip(lines.start.tolist(), lines.end.tolist(), strict=True), 1):
        if (line := text[start:end]).strip():
            rows.append(_parse(line, number))
            starts.append(start)
            sources.append(line)

    escapes = _escapes(codes, text)
    names = list({name: None for row in rows for name in row})
    check_table(len(rows), len(names))
    found = find_column(names, column)
    if found is None and names:
        raise no_such_column(names, column)
    name = "" if found is None else names.pop(found)

    values = [row.get(name) for row in rows]
    passages = Passages.of(value if isinstance(value, str) else "" for value in values)
    quoted = json.dumps(name, ensure_ascii=False)
    within = [_string_of(quoted, name, line) for line in sources]
    strings = Spans(*(np.array(within, np.int64).reshape(-1, 2) + np.array(starts, np.int64)[:, None]).T)

    is_tail = covered(Spans(escapes.start + 1, escapes.end), len(codes))
    positions = np.flatnonzero(covered(strings, len(codes)) & ~is_tail)
    ends, is_escape = positions + 1, codes[positions] == ord("\\")
    ends[is_escape] = escapes.end[np.searchsorted(escapes.start, positions[is_escape])]
    source = Source(codes, Spans(positions, ends))

    columns = pa.table({other: _array([row.get(other) for row in rows]) for other in names})
    skipped = sum(not isinstance(value, str) for value in values)
    notes = [f"{skipped:,} of its {len(rows):,} rows have no string in {name!r} and are left as they are"]
    return table_document("jsonl", passages, source.render, columns, notes if skipped else [])


def _parse(line: str, number: int) -> dict[str, Any]:
    if line.count("[") + line.count("{") > MAX_NESTING:
        bare = encode(STRING.sub("", line))
        check_nesting(np.cumsum(any_of(bare, "[{").astype(int) - any_of(bare, "]}")).max(initial=0))
    try:
        row = DECODER.decode(line)
    except ValueError as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else "a huge number"
        raise SpeadoError(f"line {number} is not JSON ({cause}): write one whole object on each line") from None
    if not isinstance(row, dict | None):
        raise SpeadoError(f'line {number} is not a JSON object: write one on each line, as in {{"text": "…"}}')
    return row or {}


def _string_of(quoted: str, name: str, line: str) -> tuple[int, int]:
    """Where the string of an object's member stands, less its quotes. Of two members of a name, the last counts."""
    at, span = 0, (0, 0)
    while member := MEMBER.match(line, at):
        value, at = DECODER.raw_decode(line, member.end())
        if member[1] == quoted or ("\\" in member[1] and DECODER.decode(member[1]) == name):
            span = (member.end() + 1, at - 1) if isinstance(value, str) else (0, 0)
    return span


def _escapes(codes: Codes, text: str) -> Spans:
    """Each escape of valid JSON. A surrogate pair is one."""
    backslashes = np.flatnonzero(codes == ord("\\"))
    runs = runs_of(backslashes - np.arange(len(backslashes)))
    starts = backslashes[(np.arange(len(backslashes)) - np.repeat(runs[:-1], np.diff(runs))) % 2 == 0]
    is_numeric = codes[starts + 1] == ord("u")

    def halves(second_digits: str) -> Indices:
        numeric = starts[is_numeric]
        return numeric[any_of(codes[numeric + 2], "dD") & any_of(codes[numeric + 3], second_digits)]

    high, low = halves("89abAB"), halves("cdefCDEF")
    lone = np.append(np.setdiff1d(high, low - 6), np.setdiff1d(low, high + 6))
    if len(lone):
        at = int(lone.min())
        raise SpeadoError(f"line {line_number(text, at)} has half a character, {text[at : at + 6]}: mend or delete it")
    lengths, is_whole = np.where(is_numeric, 6, 2) + 6 * np.isin(starts, high), ~np.isin(starts, low)
    return Spans(starts[is_whole], (starts + lengths)[is_whole])


def _array(values: list[Any]) -> pa.Array:
    """A column in its own type, or as JSON text where no one type holds it all."""
    if _has_one_type(values, 0):
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):  # a number too long
            pass
    return pa.array([None if value is None else json.dumps(value, ensure_ascii=False) for value in values], pa.string())


def _has_one_type(values: list[Any], depth: int) -> bool:
    values = [value for value in values if value is not None]
    types = set(map(type, values))
    if types == {list}:
        return depth < MAX_TYPED_DEPTH and _has_one_type([item for value in values for item in value], depth + 1)
    if types == {dict}:
        keys = values[0].keys()
        is_regular = depth < MAX_TYPED_DEPTH and len(keys) > 0 and all(value.keys() == keys for value in values)
        return is_regular and all(_has_one_type([value[key] for value in values], depth + 1) for key in keys)
    return len(types) <= 1 or types == {int, float}
