import contextlib
import ipaddress
import json
import os
import re
import signal
import subprocess
import sys
from itertools import islice

import psutil
import pyarrow as pa
import pytest
import torch
from editions import bare
from test_job_on_ray import bucket  # noqa: F401
from training_rig import book, sentences, tiny_native

import speado
from speado.pipeline.locations import Location
from speado.training.task import Config

pytestmark = pytest.mark.slow


def test_training_killed_in_mid_run_resumes_and_ends_as_an_unbroken_run(tmp_path, cli):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(book()[0].text, "utf-8")
    torch.manual_seed(0)  # for the base's weights
    model, steps = tmp_path / "model", 100
    settings = ["train", "experts", "--base", tiny_native(tmp_path / "base"), "--data", *sorted(tmp_path.glob("*.txt"))]
    settings += ["--experts", "plain", "--steps", steps, "--learning-rate", 0.02, "--workers", 2]
    arguments = [*settings, "-o", model]

    command = [sys.executable, "-m", "speado", *map(str, arguments), "--checkpoint-seconds", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as driver:
        has_begun = any(line.startswith("step 4/") for line in driver.stderr)
        processes = [driver, *driver.children(recursive=True)]
        addresses = []
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                addresses += [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    assert has_begun
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    assert not model.exists()

    again = cli(*arguments)
    assert again.returncode == 0, again.stderr
    assert 2 <= int(re.search(r"Resuming from the checkpoint at step (\d+)", again.stderr)[1]) < steps
    history = json.loads((model / "plain/training.json").read_text())["history"]
    logged = [entry["step"] for entry in history if "loss" in entry]
    assert logged == sorted({1, *logged, steps})
    assert cli(*settings, "-o", tmp_path / "unbroken").returncode == 0
    for name in ("plain/adapter_model.safetensors", "plain/adapter_config.json"):
        assert (model / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    unseen = sentences(40, seed=1)
    assert speado.Punctuator(model)(map(bare, unseen)) == unseen
    assert not list(tmp_path.glob("*checkpoints"))
    assert cli(*arguments).returncode == 2


def test_ctrl_c_is_reported_as_an_interruption(tmp_path):
    (tmp_path / "a.txt").write_text(book()[0].text, "utf-8")
    command = [sys.executable, "-m", "speado", "train", "experts", "--base", tiny_native(tmp_path / "base")]
    command += ["--data", tmp_path / "a.txt", "-o", tmp_path / "model", "--steps", "5000", "--checkpoint-seconds", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as driver:
        assert any(line.startswith("step ") and "tokens/s" in line for line in driver.stderr)
        driver.send_signal(signal.SIGINT)
        assert "Interrupted. Run the same command" in driver.stderr.read()
    assert driver.returncode == 130


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs a way to allow one CPU")
def test_a_backbone_trains_on_one_cpu_into_s3(tmp_path, cli, bucket):  # noqa: F811
    (tmp_path / "a.txt").write_text(book(3)[0].text, "utf-8")
    arguments = ["train", "backbone", "--from-scratch", "--layers", 1, "--width", 64, "--steps", 3]
    arguments += ["--data", tmp_path / "a.txt", "-o", f"s3://{bucket[1]}/base"]
    one = {min(os.sched_getaffinity(0))}
    done = cli(*arguments, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert done.returncode == 0, done.stderr
    assert "step 3/3" in done.stderr
    stored = Location.of(f"s3://{bucket[1]}").walk()
    assert "base/model.safetensors" in stored
    assert all(name.startswith("base/") for name in stored)
    assert cli(*arguments).returncode == 2


def test_each_pass_gives_the_workers_every_example_and_a_resume_skips_what_was_seen(ray_cluster, monkeypatch):
    from speado.training import ray_examples

    for name, rows in (("LEAST_ROWS", 1), ("BLOCK_ROWS", 5)):
        monkeypatch.setattr(ray_examples, name, rows)
    shares = ray_examples.Shares.of(30, Config(steps=9, batch_size=2, accumulation=2), workers=2)
    datasets = shares.deal(pa.table({"number": range(30)}))
    [iterators, _] = ray_examples.AS_DEALT.configure(datasets, 2, None, None)
    monkeypatch.setattr("ray.train.get_dataset_shard", iterators.get)

    def drawn(rank, first_step, last_step):
        batches = islice(shares.rows(rank, first_step), 2 * (last_step - first_step))
        return [number for batch in batches for number in batch["number"].to_pylist()]

    ours, theirs = drawn(0, 0, 9), drawn(1, 0, 9)
    assert set(ours[:16] + theirs[:16]) == set(ours[16:32] + theirs[16:32]) == set(range(30))
    assert ours[:16] != ours[16:32]
    assert drawn(0, 5, 9) == ours[20:]
