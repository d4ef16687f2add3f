"""The stages, run in this process."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

from speado.encoder.engine import has_gpu
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Batch, stages_for
from speado.text.arrays import batches
from speado.text.passages import Marks, Passages

# Enough to keep a GPU busy, and little enough that memory does not grow with the input.
BATCH_CHARACTERS = 500_000


class LocalRunner:
    """Safe to share between threads: each stage takes one batch at a time."""

    def __init__(self, settings: Settings) -> None:
        self.stages = stages_for(settings)
        self._locks = [Lock() for _ in self.stages]
        for stage in self.stages:
            stage.check()

    def run(self, passages: Passages, batch_characters: int = BATCH_CHARACTERS) -> Iterator[Batch]:
        """The finished batches, in order."""
        parts = [passages[part] for part in batches(passages.bounds, batch_characters)]
        if len(parts) > 1 and has_gpu():
            return self._overlapped(parts)
        return map(self._through_stages, parts)

    def marks(self, passages: Passages) -> Marks:
        starts = [passages.bounds[part.start] for part in batches(passages.bounds, BATCH_CHARACTERS)]
        return Marks.join([batch.outcome.marks for batch in self.run(passages)], starts)

    def _through_stages(self, passages: Passages) -> Batch:
        batch = Batch(passages)
        for stage, lock in zip(self.stages, self._locks, strict=True):
            with lock:
                stage(batch)
        return batch

    def _overlapped(self, parts: list[Passages]) -> Iterator[Batch]:
        """Works on the batches before and after the one that the GPU has, so that it does not wait."""
        under_way: deque[Future[Batch]] = deque()
        with ThreadPoolExecutor(len(self.stages)) as pool:
            for part in parts:
                under_way.append(pool.submit(self._through_stages, part))
                if len(under_way) > len(self.stages):
                    yield under_way.popleft().result()
            while under_way:
                yield under_way.popleft().result()
