"""Segmenting and tagging from Python."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import overload

import numpy as np

from speado.api import passages_of
from speado.experts.loading import Runtime
from speado.pipeline.local import BATCH_CHARACTERS, LocalRunner
from speado.pipeline.settings import Settings
from speado.text.arrays import Flags, any_in, batches
from speado.text.characters import Characters
from speado.text.marks import MARKS
from speado.text.passages import Kind, Marks, Passages
from speado.words.model import WordModel
from speado.words.tagger import WordTagger
from speado.words.writing import Word


class Tagger:
    """A word model that is loaded once and used often. The arguments are those of `speado tag`.

    By default a text that has no marks is punctuated first, and one that has any gets no more.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        punctuate: bool | None = None,
        punctuation_model: str | Path | None = None,
        references: str | Path | None = None,
        threads: int | None = None,
    ) -> None:
        self._tagger, self._lock, self._punctuate = WordTagger(WordModel.open(model), threads), Lock(), punctuate
        self._settings = Settings(
            model=None if punctuation_model is None else str(punctuation_model),
            references=None if references is None else str(references),
            runtime=Runtime(threads=threads),
        )

    @cached_property
    def _punctuator(self) -> LocalRunner:
        return LocalRunner(self._settings)

    @overload
    def tag(self, text: str) -> list[Word]: ...  # type: ignore[overload-overlap]
    @overload
    def tag(self, text: Iterable[str]) -> list[list[Word]]: ...
    def tag(self, text: str | Iterable[str]) -> list[Word] | list[list[Word]]:
        """The words of a text, or of each of several. Joined, less the added marks, they are the text."""
        passages = passages_of(text)
        is_bare = ~has_marks(passages) if self._punctuate is None else np.full(len(passages), self._punctuate)
        words = list(self.words_of(passages, is_bare))
        return words[0] if isinstance(text, str) else words

    __call__ = tag

    def words_of(self, passages: Passages, to_punctuate: Flags) -> Iterator[list[Word]]:
        """The words of each passage, a batch at a time."""
        for part in batches(passages.bounds, BATCH_CHARACTERS):
            source, marks = passages[part], Marks()
            if to_punctuate[part].any():
                kinds = np.where(to_punctuate[part], source.kinds, np.int8(Kind.HEADING))  # which get no marks
                marks = self._punctuator.marks(replace(source, kinds=kinds))
            with self._lock:
                found = self._tagger.tag(source.with_marks(marks))
            starts, ends = (offsets.tolist() for offsets in found.offsets_in(source, marks))
            words = list(map(Word, found.texts(), found.tag_names.tolist(), starts, ends))
            yield from (words[first:last] for first, last in pairwise(found.passage_bounds.tolist()))


def has_marks(passages: Passages) -> Flags:
    """Which passages have punctuation. Headings and lines without Han characters do not count."""
    flags = [np.zeros(0, bool)]
    for part in batches(passages.bounds, BATCH_CHARACTERS):
        batch = passages[part]
        flags.append(any_in(Characters.of(batch).classes <= len(MARKS), batch.bounds))
    return np.concatenate(flags)


@cache
def _default_tagger() -> Tagger:
    return Tagger()


@overload
def tag(text: str) -> list[Word]: ...  # type: ignore[overload-overlap]
@overload
def tag(text: Iterable[str]) -> list[list[Word]]: ...
def tag(text: str | Iterable[str]) -> list[Word] | list[list[Word]]:
    """Cuts a text, or each of several, into tagged words with the bundled model. Bare text is punctuated first."""
    return _default_tagger().tag(text)
