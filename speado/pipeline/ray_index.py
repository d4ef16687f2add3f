"""Indexing on Ray Data: each task reads some files and adds them to Redis."""

import pickle
from collections.abc import Callable, Iterator
from typing import Any

import ray.data

from speado.pipeline.cluster import connect

WRITERS = 4  # Redis works on one thread, which this many keep busy
MOST_TASKS = 64


def add_on_ray(files: list[str], add: Callable[[str], Any], address: str | None) -> Iterator[Any]:
    """What `add` reports of each file, in any order. A task ends at a report that `is_fatal`."""

    # A closure, since Ray names an operator after its function and may print its arguments.
    # Files go by number, since Arrow cannot hold a name that is not Unicode.
    def index_files(batch: dict[str, Any]) -> dict[str, Any]:
        reports = []
        for number in batch["id"]:
            reports.append(add(files[number]))
            if reports[-1].is_fatal:
                break
        return {"report": list(map(pickle.dumps, reports))}

    with connect(address):
        numbers = ray.data.range(len(files), override_num_blocks=min(len(files), MOST_TASKS))
        writers = ray.data.TaskPoolStrategy(min(len(files), WRITERS))
        for row in numbers.map_batches(index_files, batch_size=None, compute=writers).iter_rows():
            yield pickle.loads(row["report"])
