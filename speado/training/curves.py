"""The record of a run: lines for the log, and a plot."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from speado.training.state import History
from speado.training.task import Config


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def describe(entry: dict[str, float], steps: int) -> str:
    figures = (f"{name} {value:{',.0f' if value >= 1000 else '.4g'}}" for name, value in list(entry.items())[1:])
    return "  ".join([f"step {entry['step']}/{steps}", *figures])


def write_curves(history: History, config: Config, folder: Path) -> None:
    from matplotlib.figure import Figure

    (folder / "training.json").write_text(json.dumps({"config": asdict(config), "history": history}))
    names = [name for name in dict.fromkeys(name for entry in history for name in entry) if name != "step"]
    figure = Figure((6, 1.6 * len(names) + 0.4), layout="constrained")
    for name, (axes,) in zip(names, figure.subplots(len(names), sharex=True, squeeze=False), strict=True):
        axes.plot(*zip(*((entry["step"], entry[name]) for entry in history if name in entry), strict=True), ".-")
        axes.set_title(name, loc="left", fontsize="medium")
    figure.supxlabel("step", fontsize="medium")
    figure.savefig(folder / "curves.png", dpi=80)
