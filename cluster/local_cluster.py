"""A Ray cluster of several nodes on this machine: loopback alone, with token authentication."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from speado.pipeline.cluster import quiet_environment

RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def kill_tree(process: subprocess.Popen) -> None:
    """As a power cut would. `ray stop` would end every other Ray on the machine too."""
    if process.poll() is None:
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class LocalCluster:
    def __init__(self, **environment: str) -> None:
        """`environment` is added to that of every node, and of whoever is to join."""
        self.folder = Path(tempfile.mkdtemp(prefix="speado-", dir="/tmp"))  # short, for the paths of Ray's sockets
        self.address, self.dashboard = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        self.environment = inherited | quiet_environment(self.folder, secrets.token_hex(32)) | environment
        self.nodes: list[subprocess.Popen] = []

    def __enter__(self) -> "LocalCluster":
        return self

    def __exit__(self, *_: object) -> None:
        for node in reversed(self.nodes):
            kill_tree(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start_head(self, cpus: int, takes_jobs: bool = False) -> subprocess.Popen:
        return self._start(
            "--head",
            f"--port={self.address.rpartition(':')[2]}",
            f"--temp-dir={self.folder}",
            f"--num-cpus={cpus}",
            f"--include-dashboard={takes_jobs}",
            f"--dashboard-port={self.dashboard.rpartition(':')[2]}",
            f"--ray-client-server-port={free_port()}",
        )

    def start_worker(self, cpus: int, gpus: int = 0) -> subprocess.Popen:
        return self._start(f"--address={self.address}", f"--num-cpus={cpus}", f"--num-gpus={gpus}")

    def _start(self, *options: str) -> subprocess.Popen:
        log = self.folder / f"node-{len(self.nodes)}.log"
        command = [*RAY, "start", "--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1", *options]
        command += ["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={free_port()}"]
        command += [f"--object-store-memory={500 * 2**20}"]
        with log.open("w") as output:
            environment = self.environment | {"PYTHONUNBUFFERED": "1"}
            node = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=output, stderr=output)
        self.nodes.append(node)
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None:
                raise RuntimeError(f"A Ray node did not start:\n{log.read_text()}")
            time.sleep(0.2)
        return node
