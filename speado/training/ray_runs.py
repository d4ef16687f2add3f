"""A training command's runs on Ray."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from speado.errors import UsageError
from speado.pipeline.cluster import connect, named_cluster
from speado.pipeline.locations import Location, is_remote
from speado.training.curves import to_stderr
from speado.training.destination import CHECKPOINTS, Destination
from speado.training.local import Runner
from speado.training.task import Config, Task


@contextmanager
def on_ray(destination: Destination, workers: int | None, gpu: bool | None, address: str | None) -> Iterator[Runner]:
    """Ray starts with the first run, after the data has been checked. At the end the model is published."""
    remote = Location.of(f"{destination.location}{CHECKPOINTS}") if is_remote(destination.location.url) else None
    with ExitStack() as stack:

        def run(task: Task, config: Config, examples: pa.Table, output: Path) -> None:
            stack.enter_context(connect(address, show_logs=False))
            _check_gpus(workers, gpu, address)
            from speado.training.ray_train import train_on_ray

            train_on_ray(task, config, examples, output, workers, gpu, remote)

        yield run
    destination.publish()
    if remote:
        for name in remote.walk():
            (remote / name).delete()


def _check_gpus(workers: int | None, gpu: bool | None, address: str | None) -> None:
    """A cluster may grow, and a machine cannot."""
    import ray

    gpus = int(ray.cluster_resources().get("GPU", 0))
    if (gpu or (gpu is None and gpus)) and (workers or 1) > gpus:
        if not named_cluster(address):
            advice = f"--workers {gpus}, or --cpu" if gpus else "--cpu"
            raise UsageError(f"Each worker needs a GPU, and this machine has {gpus}: give {advice}")
        to_stderr(f"Waiting for the cluster to grow from {gpus} GPUs to {workers or 1}")
