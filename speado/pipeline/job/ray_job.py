"""The stages on Ray Data: read and chunk → look up → a pool of actors for each expert → reduce.

Two rules keep it from ever blocking itself. No stage reserves more than a sliver of a CPU, so none waits for
another's. And a unit is read only when the driver has received an earlier one, so memory cannot fill up.
"""

import math
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from speado.errors import SpeadoError
from speado.pipeline.cluster import connect
from speado.pipeline.job.gate import Gate
from speado.pipeline.job.placement import Hardware, Pool, gpus_needed, place
from speado.pipeline.job.planning import Pace, groups
from speado.pipeline.job.ray_nodes import refuse_unseen, requesting, wait_for, watching
from speado.pipeline.job.runners import Interrupted, Recipe
from speado.pipeline.job.units import Share, Unit, Worker, cause_of, finish, read_units
from speado.pipeline.locations import Location
from speado.pipeline.stages import Stage

# Enough to keep work off a head node without CPUs. They differ, or Ray Data would read inside the first pool.
ACTOR_CPUS, TASK_CPUS = 0.01, 0.02
CPUS_PER_READER = 4
LARGEST_UNIT_ON_CPUS = 200_000  # a larger one would only cost memory


@contextmanager
def on_ray(
    recipe: Recipe, address: str | None, gpus: int, seen: Sequence[Location], say: Callable[[str], None]
) -> Iterator["RayRunner"]:
    """`gpus` is how many to ask an autoscaler for, and `seen` what every worker must be able to see."""
    stages = recipe.stages()
    with connect(address, show_logs=False):
        expected, needed = gpus or ray.cluster_resources().get("GPU", 0), gpus_needed(stages)
        if needed > max(expected, 1):
            raise SpeadoError(f"These experts need {needed} GPUs and there are {expected:.0f}: lower --tensor-parallel")
        resource, amount = ("GPU", needed) if expected else ("CPU", TASK_CPUS)
        try:
            with requesting(gpus), ExitStack() as stack:
                side_tasks = ThreadPoolExecutor(_readers(wait_for(resource, amount, say)))
                stack.callback(side_tasks.shutdown, wait=False, cancel_futures=True)
                refuse_unseen(seen)
                yield RayRunner(recipe, stages, seen, resource, amount, say, side_tasks)
        except ray.exceptions.RayError as error:
            raise SpeadoError(f"A worker failed: run this again to resume ({_cause(error)})") from error


