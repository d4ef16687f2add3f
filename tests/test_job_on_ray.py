"""The command with the real model: on a Ray of its own, and with its files in an object store."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from job_rig import LETHAL, expected, lines, read_rows

import speado
from speado.model import DEFAULT_MODEL

pytestmark = pytest.mark.slow


def test_a_private_ray_on_one_cpu_runs_every_expert_and_keeps_to_itself(tmp_path):
    home, deep = tmp_path / "home", tmp_path / ("deep" * 30)
    for folder in (home, deep):
        folder.mkdir()
    texts = lines(30)
    (deep / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    experts = "plain,reference,weighted"
    command = [sys.executable, "-m", "speado", "punctuate", "in.jsonl", "-o", "out", "--address", "local"]
    one_cpu = {min(os.sched_getaffinity(0))}
    job = psutil.Popen(
        [*command, "--experts", experts, "--words"],
        cwd=deep,
        env=os.environ | {"HOME": str(home), "TMPDIR": str(deep)},
        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu),
        stdout=subprocess.PIPE,
    )
    family, addresses, deadline = set(), set(), time.monotonic() + 600
    while job.poll() is None:
        if time.monotonic() > deadline:
            job.kill()
        family |= set(job.children(recursive=True))
        pids = {job.pid, *(process.pid for process in family)}
        addresses |= {
            end.ip for it in psutil.net_connections() if it.pid in pids for end in (it.laddr, it.raddr) if end
        }
        time.sleep(1)

    assert (job.returncode, job.stdout.read()) == (0, b"")
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not list(home.glob(".ray"))
    assert [it for it in psutil.wait_procs(family, timeout=20)[1] if it.status() != psutil.STATUS_ZOMBIE] == []
    rows = read_rows(deep / "out", "punctuated", "words")
    assert [punctuated for punctuated, _ in rows] == speado.Punctuator(experts=experts).punctuate(texts)
    assert all(words for _, words in rows)
    actors = json.loads((deep / "out/summary.json").read_bytes())["run"]["actors"]
    assert actors == dict.fromkeys([*experts.split(","), "reduce", "words"], 1)


def test_a_passage_that_kills_a_small_job_is_found_by_the_next_run(tmp_path):
    texts = lines(8)
    texts[5] += LETHAL
    (tmp_path / "in.txt").write_text("\n\n".join(texts), "utf-8")
    command = [sys.executable, Path(__file__).with_name("job_rig.py"), tmp_path / "in.txt", tmp_path / "out"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    first, second = (subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2))
    assert (first.returncode, second.returncode) == (-9, 1), second.stderr
    assert "in.txt: passage 5 is kept unpunctuated: it kills the process" in second.stderr
    assert read_rows(tmp_path / "out", "punctuated") == [(it if LETHAL in it else expected(it),) for it in texts]


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    from moto.server import ThreadedMotoServer
    from pyarrow import fs

    from speado.pipeline import locations

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "REGION": "us-east-1"}
    for name, value in (variables | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    locations._store.cache_clear()
    store = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    name = tmp_path.name.replace("_", "-").lower()
    store.create_dir(name)
    yield store, name
    server.stop()


def test_inputs_output_and_model_may_be_in_s3(bucket, cli, tmp_path):
    from pyarrow import fs

    store, name = bucket
    fs.copy_files(str(DEFAULT_MODEL), f"{name}/model", destination_filesystem=store)

    def run(*options, **files):
        for file, text in files.items():
            with store.open_output_stream(f"{name}/in/{file}.txt") as stream:
                stream.write(text.encode())
        done = cli("punctuate", f"s3://{name}/in", "-o", f"s3://{name}/out", "--model", f"s3://{name}/model", *options)
        assert done.returncode == 0, done.stderr
        return read_rows(f"{name}/out", "source", "punctuated", filesystem=store)

    first, second = "學而時習之不亦說乎", "有朋自遠方來不亦樂乎"
    assert run("--address", "local", a=first, b=first) == [(f"{it}.txt", speado.punctuate(first)) for it in "ab"]
    assert run(b=second) == [("a.txt", speado.punctuate(first)), ("b.txt", speado.punctuate(second))]
    assert store.open_input_stream(f"{name}/out/files/b.txt").read().decode() == speado.punctuate(second)
    assert len(list(Path(tmp_path, "cache/speado").iterdir())) == 1


def test_a_lease_in_s3_keeps_a_second_job_out_until_its_holder_is_dead(bucket, monkeypatch):
    from speado.errors import SpeadoError
    from speado.pipeline.output import locking
    from speado.pipeline.output.folder import OutputFolder

    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.3)
    first, second = (OutputFolder(f"s3://{bucket[1]}/out") for _ in range(2))
    with first.locked(), pytest.raises(SpeadoError, match="another job"), second.locked():
        pass
    lease = first.state / "lock"
    lease.write(b"left by a killed job", lease)
    with second.locked():
        second.write(".speado/proof", b"")
        monkeypatch.setattr(locking, "RENEWAL_SECONDS", 60)
        time.sleep(1)  # for the renewal that may be under way
        lease.write(b"taken over", lease)
        with pytest.raises(SpeadoError, match="another job"):
            second.write(".speado/proof", b"")
