"""The two forms of `speado punctuate`, as a user meets them."""

import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from speado.cli.app import app
from speado.errors import UsageError

TEXT = "\ufeff學而時習之不亦說乎有朋自遠方來不亦樂乎\r\n\r\nplain words\n"


def test_standard_input_is_printed_with_marks_and_without_ray():
    command = [sys.executable, "-X", "importtime", "-m", "speado", "punctuate"]
    done = subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True)
    assert done.stdout != TEXT.encode()
    assert re.sub("[，。、：；？！“”]", "", done.stdout.decode()) == TEXT
    assert not re.search(rb"\| +ray$", done.stderr, re.MULTILINE)


def test_a_job_mirrors_what_would_be_printed_and_exits_1_for_a_missing_file(tmp_path):
    (tmp_path / "a.txt").write_bytes(TEXT.encode())
    printed = CliRunner().invoke(app, ["punctuate", f"{tmp_path}/a.txt"])
    job = CliRunner().invoke(app, ["punctuate", f"{tmp_path}/a.txt", f"{tmp_path}/b.txt", "-o", f"{tmp_path}/out"])
    assert (job.exit_code, job.stdout) == (1, "")
    assert f"speado: {tmp_path}/b.txt: No such file or directory" in job.stderr.splitlines()
    assert (tmp_path / "out/files/a.txt").read_bytes() == printed.stdout_bytes
    assert json.loads((tmp_path / "out/summary.json").read_bytes())["status"] == "incomplete"


def test_a_failure_of_the_system_is_one_line(cli):
    done = cli("punctuate", "a" * 300)
    assert (done.returncode, done.stderr) == (1, f"speado: {'a' * 300}: File name too long\n")


@pytest.mark.parametrize(
    ("command", "printed", "message"),
    [
        ("speado punctuate <&-", "", "speado: standard input: Bad file descriptor"),
        ("speado punctuate a.txt >&-", "", "speado: standard output: Bad file descriptor"),
        ("speado punctuate missing.txt 2>&-", "", ""),
        ("speado punctuate a.txt | head -1", "no Han\n", ""),
        ("ulimit -f 1; speado punctuate a.txt > cut.txt", "", "speado: standard output: File too large"),
    ],
)
def test_a_stream_that_fails_is_one_line_and_never_success(command, printed, message, tmp_path):
    (tmp_path / "a.txt").write_text("no Han\n" * 20_000)
    script = f'set -o pipefail; speado() {{ PYTHONUNBUFFERED=1 "$0" -m speado "$@"; }}; {command}'
    done = subprocess.run(["bash", "-c", script, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if "no Chinese" not in line]
    assert (done.returncode, done.stdout, "".join(errors)) == (1, printed, message)


@pytest.mark.parametrize(
    "arguments", ["a b", ".", "- -o out", "-o out", "a --words", "a --upgrade --repunctuate", "a -o out --gpus 1"]
)
def test_wrong_usage_is_refused_before_anything_is_written(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert isinstance(CliRunner().invoke(app, ["punctuate", *arguments.split()]).exception, UsageError)
    assert not list(tmp_path.iterdir())
