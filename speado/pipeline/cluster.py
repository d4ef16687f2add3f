"""Joining a Ray cluster, or starting a private one that keeps to this machine."""

import logging
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from speado.encoder.engine import usable_cpus
from speado.errors import SpeadoError, UsageError

PRIVATE = "local"  # Ray's own word for a new cluster
# Ray's sockets lie 85 bytes below the temporary folder, and the path of a socket may have 103.
LONGEST_TEMPORARY_PATH = 18
# Ray reads the token once in a process, so all the private clusters of a process share it.
_TOKEN = secrets.token_hex(32)


def named_cluster(address: str | None) -> str | None:
    """The cluster that the user asks for. `ray job submit` sets RAY_ADDRESS."""
    return address or os.environ.get("RAY_ADDRESS") or None


def refuse_transient(output: object) -> None:
    """`output` is absolute. Under `ray job submit`, a path that was given as relative lies in a folder of Ray's."""
    if "/runtime_resources/working_dir_files/" in str(output):
        raise UsageError(f"Ray deletes {output} when the job ends: give -o a path on shared storage, or s3://")


@contextmanager
def connect(address: str | None = None, *, show_logs: bool = True) -> Iterator[None]:
    """Uses the cluster that this process has joined, or the one named. Failing both, runs one of its own.

    With `show_logs`, what the workers print is printed here.
    """
    import ray

    address = named_cluster(address) or PRIVATE
    with ExitStack() as stack:
        if not ray.is_initialized():
            if address == PRIVATE:
                stack.enter_context(_private_cluster(show_logs))
            else:
                _join(address, show_logs)
                stack.callback(ray.shutdown)
        _quieten_ray_data()
        yield


def _join(address: str, show_logs: bool) -> None:
    import ray

    if not re.fullmatch(r"auto|[^/]+:\d{1,5}", address):
        raise UsageError(f"--address {address} is not a cluster's HOST:PORT. From outside one, use `ray job submit`")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=show_logs)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = " ".join(str(error).split())
        raise SpeadoError(f"The Ray cluster at {address} cannot be joined: {cause}") from error


@contextmanager
def quiet_ray(**environment: str) -> Iterator[Path]:
    """Any Ray that starts meanwhile binds loopback alone, contacts nobody and asks for a token.

    Yields the temporary folder that holds its files and is its home.
    """
    from ray._private import ray_constants

    parent = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMPORARY_PATH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="speado-", dir=parent, ignore_cleanup_errors=True) as folder:
        # Unless it finds this file in its home, Ray asks the clouds' metadata hosts where it is running.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        environment |= {
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: seek no route to the outside
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "RAY_worker_niceness": "0",  # by default, any other busy program starves the workers
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _TOKEN,
        }
        # In this process, Ray has read that switch already.
        with patch.dict(os.environ, environment), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield Path(folder)


@contextmanager
def _private_cluster(show_logs: bool) -> Iterator[None]:
    import ray

    home = {"HOME": str(Path.home())}  # the workers and this process need the user's caches and keys
    with quiet_ray():
        try:
            ray.init(
                PRIVATE,
                num_cpus=_allowed_cpus(),
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=show_logs,
                runtime_env={"env_vars": home},
                _system_config={"enable_worker_prestart": False, "prestart_worker_first_driver": False},
            )
            os.environ.update(home)
            yield
        finally:
            ray.shutdown(wait_for_processes=True)


def _allowed_cpus() -> int | None:
    """Ray honours a container's limit by itself, but not the affinity that `taskset` and Slurm set."""
    return None if usable_cpus() == os.cpu_count() else usable_cpus()


def _quieten_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # what it logs as an error, it also raises
