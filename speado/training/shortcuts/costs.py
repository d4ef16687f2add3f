"""Choosing the neurons and the distant keys to do without.

A change to a token's state costs about half the square of its product with a gradient of the model's own, drawn at
random (the Fisher information). That is the divergence from the whole model, in nats. A cut is made where it costs
less than a price for each microsecond that it saves.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from speado.encoder.shortcuts import NEURON_GROUP, WHOLE_WINDOW, Cuts, no_cuts
from speado.encoder.tagger import HEAD, Tagger
from speado.text.arrays import Indices
from speado.training.shortcuts.network import BLOCKS_APART, Network

REACHES = 1, 2, 3, WHOLE_WINDOW
# Microseconds for each token on an AVX2 core, at width 384. Only their ratio to the price matters.
KEY_TIME, NEURON_TIME = 0.0019, 0.0087
# The errors of neurons dropped together point the same way, and add up to more than their parts.
NEURON_COHERENCE = 2.2
# The share of the tokens that are still there in the last layers, from the last back.
STILL_THERE = 0.27, 0.55, 0.9


class Costs(NamedTuple):
    """Each is for one token."""

    neurons: Tensor  # [layer, neuron]
    reaches: Tensor  # [layer, head, reach]
    keys: Tensor  # [reach]: how many a query sees


def measure(tagger: Tagger, batches: Iterable[tuple[Tensor, Indices]]) -> Costs:
    """On batches of token ids, each with the lengths of its windows."""
    network, heads, tokens = Network(tagger, no_cuts(tagger), with_exits=False), tagger.width // HEAD, 0
    shapes = (tagger.depth, tagger.inner), (tagger.depth, heads, len(REACHES)), (len(REACHES),)
    costs, random = Costs(*map(torch.zeros, shapes)), torch.Generator().manual_seed(0)
    network.embeddings.requires_grad_()
    for ids, lengths in batches:
        trace: list[tuple[Tensor, Tensor, Tensor]] = []
        ((_, scores),) = network(ids, lengths, trace)
        # This has the covariance of a drawn label's gradient, and much less noise.
        draw = (scores.detach() / 2).exp() * torch.randn(scores.shape, generator=random).sign()
        gradients = iter(torch.autograd.grad(scores, [value for _, *values in trace for value in values], draw))
        with torch.no_grad():
            for depth, (projected, attended, neurons) in enumerate(trace):
                of_attended, of_neurons = next(gradients), next(gradients)
                costs.neurons[depth] += (neurons * of_neurons).square().sum(0) / 2
                for number, reach in enumerate(REACHES[:-1]):
                    change = network.attend(projected, lengths, torch.tensor([reach])) - attended
                    effects = (change * of_attended).view(-1, heads, HEAD).sum(2)
                    costs.reaches[depth, :, number] += effects.square().sum(0) / 2
        for length in lengths.tolist():
            costs.keys.add_((BLOCKS_APART[:length, :length, None] <= torch.tensor(REACHES)).sum((0, 1)))
        tokens += len(ids)
    return Costs(*(total / tokens for total in costs))


def choose(costs: Costs, price: float) -> list[Cuts]:
    chosen = []
    for depth, (neurons, reaches) in enumerate(zip(costs.neurons.numpy(), costs.reaches.numpy(), strict=True)):
        above = len(costs.neurons) - 1 - depth
        worth = price * (STILL_THERE[above] if above < len(STILL_THERE) else 1.0)
        order, groups = neurons.argsort(kind="stable"), (len(neurons) - 1) // NEURON_GROUP
        group_costs = neurons[order[: groups * NEURON_GROUP]].reshape(groups, NEURON_GROUP).mean(1) * NEURON_COHERENCE
        is_kept = np.ones(len(neurons), bool)
        is_kept[order[: (group_costs < worth * NEURON_TIME).sum() * NEURON_GROUP]] = False
        # Of equals, the longest reach: text in short lines says nothing about distant keys.
        best = (reaches + worth * KEY_TIME * costs.keys.numpy())[:, ::-1].argmin(1)
        chosen.append(Cuts(is_kept, np.array(REACHES[::-1], np.int32)[best], []))
    return chosen
