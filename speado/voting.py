"""Which stretches go to the vote, and the vote itself, sentence by sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.text.arrays import Flags, Floats, Indices, Labels, Spans, any_in, cut, owners, runs_of
from speado.text.characters import Characters
from speado.text.decoding import choose_stops, with_pairs
from speado.text.marks import PAIR_BITS, STOP, ends_sentence
from speado.text.proposal import Proposal, pool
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
    flags = unstopped.only(unstopped.lengths >= UNCHANGED_LENGTH).flags(len(text))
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
        differs = np.bitwise_or.reduce(self.readings ^ self.labels) & (STOP | PAIR_BITS) > 0
        is_disputed = any_in(differs, self.sentences)
        return Spans.between(self.sentences).only(is_disputed)


def vote(proposals: Sequence[Proposal], informed: Sequence[Flags | None], text: Characters, room: Room) -> Verdict:
    """Between them the proposals cover `text`. `informed` says where each expert had a reference.

    A sentence ends only where every expert ends one. The stops with the most votes win it, and of equals the
    likeliest under the pooled probabilities. Pairs span sentences, so they are chosen from the pooled
    probabilities, balanced over the paragraph.
    """
    was_asked = np.array([proposal.asked.flags(len(text)) for proposal in proposals])
    if not was_asked[1:].any():
        labels = with_pairs(choose_stops(proposals[0], room), proposals[0], room)
        return Verdict(labels, proposals[0], np.broadcast_to(labels, was_asked.shape), was_asked, text.bounds)

    weights = was_asked.astype(np.float32)
    for expert_weights, flags in zip(weights, informed, strict=True):
        if flags is not None:
            expert_weights[flags] *= REFERENCE_WEIGHT
    pooled = pool(proposals, weights)
    readings = np.array([_reading(proposal, room) for proposal in proposals])
    # Where an expert was not asked, the first that was stands in.
    readings = np.where(was_asked, readings, np.take_along_axis(readings, was_asked.argmax(0)[None], 0))
    sentences = cut(text.bounds, after=np.logical_and.reduce(ends_sentence(readings | text.labels)))
    labels = with_pairs(_winning_stops(readings & STOP, weights, pooled, sentences), pooled, room)
    return Verdict(labels, pooled, np.where(was_asked.sum(0) > 1, readings, labels), was_asked, sentences)


def _reading(proposal: Proposal, room: Room) -> Labels:
    """An expert's stops, with its likeliest pairs whether or not they balance."""
    labels = choose_stops(proposal, room)
    labels[proposal.where] |= proposal.labels[:, 0] & ~STOP & room.allowed[proposal.where]
    return labels


def _winning_stops(stops: Labels, weights: Floats, pooled: Proposal, sentences: Indices) -> Labels:
    """Only the characters in dispute are looked at."""
    winning, disputed = stops[0].copy(), np.flatnonzero((stops != stops[0]).any(0))
    sentence = owners(runs_of(np.searchsorted(sentences, disputed, "right")))
    stops = stops[:, disputed]

    def per_sentence(values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(sentence, row) for row in values])

    voices = per_sentence(weights[:, disputed]) / np.bincount(sentence)
    votes = np.array([(voices * (per_sentence(stops != own) == 0)).sum(0) for own in stops])
    likelihood = per_sentence(np.log([pooled.chance(disputed, STOP, own) + 1e-6 for own in stops]))
    winners = np.where(np.isclose(votes, votes.max(0)), likelihood, -np.inf).argmax(0)
    winning[disputed] = stops[winners[sentence], np.arange(len(disputed))]
    return winning
