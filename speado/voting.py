"""Which stretches go to the vote, and the vote itself, sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.text.arrays import Flags, Floats, Indices, Labels, Spans, any_in, owners
from speado.text.characters import Characters
from speado.text.decoding import decode
from speado.text.marks import PAIR_BITS, STOP, ends_sentence
from speado.text.proposal import Proposal
from speado.text.room import Room

# The first expert is unsure of a gap when its two best labels are this close. Asking about more gained nothing.
CLOSE_CALL = 0.01
# So many characters with no stop count as a stretch that it left unchanged.
UNCHANGED_LENGTH = 24
# The other experts have not seen the reference, so where there is one they must not outvote the expert that has.
REFERENCE_WEIGHT = 16.0


def doubtful(first: Proposal, text: Characters) -> Flags:
    """The characters on which other experts may do better than the first."""
    is_stopped = text.labels & STOP > 0
    is_stopped[first.where[first.labels[:, 0] & STOP > 0]] = True
    unstopped = Spans.where(~is_stopped, text.bounds)
    is_long = unstopped.lengths >= UNCHANGED_LENGTH
    flags = Spans(unstopped.start[is_long], unstopped.end[is_long]).flags(len(text))
    lead = first.probabilities[:, 0] - first.probabilities[:, 1:2].sum(1)
    flags[first.where[lead < CLOSE_CALL]] = True
    return flags


@dataclass(frozen=True)
class Verdict:
    labels: Labels
    pooled: Proposal  # the experts' probabilities, averaged
    readings: Labels  # [expert, character]
    was_asked: Flags  # [expert, character]
    sentences: Indices  # bounds

    def votes(self, characters: Indices, masks: Labels, bits: Labels) -> Indices:
        """How many of the experts that were asked have these marks."""
        return (self.was_asked[:, characters] & (self.readings[:, characters] & masks == bits)).sum(0)

    def disputed(self) -> Spans:
        """The sentences that some expert reads otherwise."""
        differs = ((self.readings ^ self.labels) & (STOP | PAIR_BITS) > 0).any(0)
        is_disputed = any_in(differs, self.sentences)
        return Spans(self.sentences[:-1][is_disputed], self.sentences[1:][is_disputed])


def vote(proposals: Sequence[Proposal], informed: Sequence[Flags | None], text: Characters, room: Room) -> Verdict:
    """The first proposal covers all of `text`. `informed` says where each expert had a reference.

    A sentence ends only where every expert ends one. The stops with the most votes win it, and of equals the
    likeliest under the pooled probabilities. Pairs span sentences, so they are chosen from the pooled
    probabilities, balanced over the paragraph.
    """
    first = proposals[0]
    if not any(len(proposal.asked.start) for proposal in proposals[1:]):
        labels = decode(first, room)
        return Verdict(labels, first, labels[None], np.ones((1, len(text)), bool), text.bounds)

    was_asked = np.array([proposal.asked.flags(len(text)) for proposal in proposals])
    weights = was_asked.astype(np.float32)
    for expert_weights, flags in zip(weights, informed, strict=True):
        if flags is not None:
            expert_weights[flags] *= REFERENCE_WEIGHT
    # Where an expert was not asked the first stands in, so that its pairs have both ends.
    readings = np.array(
        [
            decode(first if proposal is first else _pool([first, proposal], np.array([~asked, asked])), room)
            for proposal, asked in zip(proposals, was_asked, strict=True)
        ]
    )
    pooled = _pool(proposals, weights)
    sentences = np.union1d(np.flatnonzero(ends_sentence(readings | text.labels).all(0)) + 1, text.bounds)
    winners = _winners(readings & STOP, weights, pooled, sentences)
    winning = readings[winners[owners(sentences)], np.arange(len(text))] & STOP
    return Verdict(decode(pooled, room, winning), pooled, readings, was_asked, sentences)


def _pool(proposals: Sequence[Proposal], weights: Floats | Flags) -> Proposal:
    is_listed = np.zeros(weights.shape[1], bool)
    for proposal in proposals:
        is_listed[proposal.where] = True
    where = np.flatnonzero(is_listed)
    shares = (weights[:, where] / weights[:, where].sum(0)).astype(np.float32)
    labels, chances = zip(*(proposal.candidates_at(where) for proposal in proposals), strict=True)
    weighted = [chance * share[:, None] for chance, share in zip(chances, shares, strict=True)]
    return Proposal(proposals[0].asked, where, np.hstack(labels), np.hstack(weighted))


def _winners(readings: Labels, weights: Floats, pooled: Proposal, sentences: Indices) -> Indices:
    """For each sentence, the expert whose reading wins. Only the characters in dispute are looked at."""
    disputed = np.flatnonzero((readings != readings[0]).any(0))
    sentence = np.searchsorted(sentences, disputed, "right") - 1
    readings, weights = readings[:, disputed], weights[:, disputed]

    def per_sentence(values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(sentence, row, len(sentences) - 1) for row in values])

    voices = per_sentence(weights) / np.maximum(per_sentence(np.ones((1, len(disputed)))), 1)
    votes = np.array([(voices * (per_sentence(readings != reading) == 0)).sum(0) for reading in readings])
    likelihood = per_sentence(np.log([pooled.chance(disputed, STOP, reading) + 1e-6 for reading in readings]))
    return np.where(np.isclose(votes, votes.max(0)), likelihood, -np.inf).argmax(0)
