"""Everything that changes in a run, and its checkpoint: one safetensors file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from speado.storage import atomic, check_format
from speado.training.task import Config

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"

History = list[dict[str, float]]


class State:
    def __init__(self, groups: list[tuple[list[torch.nn.Parameter], float]], config: Config) -> None:
        self.step = 0
        self.history: History = []
        # Gains and biases get no weight decay.
        options = [
            {"params": [p for p in group if (p.ndim > 1) == decays], "multiple": multiple, "weight_decay": decay}
            for group, multiple in groups
            for decays, decay in ((True, config.weight_decay), (False, 0.0))
        ]
        self.optimizer = torch.optim.AdamW(options, betas=(0.9, 0.98), fused=True)
        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.averages = [parameter.detach().clone() for parameter in self.parameters] if config.averaging else []

    @torch.no_grad()
    def update_averages(self, decay: float) -> None:
        if self.averages:
            torch._foreach_lerp_(self.averages, self.parameters, max(1 - decay, 1 / self.step))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within it the model has the averaged weights, if they are kept."""
        self._swap()
        yield
        self._swap()

    def _swap(self) -> None:
        for parameter, average in zip(self.parameters, self.averages, strict=False):
            parameter.data, average.data = average.data, parameter.data

    def _weights(self) -> dict[str, torch.Tensor]:
        return {f"weights.{number}": tensor for number, tensor in enumerate(self.parameters + self.averages)}

    def write(self, folder: Path) -> None:
        tensors = self._weights()
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{name}.{number}": tensor for name, tensor in moments.items()}
        progress = json.dumps({"format": FORMAT, "step": self.step, "history": self.history})
        with atomic(folder / CHECKPOINT) as draft:
            save_file({name: t.detach().contiguous() for name, t in tensors.items()}, draft, {"progress": progress})

    @torch.no_grad()
    def read(self, folder: Path) -> None:
        weights, optimizer = self._weights(), self.optimizer.state_dict()
        with safe_open(folder / CHECKPOINT, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
            check_format(f"The checkpoint in {folder}", progress["format"], FORMAT)
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                name, number = key.split(".")
                if key in weights:
                    weights[key].copy_(file.get_tensor(key))
                else:
                    optimizer["state"].setdefault(int(number), {})[name] = file.get_tensor(key).clone()
        self.optimizer.load_state_dict(optimizer)
        self.step, self.history = progress["step"], progress["history"]
