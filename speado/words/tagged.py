"""Tagged words, and reading them from word/tag text, the format of EvaHan 2022."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from speado.errors import SpeadoError
from speado.formats.inputs import read_text
from speado.text.arrays import Indices, Labels, Spans, bounds_of, decode, encode, owners
from speado.text.passages import Marks, Passages, splice

SPACE = "sp"  # the tag of a run of white space, which is a word so that nothing of the text is lost

# White space is a word only where its tag follows at once. Otherwise it parts words.
_TOKEN = re.compile(rf"(\s+)/{SPACE}(?:\s|$)|(\S+)(?:\s|$)|\s+")
_WORD_AND_TAG = re.compile(r"(.+)/([A-Za-z][A-Za-z0-9_+$-]*)")


@dataclass(frozen=True)
class Words:
    """Passages cut into words, with nothing left over."""

    passages: Passages
    bounds: Indices  # of the words in `passages.codes`
    tags: Labels  # indices in `tag_set`
    tag_set: tuple[str, ...]

    @classmethod
    def of(cls, lines: Sequence[Sequence[tuple[str, str]]]) -> "Words":
        """From a list of (word, tag) for each passage."""
        words = [word for line in lines for word, _ in line]
        tag_set, tags = np.unique([tag for line in lines for _, tag in line], return_inverse=True)
        bounds = bounds_of(list(map(len, words)))
        passage_bounds = bounds[bounds_of(list(map(len, lines)))]
        passages = Passages(encode("".join(words)), passage_bounds, np.zeros(len(lines), np.int8))
        return cls(passages, bounds, tags.astype(np.int16), tuple(tag_set.tolist()))

    def __len__(self) -> int:
        return len(self.tags)

    @property
    def passage_bounds(self) -> Indices:
        """The bounds of each passage's words."""
        return np.searchsorted(self.bounds, self.passages.bounds)

    @property
    def tag_names(self) -> np.ndarray:
        return np.array(self.tag_set, str)[self.tags]

    def offsets_in(self, source: Passages, marks: Marks) -> Spans:
        """Where each word stands in its passage as that was before it got `marks`. An added mark has no width."""
        places = np.arange(len(source.codes), dtype=np.uint32)
        gaps = marks.offsets.astype(np.uint32)
        starts, ends = (splice(edges, marks.offsets, gaps, marks.removed) for edges in (places, places + 1))
        origins = source.bounds[owners(self.passage_bounds)]
        return Spans(starts[self.bounds[:-1]] - origins, ends[self.bounds[1:] - 1] - origins)

    def texts(self) -> list[str]:
        text = decode(self.passages.codes)
        return [text[start:end] for start, end in pairwise(self.bounds.tolist())]

    def lines(self) -> list[list[tuple[str, str]]]:
        """The inverse of `of`."""
        pairs = list(zip(self.texts(), self.tag_names.tolist(), strict=True))
        return [pairs[first:last] for first, last in pairwise(self.passage_bounds.tolist())]


def is_tagged(text: str) -> bool:
    """Whether a text is word/tag, to judge by its start."""
    tokens = text[:4096].split()
    return 2 * sum(bool(_WORD_AND_TAG.fullmatch(token)) for token in tokens) > len(tokens)


def parse_line(line: str) -> list[tuple[str, str]]:
    words = []
    for space, token in _TOKEN.findall(line):
        if space:
            words.append((space, SPACE))
        elif parts := _WORD_AND_TAG.fullmatch(token):
            words.append((parts[1], parts[2]))
        elif token:
            raise ValueError(f"{token[:40]!r} is not word/tag")
    return words


def read_tagged(
    path: str | Path, on_malformed: Callable[[str], None] | None = None, encoding: str | None = None
) -> Words:
    """A passage for each line. A malformed line is an error, unless `on_malformed` takes the report of it."""
    text = read_text(path, encoding)
    lines, line_end = [], "\n" if "\n" in text else "\r"
    for number, line in enumerate(text.removesuffix(line_end).split(line_end), 1):
        try:
            lines.append(parse_line(line))
        except ValueError as error:
            if on_malformed is None:
                raise SpeadoError(f"{path}:{number}: {error}. Write each word as in 隱公/nr") from error
            on_malformed(f"{path}:{number}: {error}")
    return Words.of(lines)
