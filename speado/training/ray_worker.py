"""A worker of Ray Train: it joins the others, and runs the loop on its share of the examples."""

import ipaddress
import os
import socket
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import ray
import ray.train
import torch
import torch.distributed as distributed
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from ray.util.queue import Queue

from speado.errors import SpeadoError
from speado.training.loop import Worker, train
from speado.training.ray_examples import Shares
from speado.training.state import State
from speado.training.task import Config, Task

TRAINED = "trained"  # the finished model's folder in the last checkpoint


def work(task: Task, config: Config, shares: Shares, lines: Queue) -> None:
    """`lines` takes the log to the driver, and any error that a restart would not mend."""
    context, device = ray.train.get_context(), get_device()
    rank, workers = context.get_world_rank(), context.get_world_size()
    node = next(node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id())
    torch.set_num_threads(max(int(node["Resources"]["CPU"]) // context.get_local_world_size(), 1))
    if device.type == "cuda":
        torch.cuda.set_device(device)

    def keep(state: State) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if rank == 0:
                state.write(Path(folder))
            report(folder)

    def report(folder: str) -> None:
        ray.train.report({}, ray.train.Checkpoint.from_directory(folder) if rank == 0 else None)

    checkpoint = ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as kept, tempfile.TemporaryDirectory() as folder:
        if kept and Path(kept, TRAINED).exists():
            return
        with tempfile.TemporaryDirectory() as meeting_place:
            if workers > 1:
                backend = "nccl" if device.type == "cuda" else "gloo"
                store = _store(rank, workers, Path(meeting_place))
                distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)
            log = lines.put if rank == 0 else lambda line: None
            worker = Worker(partial(shares.rows, rank), keep, device, Path(kept) if kept else None, log, rank, workers)
            try:
                train(task, config, worker, Path(folder, TRAINED))
                report(folder)
            except SpeadoError as error:
                lines.put(error)
            if workers > 1:
                distributed.destroy_process_group()


def _store(rank: int, workers: int, folder: Path) -> distributed.Store:
    """Where the workers find each other. Left to itself, torch would listen on every interface and query the DNS."""
    host = ray.util.get_node_ip_address()
    if ipaddress.ip_address(host).is_loopback:
        os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = socket.if_indextoname(1)
        return distributed.FileStore(broadcast_from_rank_zero(str(folder / "store")))
    listener = socket.create_server((host, 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener.getsockname() if listener else None)
    descriptor = listener.detach() if listener else None
    return distributed.TCPStore(host, port, workers, is_master=rank == 0, master_listen_fd=descriptor)
