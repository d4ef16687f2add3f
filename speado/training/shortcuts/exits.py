"""Teaching the exits from more text than the whole network has time for. Rare labels, such as titles', need it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch.nn.functional import kl_div

from speado.encoder.cpu.engine import CpuEngine
from speado.encoder.cpu.products import host_targets
from speado.encoder.engine import usable_cpus
from speado.encoder.shortcuts import Cuts
from speado.encoder.tagger import Tagger
from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import bounds_of
from speado.training.shortcuts.network import head_scores
from speado.training.shortcuts.task import windows_in

WINDOWS_AT_ONCE, PASSES, BATCH_TOKENS, RATE = 1000, 3, 768, 5e-3


def refine(tagger: Tagger, vocabulary: Vocabulary, cuts: Sequence[Cuts], examples: pa.Table) -> list[Cuts]:
    """The CPU engine gives the states, and the answers that the remaining layers would make of them."""
    engine = CpuEngine(tagger, cuts, vocabulary, host_targets()[0], usable_cpus())
    exits = {depth: own.exit for depth, own in enumerate(cuts) if own.exit}
    heads = {depth: [torch.tensor(weight, requires_grad=True) for weight in own.head] for depth, own in exits.items()}
    optimizer = torch.optim.AdamW([weight for head in heads.values() for weight in head], fused=True)
    random = torch.Generator().manual_seed(0)
    for first in range(0, len(examples), WINDOWS_AT_ONCE):
        ids, lengths = windows_in(examples.slice(first, WINDOWS_AT_ONCE), vocabulary)
        states, taught = map(torch.from_numpy, engine.states_at_exits(ids.numpy(), bounds_of(lengths)))
        batches = torch.cat([torch.randperm(len(ids), generator=random) for _ in range(PASSES)]).split(BATCH_TOKENS)
        for done, batch in zip(first + np.linspace(0, len(lengths), len(batches), False), batches, strict=True):
            optimizer.param_groups[0]["lr"] = RATE * (1 - done / len(examples))
            optimizer.zero_grad()
            for own, head in zip(states, heads.values(), strict=True):
                scores = head_scores(own[batch], head, tagger.config["norm_eps"])
                kl_div(scores, taught[batch], reduction="batchmean").backward()
            optimizer.step()
    learnt = {depth: replace(exits[depth], head=[each.detach().numpy() for each in heads[depth]]) for depth in exits}
    return [replace(own, exit=learnt.get(depth)) for depth, own in enumerate(cuts)]
