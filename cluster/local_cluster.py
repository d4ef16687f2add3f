"""A Ray cluster of several nodes on this machine: loopback alone, with token authentication."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from ray.cluster_utils import Cluster

from speado.pipeline.cluster import quiet_ray


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def local_cluster(head_cpus: int, takes_jobs: bool = False, **environment: str) -> Iterator[Cluster]:
    """Starts the head; `add_node` starts a worker. Processes that start meanwhile inherit the token."""
    with quiet_ray(**environment):
        cluster = Cluster()
        try:
            ports = {"dashboard_port": free_port(), "dashboard_agent_listen_port": free_port()}
            cluster.add_node(num_cpus=head_cpus, include_dashboard=takes_jobs, dashboard_host="127.0.0.1", **ports)
            yield cluster
        finally:
            cluster.shutdown()
