"""The CPU engine's forward pass, cuts and all, in floats and with gradients."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear, scaled_dot_product_attention

from speado.encoder.shortcuts import EXIT_WIDTH, KEY_BLOCK, Cuts, Exit, Weights, leaving
from speado.encoder.tagger import HEAD, MAX_TOKENS, Tagger
from speado.text.arrays import Indices, bounds_of, owners

REPAIR_RANK = 6
# From the last layer back. An earlier exit must be surer, since more is lost with the tokens that take it.
EXIT_THRESHOLDS = 0.97, 0.99, 0.9993

_BLOCKS = torch.arange(MAX_TOKENS) // KEY_BLOCK
BLOCKS_APART = (_BLOCKS[:, None] - _BLOCKS).abs()


def _tensors(weights: Weights) -> list[Tensor]:
    return [torch.from_numpy(weight) for weight in weights]


def _arrays(tensors: Sequence[Tensor]) -> Weights:
    return [tensor.detach().numpy() for tensor in tensors]


def head_scores(states: Tensor, head: Iterable[Tensor], epsilon: float) -> Tensor:
    """The log-probabilities of the labels."""
    final_norm, dense, norm, classifier, bias = head
    hidden = gelu(linear(layer_norm(states, final_norm.shape, final_norm, eps=epsilon), dense))
    return linear(layer_norm(hidden, norm.shape, norm, eps=epsilon), classifier, bias).log_softmax(-1)


class Repaired(nn.Module):
    """A fixed matrix with a correction of low rank, which starts at nothing."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight, self.scale = weight, 4 * weight.std()
        self.up = nn.Parameter(torch.zeros(REPAIR_RANK, len(weight)))
        self.down = nn.Parameter(torch.randn(REPAIR_RANK, weight.shape[1]) / weight.shape[1] ** 0.5)

    def factors(self) -> tuple[Tensor, Tensor]:
        return self.up * self.scale, self.down

    def forward(self, inputs: Tensor) -> Tensor:
        up, down = self.factors()
        return torch.addmm(linear(inputs, self.weight), linear(inputs, down), up)


class Layer(nn.Module):
    def __init__(self, weights: Weights, cuts: Cuts) -> None:
        super().__init__()
        self.cuts, self.reaches = cuts, torch.from_numpy(cuts.reaches)
        self.attention_norm, self.attention_in, attention_out, self.mlp_norm, self.mlp_in, mlp_out = _tensors(
            cuts.apply(weights)
        )
        self.attention_out, self.mlp_out = Repaired(attention_out), Repaired(mlp_out)
        self.drift = nn.Parameter(torch.zeros(len(mlp_out)))


class Network(nn.Module):
    def __init__(self, tagger: Tagger, cuts: Sequence[Cuts], with_exits: bool) -> None:
        super().__init__()
        self.epsilon: float = tagger.config["norm_eps"]
        self.embeddings, self.rotations = _tensors([tagger.embeddings(), tagger.rotations()])
        self.layers = [Layer(*own) for own in zip(tagger.layers(), cuts, strict=True)]
        self.head = _tensors(tagger.head())
        self.thresholds = dict(zip(range(tagger.depth - 1, 0, -1), EXIT_THRESHOLDS, strict=False)) if with_exits else {}
        self.exits = {depth: _new_exit(tagger.width, len(tagger.labels)) for depth in self.thresholds}
        self.repairs, self.exit_heads = nn.ModuleList(self.layers), nn.ModuleList(self.exits.values())

    def forward(
        self, ids: Tensor, lengths: Indices, trace: list[tuple[Tensor, Tensor, Tensor]] | None = None
    ) -> list[tuple[Indices, Tensor]]:
        """For each exit and then for the head: the tokens that reach it, and their log-probabilities.

        `trace` gets each layer's queries, keys and values, what attention made of them, and its neurons' values.
        """
        bounds, active, answers = bounds_of(lengths), np.arange(len(ids)), []
        positions = active - bounds[owners(bounds)]
        states = self._normalise(self.embeddings[ids], self.layers[0].attention_norm)
        for depth, layer in enumerate(self.layers):
            if depth in self.exits:
                scores = head_scores(states[active].detach(), self.exits[depth], self.epsilon)
                answers.append((active, scores))
                is_sure = scores.detach().max(1).values.exp().numpy() > self.thresholds[depth]
                active = active[~leaving(is_sure, active, positions[active], depth == len(self.layers) - 1)]
            heads = linear(self._normalise(states, layer.attention_norm) if depth else states, layer.attention_in)
            attended = self.attend(heads, lengths, layer.reaches)
            own = states[active] + layer.attention_out(attended[active])
            activation, gate = linear(self._normalise(own, layer.mlp_norm), layer.mlp_in).chunk(2, 1)
            neurons = gelu(activation) * gate
            states = (states + layer.drift).index_copy(0, torch.from_numpy(active), own + layer.mlp_out(neurons))
            if trace is not None:
                trace.append((heads, attended, neurons))
        return [*answers, (active, head_scores(states[active], self.head, self.epsilon))]

    def attend(self, heads: Tensor, lengths: Indices, reaches: Tensor) -> Tensor:
        results = []
        for window in heads.split(lengths.tolist()):
            count = len(window)
            parts = window.view(count, 3, 1, -1, HEAD).permute(1, 2, 3, 0, 4)
            (x, y), (cos, sin) = parts[:2].chunk(2, -1), self.rotations[:count].chunk(2, -1)
            queries, keys = torch.cat([x * cos - y * sin, y * cos + x * sin], -1)
            is_seen = BLOCKS_APART[:count, :count] <= reaches[None, :, None, None]
            results.append(scaled_dot_product_attention(queries, keys, parts[2], is_seen)[0].transpose(0, 1).flatten(1))
        return torch.cat(results)

    def cuts(self) -> list[Cuts]:
        """With what has been learnt."""
        found = []
        for depth, layer in enumerate(self.layers):
            exit = None
            if depth in self.exits:
                exit = Exit(_arrays(list(self.exits[depth])), self.thresholds[depth], layer.drift.detach().numpy())
            repairs = _arrays([*layer.attention_out.factors(), *layer.mlp_out.factors()])
            found.append(replace(layer.cuts, repairs=repairs, exit=exit))
        return found

    def _normalise(self, states: Tensor, gains: Tensor) -> Tensor:
        return layer_norm(states, gains.shape, gains, eps=self.epsilon)


def _new_exit(width: int, labels: int) -> nn.ParameterList:
    dense, classifier = nn.Linear(width, EXIT_WIDTH), nn.Linear(EXIT_WIDTH, labels)
    return nn.ParameterList([torch.ones(width), dense.weight, torch.ones(EXIT_WIDTH), *classifier.parameters()])
