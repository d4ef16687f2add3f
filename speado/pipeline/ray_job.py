"""The stages on Ray Data: read and chunk → look up → a pool of actors for each expert → reduce.

Two rules keep it from ever blocking itself. No stage reserves more than a sliver of a CPU, so none waits for
another's. And a unit is read only when the driver has received an earlier one, so memory cannot fill up.
"""

import math
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.autoscaler.sdk import request_resources
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from speado.errors import SpeadoError
from speado.pipeline.locations import Location
from speado.pipeline.placement import Hardware, Pool, gpus_needed, place
from speado.pipeline.planning import groups
from speado.pipeline.runners import Interrupted, Outgrown, Recipe, Sizer
from speado.pipeline.stages import Stage
from speado.pipeline.units import Share, Unit, Worker, cause_of, finish, read_units

# Enough to keep work off a head node without CPUs. They differ, or Ray Data would read inside the first pool.
ACTOR_CPUS, TASK_CPUS = 0.01, 0.02
CPUS_PER_READER = 4
GROWTH_CHECK_SECONDS = 30
PATIENCE_SECONDS = 1800  # for a cluster to bring up workers


class RayRunner:
    def __init__(
        self, recipe: Recipe, stages: Sequence[Stage], seen: Sequence[Location], gpus: int, say: Callable[[str], None]
    ) -> None:
        """`seen` is what every worker must be able to see, and `gpus` how many to ask an autoscaler for."""
        self.recipe, self.stages, self.seen, self.say = recipe, stages, seen, say
        self.actors: dict[str, int] = {}
        self.wants_gpus = bool(gpus or ray.cluster_resources().get("GPU"))
        if (has := gpus or ray.cluster_resources().get("GPU", 0)) < (needed := gpus_needed(stages)) and needed > 1:
            raise SpeadoError(f"These experts need {needed} GPUs and there are {has:.0f}: lower --tensor-parallel")
        self.requested = gpus

    def __enter__(self) -> "RayRunner":
        if self.requested:
            request_resources(bundles=[{"GPU": 1}] * self.requested)
        return self

    def __exit__(self, *_: object) -> None:
        if self.requested:
            request_resources(bundles=[])

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return ray.remote(num_cpus=TASK_CPUS)(_call).remote(function, *arguments).future()

    def prepare(self) -> Hardware:
        """Waits for workers, and refuses a path that one of them cannot see."""
        key, needed = ("GPU", gpus_needed(self.stages)) if self.wants_gpus else ("CPU", TASK_CPUS)
        for waited in range(PATIENCE_SECONDS):
            if (free := ray.available_resources()).get(key, 0) >= needed:
                break
            if waited == 5:
                self.say(f"Waiting for a free {key}. On a cluster that starts its workers on demand, give --gpus N.")
            time.sleep(1)
        else:
            raise SpeadoError(f"The cluster had no free {key} for {PATIENCE_SECONDS // 60} minutes: see `ray status`")
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        self._check_sight([node for node in nodes if node["NodeID"] != ray.get_runtime_context().get_node_id()])
        cpus, memory = (sum(node["Resources"].get(name, 0) for node in nodes) for name in ("CPU", "memory"))
        return Hardware(math.ceil(cpus), int(free.get("GPU", 0)), int(memory), len(nodes))

    def _check_sight(self, nodes: list[dict[str, Any]]) -> None:
        look = ray.remote(num_cpus=0)(_unseen)
        pins = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        answers = ray.get([look.options(scheduling_strategy=pin).remote(self.seen) for pin in pins])
        for node, unseen in zip(nodes, answers, strict=True):
            if unseen:
                raise SpeadoError(
                    f"The worker {node['NodeManagerAddress']} cannot see {unseen[0]}: "
                    "use storage that every node mounts at the same path, or s3://"
                )

    def run(self, shares: Sequence[Share], schema: pa.Schema, sizer: Sizer) -> Generator[Unit]:
        hardware, gpus_at_start = self.prepare(), ray.cluster_resources().get("GPU", 0)
        pools = place(self.stages, hardware)
        self.actors = {self.stages[pool.stage].name: pool.actors for pool in pools}
        # A unit at work in each actor, and one waiting for each actor of the largest pool.
        window = sum(self.actors.values()) + max(self.actors.values())
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        tickets = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
        try:
            dataset = self._dataset(shares, schema, pools, hardware, sizer(window), tickets)
            tickets.put_nowait_batch([sizer(window)] * window)
            checked = time.monotonic()
            blocks: Any = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
            with closing(blocks):  # which ends the actors
                for unit in (unit for block in blocks for unit in _unpack(block)):
                    yield unit
                    tickets.put_nowait(sizer(window))
                    if time.monotonic() - checked > GROWTH_CHECK_SECONDS:
                        checked = time.monotonic()
                        if ray.cluster_resources().get("GPU", 0) > 1.2 * gpus_at_start:
                            raise Outgrown("the cluster has grown")
        except ray.exceptions.RayError as error:
            raise Interrupted(cause_of(getattr(error, "cause", None) or error)) from error
        finally:
            tickets.shutdown(force=True)

    def _dataset(
        self,
        shares: Sequence[Share],
        schema: pa.Schema,
        pools: list[Pool],
        hardware: Hardware,
        size: int,
        tickets: Queue,
    ) -> ray.data.Dataset:
        ranges = {share.source.name: share for share in shares}
        tasks = [[ranges[source.name] for source in group] for group in groups(share.source for share in shares)]
        dataset = ray.data.from_blocks(list(map(_pack, tasks)))
        dataset.context.target_max_block_size = 1  # each unit moves on at once
        options: dict[str, Any] = {"batch_size": 1, "batch_format": "pyarrow"}
        # Ray is to retry nothing: it would wait for ever for a lost GPU, and replay a reader whose cuts depend on
        # the clock. The job resumes instead. Ray 2.64 drops these options, hence our upper bound on its version.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        dataset = dataset.map_batches(
            _read,
            fn_args=(self.recipe, schema, size, tickets),
            compute=ray.data.TaskPoolStrategy(size=math.ceil(hardware.cpus / CPUS_PER_READER)),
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


def _read(block: pa.Table, recipe: Recipe, schema: pa.Schema, size: int, tickets: Queue) -> Iterator[pa.Table]:
    chunk = Worker(recipe.stages()[:1])
    for shares in _unpack(block):
        for unit in read_units(shares, schema, size, tickets.get):
            yield _pack(chunk(unit))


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


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _unseen(locations: Sequence[Location]) -> list[Location]:
    def is_seen(location: Location) -> bool:
        try:
            return location.is_file() or location.is_folder()
        except OSError:
            return False

    return [location for location in locations if not is_seen(location)]
