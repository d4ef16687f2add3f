"""A tagger in training: an encoder over packed paragraphs, with FGM and a CRF."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from speado.encoder.engine import Top
from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import Codes, Indices, batches
from speado.training.loop import to_device
from speado.training.packing import pack, run_packed
from speado.words.labels import well_formed

READING_BATCH = 32_768


class Network(torch.nn.Module):
    def __init__(self, encoder: Any, label_count: int, crf: bool = False, sections: int = 1) -> None:
        super().__init__()
        self.encoder, self.label_count = encoder, label_count
        self.transitions = torch.nn.Parameter(torch.zeros(1 + label_count, label_count)) if crf else None
        width = encoder.get_input_embeddings().embedding_dim
        self.habits = torch.nn.Parameter(torch.zeros(sections, width)) if sections > 1 else None
        self._push: torch.Tensor | None = None

    def forward(self, batch: dict[str, Any]) -> torch.Tensor:
        """The scores of the tokens at `batch["places"]`. A paragraph sees nothing of the others in its row."""
        embedded = self.encoder.get_input_embeddings()(batch["ids"]).detach()
        self._embedded = embedded = embedded.requires_grad_(self.training)
        if self._push is not None:
            embedded = embedded + self._push
        if self.habits is not None and "sections" in batch:
            # They add up to nothing, so that text of no section, the last row, is read with the average habit.
            habits = torch.nn.functional.pad(self.habits - self.habits.mean(0), (0, 0, 0, 1))
            sections = batch["sections"][batch["paragraphs"]] % len(habits)
            # Indexing would add up the gradient in the order that threads finish, and two runs would differ.
            embedded = embedded + torch.nn.functional.embedding(sections, habits)
        return run_packed(self.encoder, embedded, batch)

    @contextmanager
    def pushed(self, size: float) -> Iterator[None]:
        """FGM: moves each row's embeddings, by this share of their length, where the last loss rises fastest."""
        embedded, gradient = self._embedded.detach(), self._embedded.grad
        assert gradient is not None
        lengths = [torch.linalg.vector_norm(part, dim=(1, 2), keepdim=True) for part in (embedded, gradient)]
        self._push = gradient * (size * lengths[0] / lengths[1].clamp(min=1e-12))
        yield
        self._push = None


def crf_loss(scores: torch.Tensor, labels: torch.Tensor, clauses: Indices, transitions: torch.Tensor) -> torch.Tensor:
    """The negative log-likelihood, for each character, of the clauses' labels among all well-formed ones."""
    automaton, device = well_formed(scores.shape[1]), scores.device
    weights = transitions + torch.from_numpy(automaton.next_state < 0).to(device) * -1e4
    starts, lengths = (torch.from_numpy(part).to(device) for part in (clauses[:-1], np.diff(clauses)))
    steps = torch.arange(np.diff(clauses).max(), device=device)
    paths, *later = scores[(starts[:, None] + steps).clamp(max=len(scores) - 1)].unbind(1)
    paths, chances = paths + weights[0], weights[1:].exp().double()  # autocast leaves doubles alone
    for step, emitted in enumerate(later, 1):
        top = paths.detach().amax(1, keepdim=True)
        reached = ((paths - top).double().exp() @ chances).clamp(min=1e-300).log().float() + top + emitted
        paths = torch.where((step < lengths)[:, None], reached, paths)
    every_path = (paths + torch.from_numpy(automaton.final[1:]).to(device)).logsumexp(1).sum()
    states = (labels + 1).roll(1).index_fill(0, starts, 0)
    return (every_path - scores.gather(1, labels[:, None]).sum() - transitions[states, labels].sum()) / len(labels)


class NetworkEngine:
    """Lets the tagger read with a network that is still in training."""

    max_tokens = 500

    def __init__(self, network: Network, labels: tuple[str, ...], vocabulary: Vocabulary) -> None:
        self.network, self.labels, self.vocabulary = network, labels, vocabulary

    def top(self, codes: Codes, bounds: Indices, k: int, hints: None = None) -> Top:
        ids, device, parts = self.vocabulary.encode(codes), next(self.network.parameters()).device, []
        for part in batches(bounds, READING_BATCH):
            edges = bounds[part.start : part.stop + 1]
            rows, places = pack(ids[edges[0] : edges[-1]], edges - edges[0], self.vocabulary)
            scores = self.network(to_device(rows | {"places": torch.from_numpy(places)}, device))
            parts.append(scores.softmax(1).topk(k))
        probabilities, labels = (torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True))
        return labels.astype(np.int16), probabilities
