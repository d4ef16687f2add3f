"""The nodes of a cluster: asking for them, seeing what they have, and noticing when they come and go."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from speado.errors import SpeadoError
from speado.pipeline.job.placement import Hardware
from speado.pipeline.job.runners import Interrupted, Outgrown
from speado.pipeline.locations import Location

PATIENCE_SECONDS = 1800  # for a cluster to bring up workers
WATCH_SECONDS = 5
# Placing the work again reloads the models, so it takes this much growth, and comes no more often than this.
GROWTH, GROWTH_SECONDS = 1.2, 30


@contextmanager
def requesting(gpus: int) -> Iterator[None]:
    """Asks the autoscaler, if there is one, for this many GPUs."""
    if gpus:
        request_resources(bundles=[{"GPU": 1}] * gpus)
    try:
        yield
    finally:
        if gpus:
            request_resources(bundles=[])


def wait_for(resource: str, amount: float, say: Callable[[str], None]) -> Hardware:
    for waited in range(PATIENCE_SECONDS):
        if (free := ray.available_resources()).get(resource, 0) >= amount:
            nodes = [node["Resources"] for node in _workers()]
            cpus, memory = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "memory"))
            return Hardware(math.ceil(cpus), int(free.get("GPU", 0)), int(memory), len(nodes))
        if waited == 5:
            say(f"Waiting for a free {resource}. A cluster that starts its workers on demand needs --gpus N.")
        time.sleep(1)
    raise SpeadoError(f"The cluster had no free {resource} for {PATIENCE_SECONDS // 60} minutes: see `ray status`")


def refuse_unseen(locations: Sequence[Location]) -> None:
    others = [node for node in _workers() if node["NodeID"] != ray.get_runtime_context().get_node_id()]
    look = ray.remote(num_cpus=0)(_unseen)
    pins = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in others]
    answers = ray.get([look.options(scheduling_strategy=pin).remote(locations) for pin in pins])
    for node, unseen in zip(others, answers, strict=True):
        if unseen:
            raise SpeadoError(
                f"The worker {node['NodeManagerAddress']} cannot see {unseen[0]}: "
                "use storage that every node mounts at the same path, or s3://"
            )


@contextmanager
def watching(resource: str, interrupt: Callable[[], None]) -> Iterator[None]:
    """Interrupts the work if the cluster gains much of a resource or loses any, and says so in place of Ray's error.

    Left alone, Ray would wait for ever to replace an idle actor whose GPU is gone.
    """
    reasons: list[Interrupted] = []
    ended, started, had = threading.Event(), time.monotonic(), ray.cluster_resources().get(resource, 0)

    def watch() -> None:
        while not reasons and not ended.wait(WATCH_SECONDS):
            if (has := ray.cluster_resources().get(resource, 0)) < had:
                reasons.append(Interrupted("a node is gone"))
            elif has > GROWTH * had and time.monotonic() - started > GROWTH_SECONDS:
                reasons.append(Outgrown("the cluster has grown"))
        if reasons:
            interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except ray.exceptions.RayError as error:
        if reasons:
            raise reasons[0] from error
        raise
    finally:
        ended.set()
        watcher.join()


def _workers() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _unseen(locations: Sequence[Location]) -> list[Location]:
    def is_seen(location: Location) -> bool:
        try:
            return location.is_file() or location.is_folder()
        except OSError:
            return False

    return [location for location in locations if not is_seen(location)]
