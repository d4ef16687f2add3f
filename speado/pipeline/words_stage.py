"""The stage that adds words and their tags to the output."""

from functools import cache

import numpy as np
import pyarrow as pa

from speado.pipeline.results import strings
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Batch, Stage
from speado.text.passages import Marks, Passages
from speado.words.model import WordModel
from speado.words.tagger import WordTagger

# Joined, the words are the row's `punctuated`. Offsets are in its `text`, where an added mark has no width.
WORDS = pa.list_(pa.struct([("word", pa.string()), ("tag", pa.string()), ("start", pa.int32()), ("end", pa.int32())]))


class Words(Stage):
    @property
    def model_load(self) -> float:
        return 1.2  # it reads the marks too

    def check(self) -> None:
        WordModel.open()

    def load(self) -> None:
        _tagger(self.settings.runtime.threads)

    def __call__(self, batch: Batch) -> None:
        batch.columns |= word_columns(batch.passages, batch.outcome.marks, self.settings)


def word_columns(passages: Passages, marks: Marks, settings: Settings) -> dict[str, pa.Array]:
    words = _tagger(settings.runtime.threads).tag(passages.with_marks(marks))
    offsets = [pa.array(edges.astype(np.int32)) for edges in words.offsets_in(passages, marks)]
    fields = [strings(words.passages.codes, words.bounds), pa.array(words.tag_set).take(words.tags), *offsets]
    items = pa.StructArray.from_arrays(fields, fields=list(WORDS.value_type))
    return {"words": pa.ListArray.from_arrays(words.passage_bounds.astype(np.int32), items)}


@cache
def _tagger(threads: int | None) -> WordTagger:
    return WordTagger(WordModel.open(), threads)
