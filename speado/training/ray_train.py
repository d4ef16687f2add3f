"""Runs a task on Ray Train, with its examples streamed through Ray Data. Ray is connected already."""

import ipaddress
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.train
import torch
import torch.distributed as distributed
from ray.train import Checkpoint, CheckpointConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from speado.errors import SpeadoError, UsageError
from speado.pipeline.locations import Location
from speado.storage import atomic
from speado.training.curves import to_stderr
from speado.training.destination import refuse_existing, work_folder
from speado.training.local import run_name
from speado.training.loop import Worker, train
from speado.training.state import State
from speado.training.task import Config, Task

# Each pass over a dataset takes a moment to start, so a smaller one is repeated up to this many rows.
LEAST_ROWS = 20_000
BLOCK_ROWS, SHUFFLED_ROWS = 2_000, 10_000
RESTARTS = 2  # after a worker or its node is lost
TRAINED = "trained"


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
    scaling = _scaling(workers, gpu)
    name = run_name(task, config, examples)
    lines = Queue(actor_options={"num_cpus": 0})
    trainer = TorchTrainer(
        _work,
        train_loop_config={"task": task, "config": config, "lines": lines},
        torch_config=_OwnProcessGroup(),
        scaling_config=scaling,
        datasets={"examples": _dataset(examples, config, scaling.num_workers)},
        run_config=RunConfig(
            name=name,
            storage_path=remote.key if remote else str(work_folder(output)),  # type: ignore[attr-defined]
            storage_filesystem=remote.store if remote else None,  # type: ignore[attr-defined]
            checkpoint_config=CheckpointConfig(num_to_keep=2),
            failure_config=FailureConfig(max_failures=RESTARTS),
        ),
    )
    with ThreadPoolExecutor(1) as printer:
        printing = printer.submit(_print, lines)
        try:
            result = trainer.fit()
        except ray.train.TrainingFailedError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise SpeadoError(f"Training failed ({cause}). The same command resumes from the checkpoint") from error
        finally:
            lines.put(None)
    lines.shutdown()
    if refusal := printing.result():
        raise refusal
    with result.checkpoint.as_directory() as folder, atomic(output) as draft:
        shutil.copytree(Path(folder, TRAINED), draft)
    if not remote:
        shutil.rmtree(work_folder(output))


def _print(lines: Queue) -> SpeadoError | None:
    """Prints the first worker's log, and returns the error with which any worker gave up."""
    refusal = None
    for line in iter(lines.get, None):
        if isinstance(line, SpeadoError):
            refusal = line
        else:
            to_stderr(line)
    return refusal


def _dataset(examples: pa.Table, config: Config, workers: int) -> ray.data.Dataset:
    """Shuffled blocks in the object store. Streaming them takes no task, so nothing waits for a CPU."""
    rows_in_step = config.batch_size * config.accumulation * workers
    copies = -(-max(min(config.steps * rows_in_step, LEAST_ROWS), rows_in_step) // len(examples))
    random, examples = np.random.default_rng(config.seed), examples.combine_chunks()
    order = np.concatenate([random.permutation(len(examples)) for _ in range(copies)])
    blocks = np.array_split(order, max(len(order) // BLOCK_ROWS, workers))
    return ray.data.from_arrow_refs([ray.put(examples.take(block)) for block in blocks]).randomize_block_order()


def _scaling(workers: int | None, gpu: bool | None) -> ScalingConfig:
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    gpu = gpus > 0 if gpu is None else gpu
    workers = (max(gpus, 1) if gpu else 1) if workers is None else workers
    if workers < 1:
        raise UsageError(f"workers is {workers}: it must be at least 1")
    # A share of the CPUs, so that any number of workers fits on any machine.
    cpus = min(round(max(resources.get("CPU", 0), 1) / workers / 2, 4), 1)
    return ScalingConfig(
        num_workers=workers,
        use_gpu=gpu,
        resources_per_worker={"CPU": cpus, "GPU": int(gpu)},
        placement_strategy="PACK" if gpu else "SPREAD",
    )


class _SharedDevices(Backend):
    share_cuda_visible_devices = True


class _OwnProcessGroup(TorchConfig):
    """Ray's own set-up has torch's store listen on every interface: `_join_workers` takes its place."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevices


def _join_workers(rank: int, workers: int, device: torch.device) -> None:
    """Listens only on the address that Ray has for this node, which for a private Ray is loopback."""
    host = ray.util.get_node_ip_address()
    if ipaddress.ip_address(host).is_loopback:
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = socket.if_indextoname(1)
    listener = socket.create_server((host, 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
    descriptor = listener.detach() if listener else None
    store = distributed.TCPStore(host, port, workers, is_master=rank == 0, master_listen_fd=descriptor)
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=workers
    )


def _work(job: dict[str, Any]) -> None:
    context, config, device = ray.train.get_context(), job["config"], get_device()
    rank, workers = context.get_world_rank(), context.get_world_size()
    node = next(node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
    torch.set_num_threads(max(int(node["Resources"]["CPU"]) // context.get_local_world_size(), 1))
    if workers > 1:
        _join_workers(rank, workers, device)

    def rows(steps_done: int) -> Iterator[pa.Table]:
        for epoch in count():
            yield from ray.train.get_dataset_shard("examples").iter_batches(
                batch_size=config.batch_size,
                batch_format="pyarrow",
                drop_last=True,
                local_shuffle_buffer_size=SHUFFLED_ROWS,
                local_shuffle_seed=hash((config.seed, steps_done, epoch, rank)) % (1 << 32),
            )

    def keep(state: State) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if rank == 0:
                state.write(Path(folder))
            report(folder)

    def report(folder: str) -> None:
        ray.train.report({}, Checkpoint.from_directory(folder) if rank == 0 else None)

    checkpoint = ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as kept, tempfile.TemporaryDirectory() as folder:
        if kept and Path(kept, TRAINED).exists():
            return
        log = job["lines"].put if rank == 0 else lambda line: None
        worker = Worker(rows, keep, device, Path(kept) if kept else None, log, rank, workers)
        try:
            train(job["task"], config, worker, Path(folder, TRAINED))
            report(folder)
        except SpeadoError as error:  # a restart would not help
            job["lines"].put(error)
    if workers > 1:
        distributed.destroy_process_group()
