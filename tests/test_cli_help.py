"""What the command says of itself."""

import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from speado.cli.app import app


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
