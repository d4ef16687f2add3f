"""Sharing a cluster's CPUs and GPUs among the stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speado.pipeline.stages import Ask, Stage

MODEL_BYTES = 2**30  # about what an actor with a tagging model needs
CHARACTERS_PER_CPU = 12_000  # that such an actor does in the time that it takes to start
# The CPUs that it takes to keep up with one GPU.
LOOK_UPS_PER_GPU = 3
REDUCERS_PER_GPU = 4
CPUS_PER_REDUCER = 8


@dataclass(frozen=True)
class Hardware:
    cpus: int
    gpus: int = 0
    memory: int = 2**40
    nodes: int = 1


@dataclass(frozen=True)
class Pool:
    """Actors that each run one stage."""

    stage: int
    actors: int
    threads: int = 1
    gpus: float = 0.0  # for each actor


def place(stages: Sequence[Stage], hardware: Hardware, characters: float = math.inf) -> list[Pool]:
    """A pool for each stage but the first, which is cheap and runs where the files are read."""
    models = {number: stage for number, stage in enumerate(stages) if stage.model_load}
    if not hardware.gpus and not _is_generative(models) and characters < hardware.cpus * CHARACTERS_PER_CPU:
        hardware = replace(hardware, cpus=max(math.ceil(characters / CHARACTERS_PER_CPU), 1))
    pools = _on_gpus(models, hardware) if hardware.gpus else _on_cpus(models, hardware)
    for number in range(1, len(stages)):
        if number not in models:
            per_gpu = LOOK_UPS_PER_GPU if number < min(models) else REDUCERS_PER_GPU
            actors = min(hardware.gpus * per_gpu, hardware.cpus // 2) or math.ceil(hardware.cpus / CPUS_PER_REDUCER)
            pools.append(Pool(number, actors))
    return sorted(pools, key=lambda pool: pool.stage)


def gpus_needed(stages: Sequence[Stage]) -> int:
    """The fewest that will do, where there are any."""
    width = stages[0].settings.runtime.tensor_parallel
    return width * sum(bool(stage.model_load) for stage in stages) if width > 1 else 1


def _is_generative(models: dict[int, Stage]) -> bool:
    return any(isinstance(stage, Ask) and stage.spec.model.manifest.family == "generative" for stage in models.values())


def _on_cpus(models: dict[int, Stage], hardware: Hardware) -> list[Pool]:
    """Each expert gets enough actors for the most that it may be asked. The system gives the cores to the busy ones."""
    if _is_generative(models):  # a copy of such a model for each core would not fit
        return [Pool(number, hardware.nodes, max(hardware.cpus // hardware.nodes, 1)) for number in models]
    loads = {number: min(stage.model_load, 1) for number, stage in models.items()}
    threads = min(math.ceil(hardware.cpus * sum(loads.values()) * MODEL_BYTES / hardware.memory), hardware.cpus)
    return [Pool(number, math.ceil(hardware.cpus * load / threads), threads) for number, load in loads.items()]


def _on_gpus(models: dict[int, Stage], hardware: Hardware) -> list[Pool]:
    """The GPUs are cut into equal slots, so that any actor fits anywhere, and the slots go by load."""
    width = next(iter(models.values())).settings.runtime.tensor_parallel
    # A large model is alone on its GPU if it can be. Small ones share, so that one computes while another prepares.
    per_gpu = math.ceil(len(models) / hardware.gpus) if _is_generative(models) else max(len(models), 2)
    slots, gpus = (hardware.gpus // width, width) if width > 1 else (hardware.gpus * per_gpu, 100 // per_gpu / 100)
    pools = {number: Pool(number, 1, max(hardware.cpus // (2 * slots), 1), gpus) for number in models}
    for _ in range(slots - len(pools)):
        busiest = max(pools.values(), key=lambda pool: models[pool.stage].model_load / pool.actors)
        pools[busiest.stage] = replace(busiest, actors=busiest.actors + 1)
    return list(pools.values())
