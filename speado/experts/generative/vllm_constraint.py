"""The copy constraint as it travels to vLLM's workers, and what it does to their logits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from speado.experts.generative.base import Base, open_base
from speado.experts.generative.constraint import Copier
from speado.text.arrays import Indices


def extra_arguments(base: Base, end: str, symbols: Indices, state: Indices) -> dict[str, Any]:
    """For `SamplingParams.extra_args`, in plain types."""
    return {"speado": {"base": base.name, "end": end, "symbols": symbols.tolist(), "gap": int(state[1])}}


def copier_for(settings: Any) -> Copier | None:
    """None for a request that is not ours, such as those with which vLLM warms up."""
    if (sent := (settings.extra_args or {}).get("speado")) is None:
        return None
    trie = open_base(sent["base"]).tokens(sent["end"]).trie
    return Copier(trie, np.array(sent["symbols"]), np.array([0, sent["gap"], 0]))


def constrain(logits: torch.Tensor, rows: Sequence[int], copiers: Sequence[Copier]) -> torch.Tensor:
    """Leaves to each of these rows the tokens that its copier allows."""
    allowed = [copier.allowed for copier in copiers]
    places = np.stack([np.repeat(rows, [len(tokens) for tokens in allowed]), np.concatenate(allowed)])
    row, token = torch.as_tensor(places, device=logits.device)
    kept = logits[row, token]
    logits[list(rows)] = -torch.inf
    logits[row, token] = kept
    return logits
