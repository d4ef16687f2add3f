"""Jobs that run in this process, in the working directory, with the experts of `job_rig`."""

import json
from pathlib import Path

import pytest
from job_rig import expected, read_rows, rule_stages

from speado.formats.document import ReadOptions
from speado.pipeline.job import commits, planning
from speado.pipeline.job import run as job
from speado.pipeline.settings import Settings

BY_LINE = ReadOptions(lines="passages")


@pytest.fixture(autouse=True)
def in_small_steps(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(job, "SMALL_JOB_BYTES", 10**9)
    monkeypatch.setattr(planning, "BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(commits, "COMMIT_SECONDS", 0)


def write(name, texts):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{text}\n" for text in texts), "utf-8")
    return texts


def write_jsonl(name, *records):
    write(name, [json.dumps(record) for record in records])


def run(*inputs, output="out", reading=BY_LINE, **settings):
    return job.run_job(inputs or ["in"], output, Settings(**settings), reading, stages_for=rule_stages)


def assert_holds(files, output="out"):
    wanted = [(name, number, expected(text)) for name in sorted(files) for number, text in enumerate(files[name])]
    assert read_rows(output, "source", "passage", "punctuated") == wanted
    for name, texts in files.items():
        assert Path(output, "files", name).read_text("utf-8") == "".join(f"{expected(text)}\n" for text in texts)


def committed():
    return {
        path: path.stat().st_mtime_ns for folder in ("parquet", "files") for path in Path("out", folder).rglob("*.*")
    }


def summary():
    return json.loads(Path("out/summary.json").read_bytes())
