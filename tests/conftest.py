import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the data in ../shared")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a process of its own. Output is text, unless `stdin` is bytes."""

    def run(*arguments, stdin="", **options):
        command = [sys.executable, "-m", "speado", *map(str, arguments)]
        encoding = None if isinstance(stdin, bytes) else "utf-8"
        return subprocess.run(command, input=stdin, capture_output=True, encoding=encoding, **options)

    return run


class RedisServer:
    """A real Redis on loopback. After `kill`, `start` brings it back on the same port with its data."""

    def __init__(self, folder, password=None):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self.command += ["--save", "", "--appendonly", "yes", *(["--requirepass", password] if password else [])]
        self.start()

    def start(self):
        import redis

        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        for _ in range(200):
            try:
                redis.Redis.from_url(self.url).dbsize()
                return
            except redis.ConnectionError:
                time.sleep(0.05)
        raise TimeoutError("Redis did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), password="open-sesame")
    yield server
    server.kill()


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture(scope="module")
def ray_cluster():
    from speado.pipeline.cluster import connect

    with connect():
        yield
