"""The stages, run in this process."""

from collections.abc import Iterator

from speado.pipeline.settings import Settings
from speado.pipeline.stages import Batch, stages_for
from speado.text.arrays import batches
from speado.text.passages import Marks, Passages

# Enough to keep a GPU busy, and little enough that memory does not grow with the input.
BATCH_CHARACTERS = 500_000


class LocalRunner:
    def __init__(self, settings: Settings) -> None:
        self.stages = stages_for(settings)
        for stage in self.stages:
            stage.check()

    def run(self, passages: Passages, batch_characters: int = BATCH_CHARACTERS) -> Iterator[Batch]:
        for part in batches(passages.bounds, batch_characters):
            batch = Batch(passages[part])
            for stage in self.stages:
                stage(batch)
            yield batch

    def marks(self, passages: Passages) -> Marks:
        starts = [passages.bounds[part.start] for part in batches(passages.bounds, BATCH_CHARACTERS)]
        return Marks.join([batch.outcome.marks for batch in self.run(passages)], starts)
