"""The job on two Ray nodes, with things going wrong."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from job_rig import expected, lines, read_rows
from local_cluster import local_cluster

from speado.references.chapters import Chapter
from speado.references.index import open_for_adding
from speado.text.chunking import Chunking

pytestmark = pytest.mark.slow
FILES = {"large.txt": lines(1500), **{f"{n}.txt": lines(20, n + 1) for n in range(25)}}
WANTED = [(name, number, expected(text)) for name in sorted(FILES) for number, text in enumerate(FILES[name])]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    loads = tmp_path_factory.mktemp("cluster") / "loads"
    with local_cluster(head_cpus=1, RIG_SPEED="3000", RIG_LOADS=str(loads)) as cluster:
        cluster.worker, cluster.loads = cluster.add_node(num_cpus=1), loads
        yield cluster


class Job:
    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.output = cluster, folder, folder / "out"
        (folder / "in").mkdir()
        for name, texts in FILES.items():  # with blank lines, or lines of one length would count as wrapped
            (folder / "in" / name).write_text("\n\n".join(texts), "utf-8")

    def start(self, *options, input="in"):
        self.cluster.loads.write_text("")
        command = [sys.executable, Path(__file__).with_name("job_rig.py"), input, self.output, *options]
        with (self.folder / "log").open("w") as log:
            self.driver = subprocess.Popen([*command, "--address", self.cluster.address], cwd=self.folder, stderr=log)
        return self

    def parts(self):
        return {path: path.stat().st_mtime_ns for path in self.output.glob("parquet/*")}

    def watch(self, until):
        """Reads the output all the while, as an impatient user might."""
        deadline = time.monotonic() + 300
        while not until():
            assert (self.driver.poll() is None or until()) and time.monotonic() < deadline, (
                self.folder / "log"
            ).read_text()
            if parts := self.parts():
                assert all(path.suffix == ".parquet" for path in parts)
                keys = read_rows(self.output, "source", "passage")
                assert len(keys) == len(set(keys))
            time.sleep(0.3)

    def next_commit(self):
        before = len(self.parts())
        self.watch(until=lambda: len(self.parts()) > before)

    def end(self, code):
        self.watch(until=lambda: self.driver.poll() is not None)
        log = (self.folder / "log").read_text()
        assert self.driver.returncode == code, log
        return log

    def loads(self):
        return [line.split() for line in self.cluster.loads.read_text().splitlines()]

    def assert_complete(self, wanted=WANTED):
        assert read_rows(self.output, "source", "passage", "punctuated") == wanted
        mirrored = [
            line for name in sorted(FILES) for line in (self.output / "files" / name).read_text("utf-8").split()
        ]
        assert mirrored == [text for _, _, text in wanted]
        assert json.loads((self.output / "summary.json").read_bytes())["status"] == "complete"


@pytest.fixture
def job(cluster, tmp_path):
    job = Job(cluster, tmp_path)
    yield job
    job.driver.kill()


def test_a_killed_actor_and_a_killed_node_need_no_rerun(job, cluster):
    job.start().next_commit()
    cluster.loads.with_name("kill").touch()
    job.watch(until=lambda: "Starting the workers again" in (job.folder / "log").read_text())
    job.next_commit()
    raylet = psutil.Process(cluster.worker.all_processes["raylet"][0].process.pid)
    assert any("_Actor" in " ".join(process.cmdline()) for process in raylet.children(recursive=True))
    cluster.remove_node(cluster.worker, allow_graceful=False)
    log = job.end(0)
    cluster.worker = cluster.add_node(num_cpus=1)
    assert log.count("Starting the workers again") >= 2
    assert "Traceback" not in log
    job.assert_complete()


def test_a_killed_driver_and_a_full_disk_lose_nothing_that_was_committed(job):
    job.start().next_commit()
    job.driver.kill()
    job.end(-9)
    committed = job.parts()

    job.start().next_commit()
    # The kernel cuts the next write short, as on a full disk. Mounting a small one would need privileges.
    resource.prlimit(job.driver.pid, resource.RLIMIT_FSIZE, (3000, 3000))
    assert "Any finished work is safe" in job.end(1)

    job.start().end(0)
    job.assert_complete()
    assert committed.items() <= job.parts().items()
    assert len(job.loads()) == len({pid for _, pid, _ in job.loads()}) <= 4  # once for each actor
    job.start().end(0)
    assert not job.loads()


def test_lost_redis_stops_the_job_and_a_rerun_finishes_it(job, cluster, redis_server):
    quoted = {text: expected(text).replace("地", "地，").replace("，也", "也") for text in FILES["large.txt"][::50]}
    quoted = {text: edition.rstrip("，。") + "。" for text, edition in quoted.items()}
    open_for_adding(redis_server.url, Chunking()).add([Chapter("edition", "\n".join(quoted.values()), True, True)])
    job.start("--references", redis_server.url).next_commit()
    redis_server.kill()
    assert "Redis" in job.end(1)
    assert json.loads((job.output / "summary.json").read_bytes())["status"] == "stopped"

    redis_server.start()
    job.start("--references", redis_server.url).end(0)
    job.assert_complete([(name, n, quoted.get(FILES[name][n], text)) for name, n, text in WANTED])
    written = [path for root in (job.folder, Path.home()) for path in root.rglob("*") if path.is_file()]
    assert [path for path in written if b"open-sesame" in path.read_bytes()] == []


def test_a_path_that_a_worker_cannot_see_is_refused_before_any_work(job):
    assert "cannot see /proc/self/cwd/in" in job.start(input="/proc/self/cwd/in").end(1)
    assert not job.loads()


def test_three_experts_share_the_gpu_that_was_asked_for_and_move_when_it_is_lost(job, cluster):
    job.start("--gpus", "1")
    node = cluster.add_node(num_cpus=1, num_gpus=1)  # Ray takes our word for the GPU, and these experts never use it
    job.next_commit()
    assert {(name, gpu) for name, _, gpu in job.loads()} == {("plain", "0"), ("reference", "0"), ("weighted", "0")}
    cluster.remove_node(node, allow_graceful=False)
    cluster.add_node(num_cpus=1, num_gpus=2)
    job.end(0)
    job.assert_complete()
    assert json.loads((job.output / "summary.json").read_bytes())["run"]["actors"]["plain"] == 4
