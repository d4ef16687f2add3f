import json
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file, save_file

from speado.errors import SpeadoError, UsageError
from speado.training.local import shuffled, train_here, work_folder
from speado.training.task import Config, Task

POINTS = pa.table({"x": np.linspace(-1, 1, 7, dtype=np.float32)})
CONFIG = Config(steps=60, batch_size=4, learning_rate=0.2, weight_decay=0, checkpoint_seconds=0)


@dataclass
class Line(Task):
    """Fits y = 3x + 1 through noise."""

    noise: float = 0.05
    passes_left: int = field(default=10**9, repr=False)

    def build(self):
        return torch.nn.Linear(1, 1)

    def collate(self, rows, random):
        x = torch.tensor(rows["x"].to_numpy())[:, None]
        return {"x": x, "y": 3 * x + 1 + self.noise * random.normal(), "tokens": len(x)}

    def loss(self, model, batch):
        self.passes_left -= 1
        if self.passes_left < 0:
            raise KeyboardInterrupt
        return (model(batch["x"]) + self.noise * torch.randn(1) - batch["y"]).square().mean()

    def validate(self, model, device):
        return {"error": abs(model.weight.item() - 3)}

    def save(self, model, folder):
        save_file(model.state_dict(), folder / "line.safetensors")


def fitted(folder):
    weights = load_file(folder / "line.safetensors")
    return weights["weight"].item(), weights["bias"].item()


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("speado.training.loop.write_curves", lambda *arguments: None)


def test_a_run_learns_and_leaves_its_curves(tmp_path, capsys):
    train_here(Line(), CONFIG, POINTS, tmp_path / "line")
    assert fitted(tmp_path / "line") == pytest.approx((3, 1), abs=0.1)
    assert (tmp_path / "line/curves.png").read_bytes().startswith(b"\x89PNG")
    history = json.loads((tmp_path / "line/training.json").read_text())["history"]
    assert [entry["step"] for entry in history if "validation error" in entry] == [0, 12, 24, 36, 48, 60]
    assert "tokens/s" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["line"]


@pytest.mark.parametrize("averaging", [0, 0.9])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, no_plot, averaging):
    config = replace(CONFIG, steps=20, averaging=averaging, accumulation=2)
    train_here(Line(), config, POINTS, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train_here(Line(passes_left=25), config, POINTS, tmp_path / "broken")
    assert not (tmp_path / "broken").exists()
    train_here(Line(passes_left=16), config, POINTS, tmp_path / "broken")
    assert fitted(tmp_path / "broken") == fitted(tmp_path / "unbroken")
    assert not work_folder(tmp_path / "broken").exists()


@pytest.mark.parametrize(("task", "examples"), [(Line(noise=0), POINTS), (Line(), POINTS.slice(1))])
def test_a_checkpoint_of_another_run_is_not_used(tmp_path, no_plot, capsys, task, examples):
    with pytest.raises(KeyboardInterrupt):
        train_here(Line(passes_left=2), replace(CONFIG, steps=4), POINTS, tmp_path / "line")
    train_here(task, replace(CONFIG, steps=4), examples, tmp_path / "line")
    assert "Resuming" not in capsys.readouterr().err


def test_the_second_pass_adds_its_gradient(tmp_path, no_plot):
    class Shifted(Line):
        @contextmanager
        def second_pass(self, model):
            model.bias.data += 1
            yield
            model.bias.data -= 1

    train_here(Shifted(), replace(CONFIG, checkpoint_seconds=60), POINTS, tmp_path / "line")
    assert fitted(tmp_path / "line") == pytest.approx((3, 0.5), abs=0.1)


def test_each_epoch_has_every_example_once():
    batches = shuffled(POINTS, CONFIG, 0)
    drawn = pa.concat_tables(next(batches) for _ in range(7))["x"].to_numpy().reshape(4, 7)
    assert (np.sort(drawn) == POINTS["x"].to_numpy()).all()
    assert (drawn[0] != drawn[1]).any()


def test_the_rate_warms_up_and_decays():
    rates = [Config(steps=100, warm_up=0.1, learning_rate=1).rate_at(step) for step in (1, 10, 100)]
    assert rates == pytest.approx([0.1, 1, 1 / 91])


@pytest.mark.parametrize("rate", [0, -1, float("inf"), float("nan")])
def test_a_number_out_of_range_is_refused_under_its_option(rate):
    with pytest.raises(UsageError, match=f"--learning-rate is {rate}: give a number above 0"):
        Config(steps=1, learning_rate=rate)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(UsageError, match="overwrites nothing"):
        train_here(Line(), CONFIG, POINTS, tmp_path)


def test_a_diverged_run_saves_no_model(tmp_path):
    with pytest.raises(SpeadoError, match="diverged at step 1"):
        train_here(Line(noise=float("nan")), CONFIG, POINTS, tmp_path / "line")
    assert not (tmp_path / "line").exists()
