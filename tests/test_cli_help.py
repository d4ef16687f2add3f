"""What the command says to someone who is new to it."""

import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from speado.cli.app import app
from speado.errors import SpeadoError


def printed(*arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("command", ["punctuate", "review", "index", "train experts", "train words"])
def test_help_has_no_python_notation(command):
    text = printed(*command.split(), "--help")
    assert "Options:" in text
    assert not re.search(r"<(str|list)|x[<>]=|\[\]", text)


def test_help_keeps_arguments_and_defaults():
    text = printed("index", "--help")
    assert "Arguments: INPUT Punctuated files" in text
    assert "[default: 256]" in text


def test_version():
    assert printed("--version") == f"speado {version('speado')}"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("punctuate a.txt -o b.txt", "`> b.txt`"),
        ("punctuate 公弗許", "`echo 公弗許 |`"),
        ("tag .", "--words"),
        ("apply . a.edits.json", "edits first"),
    ],
)
def test_a_likely_slip_gets_advice_and_writes_nothing(arguments, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, arguments.split()).exception
    assert isinstance(error, SpeadoError)
    assert advice in str(error)
    assert not list(tmp_path.iterdir())
