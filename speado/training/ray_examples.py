"""The examples' way to the workers, through Ray Data. The seed alone decides their order.

Each worker has a dataset of its own: one that Ray splits deals its blocks to whichever worker asks first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import pyarrow as pa
import ray.data
import ray.train

from speado.training.task import Config

# Each pass over a dataset takes a moment to start, so a smaller one is repeated up to this many rows.
LEAST_ROWS = 20_000
BLOCK_ROWS, SHUFFLED_ROWS = 2_000, 10_000
AS_DEALT = ray.train.DataConfig(datasets_to_split=[], execution_options=ray.data.ExecutionOptions(preserve_order=True))


@dataclass(frozen=True)
class Shares:
    config: Config
    workers: int
    steps: int  # in one pass over a share

    @classmethod
    def of(cls, examples: int, config: Config, workers: int) -> "Shares":
        in_step = config.batch_size * config.accumulation * workers
        return cls(config, workers, min(-(-max(examples, LEAST_ROWS) // in_step), config.steps))

    def deal(self, examples: pa.Table) -> dict[str, ray.data.Dataset]:
        """Shuffled blocks in the object store. Streaming them takes no task, so nothing waits for a CPU."""
        config, examples = self.config, examples.combine_chunks()
        share, random = self.steps * config.batch_size * config.accumulation, np.random.default_rng(config.seed)
        epochs = [random.permutation(len(examples)) for _ in range(0, share * self.workers, len(examples))]
        orders = np.concatenate(epochs)[: share * self.workers].reshape(self.workers, -1)
        return {
            _name(rank): ray.data.from_arrow(list(map(examples.take, np.array_split(order, -(-share // BLOCK_ROWS)))))
            for rank, order in enumerate(orders)
        }

    def rows(self, rank: int, steps_done: int) -> Iterator[pa.Table]:
        """In a worker: endless batches, the same after a resume as in an unbroken run."""
        config, share = self.config, ray.train.get_dataset_shard(_name(rank))
        first, skipped = divmod(steps_done, self.steps)
        for number in count(first):
            batches = share.iter_batches(
                batch_size=config.batch_size,
                batch_format="pyarrow",
                local_shuffle_buffer_size=max(SHUFFLED_ROWS, config.batch_size),
                local_shuffle_seed=int(np.random.default_rng([config.seed, number, rank]).integers(1 << 32)),
            )
            yield from islice(batches, skipped * config.accumulation if number == first else 0, None)


def _name(rank: int) -> str:
    return f"examples-{rank}"
