"""Runs a task on Ray Train, with its examples streamed through Ray Data. Ray is connected already."""

import pickle
import shutil
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import ray
import ray.cloudpickle
import ray.train
from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Queue

from speado.errors import SpeadoError
from speado.pipeline.locations import Location
from speado.storage import atomic
from speado.training.curves import to_stderr
from speado.training.destination import refuse_existing, work_folder
from speado.training.local import run_name
from speado.training.ray_examples import AS_DEALT, Shares
from speado.training.ray_worker import TRAINED, work
from speado.training.task import Config, Task

RESTARTS = 2  # after a worker or its node is lost


def train_on_ray(
    task: Task,
    config: Config,
    examples: pa.Table,
    output: Path,
    workers: int | None = None,
    gpu: bool | None = None,
    remote: Location | None = None,
) -> None:
    """Makes the folder `output`. Called again after a crash, it resumes.

    By default there is a worker for each GPU of the cluster or, without any, one worker on the CPUs.
    Checkpoints lie beside `output`, which the workers must then see, or in an object store at `remote`.
    """
    refuse_existing(output)
    workers, scaling = _scaling(workers, gpu)
    name, shares = run_name(task, config, examples), Shares.of(len(examples), config, workers)
    lines = Queue(actor_options={"num_cpus": 0})
    # Half a dozen of Ray Train's own actors hold the job. While it is bytes, they need not import torch.
    job = ray.cloudpickle.dumps(partial(work, task, config, shares))
    trainer = DataParallelTrainer(
        lambda: pickle.loads(job)(lines),
        scaling_config=scaling,
        datasets={**shares.deal(examples)},
        dataset_config=AS_DEALT,
        run_config=RunConfig(
            name=name,
            storage_path=remote.key if remote else str(work_folder(output)),  # type: ignore[attr-defined]
            storage_filesystem=remote.store if remote else None,  # type: ignore[attr-defined]
            checkpoint_config=CheckpointConfig(num_to_keep=2),
            failure_config=FailureConfig(max_failures=RESTARTS),
        ),
    )
    with ThreadPoolExecutor(1) as printer, _interruptible():
        printing = printer.submit(_print, lines)
        try:
            result = trainer.fit()
        except ray.train.TrainingFailedError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise SpeadoError(f"Training failed ({cause}). Run the same command again to go on") from error
        finally:
            lines.put(None)
    lines.shutdown()
    if refusal := printing.result():
        raise refusal
    assert result.checkpoint
    with result.checkpoint.as_directory() as folder, atomic(output) as draft:
        shutil.copytree(Path(folder, TRAINED), draft)
    if not remote:
        shutil.rmtree(work_folder(output))


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train takes Ctrl-C for good, and answers it with a silent exit that may claim success."""
    ours = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        to_stderr("Interrupted. Run the same command again to go on")
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not ours:
            signal.signal(signal.SIGINT, ours)


def _print(lines: Queue) -> SpeadoError | None:
    """Prints the first worker's log, and returns the error with which any worker gave up."""
    refusal = None
    for line in iter(lines.get, None):
        if isinstance(line, SpeadoError):
            refusal = line
        else:
            to_stderr(line)
    return refusal


def _scaling(workers: int | None, gpu: bool | None) -> tuple[int, ScalingConfig]:
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    gpu = gpus > 0 if gpu is None else gpu
    workers = workers or (max(gpus, 1) if gpu else 1)
    # A share of the CPUs, so that any number of workers fits on any machine.
    cpus = min(round(max(resources.get("CPU", 0), 1) / workers / 2, 4), 1)
    return workers, ScalingConfig(
        num_workers=workers,
        use_gpu=gpu,
        resources_per_worker={"CPU": cpus, "GPU": int(gpu)},
        placement_strategy="PACK" if gpu else "SPREAD",
    )