@dataclass
class RayRunner:
    recipe: Recipe
    stages: Sequence[Stage]
    seen: Sequence[Location]
    resource: str  # what the experts run on
    amount: float  # the least of it that will do
    say: Callable[[str], None]
    side_tasks: ThreadPoolExecutor  # bounds how many run at once, for each takes a process and its memory
    actors: dict[str, int] = field(default_factory=dict)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.side_tasks.submit(lambda: ray.get(_call.remote(function, *arguments)))

    def run(self, shares: Sequence[Share], schema: pa.Schema, pace: Pace) -> Generator[Unit]:
        if self.actors:  # the last attempt's are still giving back their GPUs, and nodes may have joined
            time.sleep(2)
            refuse_unseen(self.seen)
        hardware = wait_for(self.resource, self.amount, self.say)
        pools = place(self.stages, hardware, pace.total - pace.done)
        self.actors = {self.stages[pool.stage].name: pool.actors for pool in pools}
        # A unit at work in each actor, and one waiting for each actor of the largest pool.
        window = 1 if pace.alone else sum(self.actors.values()) + max(self.actors.values())

        def next_size() -> int:
            return pace.next_size(window) if hardware.gpus else min(pace.next_size(window), LARGEST_UNIT_ON_CPUS)

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        gate: Any = ray.remote(Gate).options(num_cpus=0, scheduling_strategy=here).remote(next_size(), window)
        try:
            dataset = self._dataset(shares, schema, pools, hardware, next_size(), gate)
            blocks: Any = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
            # Without the gate the readers fail, and with them the dataset. Closing it ends the actors.
            with watching(self.resource, lambda: ray.kill(gate)), closing(blocks):
                for unit in (unit for block in blocks for unit in _unpack(block)):
                    yield unit
                    gate.leave.remote(_key(unit), next_size())
        except (ray.exceptions.RayError, ExecutionTimeoutError) as error:
            raise Interrupted(_cause(error), _inside(gate)) from error
        finally:
            ray.kill(gate)

    def _dataset(
        self,
        shares: Sequence[Share],
        schema: pa.Schema,
        pools: list[Pool],
        hardware: Hardware,
        size: int,
        gate: Any,
    ) -> ray.data.Dataset:
        ranges = {share.source.name: share for share in shares}
        tasks = [[ranges[source.name] for source in group] for group in groups(share.source for share in shares)]
        dataset = ray.data.from_blocks(list(map(_pack, tasks)))
        dataset.context.target_max_block_size = 1  # each unit moves on at once
        options: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
        # Ray is to retry nothing: it would wait for ever for a lost GPU, and replay a reader whose cuts depend on
        # the clock. The job resumes instead. Ray 2.64 drops these options, hence our upper bound on its version.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        warnings.filterwarnings("ignore", "The minimum number of concurrent actors")  # fewer units than actors
        dataset = dataset.map_batches(
            _read,
            fn_args=(self.recipe, schema, size, gate),
            compute=ray.data.TaskPoolStrategy(size=_readers(hardware)),
            num_cpus=TASK_CPUS,
            max_retries=0,
            **options,
        )
        for pool in pools:
            dataset = dataset.map_batches(
                _Actor,
                fn_constructor_args=(self.recipe, pool),
                compute=ray.data.ActorPoolStrategy(size=pool.actors, max_tasks_in_flight_per_actor=2),
                num_cpus=ACTOR_CPUS,
                num_gpus=pool.gpus,
                max_restarts=0,
                max_task_retries=0,
                **options,
            )
        return dataset


def _readers(hardware: Hardware) -> int:
    return math.ceil(hardware.cpus / CPUS_PER_READER)


def _read(block: pa.Table, recipe: Recipe, schema: pa.Schema, size: int, gate: Any) -> Iterator[pa.Table]:
    def admit(unit: Unit) -> int:
        return ray.get(gate.enter.remote(_key(unit), pickle.dumps(unit)))

    chunk = Worker(recipe.stages()[:1])
    for shares in _unpack(block):
        for unit in read_units(shares, schema, size, admit):
            yield _pack(chunk(unit))


def _key(unit: Unit) -> str:
    return str(unit.pieces[:1])


def _inside(gate: Any) -> list[Unit]:
    try:
        return list(map(pickle.loads, ray.get(gate.units.remote())))
    except ray.exceptions.RayError:  # the gate itself is what was lost
        return []


class _Actor:
    """Holds one stage: for an expert, one adapter."""

    def __init__(self, recipe: Recipe, pool: Pool) -> None:
        stages = recipe.stages()
        runtime = replace(recipe.settings.runtime, threads=pool.threads, gpu_share=min(pool.gpus, 1) or 1)
        self.worker = Worker([stages[pool.stage].on(runtime)])
        self.is_last = pool.stage == len(stages) - 1

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        for unit in map(self.worker, _unpack(block)):
            yield _pack(finish(unit) if self.is_last else unit)


def _pack(item: object) -> pa.Table:
    content = pa.py_buffer(pickle.dumps(item, protocol=5))
    offsets = pa.array([0, content.size], pa.int64()).buffers()[1]
    return pa.table({"item": pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, content])})


def _unpack(block: pa.Table) -> Iterator[Any]:
    return (pickle.loads(item.as_buffer()) for item in (block["item"] if len(block) else ()))


@ray.remote(num_cpus=TASK_CPUS)
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _cause(error: BaseException) -> str:
    return cause_of(getattr(error, "cause", None) or error)
