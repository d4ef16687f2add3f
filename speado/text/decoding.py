"""From probabilities to one label for each character, with pairs balanced and nested."""

from functools import cache

import numpy as np

from speado.text.arrays import Floats, Indices, Labels
from speado.text.marks import (
    CLOSES,
    CLOSES_EARLY,
    INNER_QUOTE,
    OPENS,
    PAIRS,
    QUOTE,
    QUOTES,
    STOP,
    TITLE,
    both_ends,
    ends_sentence,
    stop_number,
)
from speado.text.proposal import Proposal
from speado.text.room import Room
from speado.text.viterbi import Automaton, best_labels

# Just under a half, since a missed stop costs F1 a little more than a wrong one.
STOP_THRESHOLD = 0.45
# A move is what a label opens and closes. Moves rarer than this are not tried.
RAREST_MOVE = 1e-4
MOVES = 64
PAIR_BITS = both_ends(QUOTES | TITLE)
# The log-odds by which a reading that won the vote is preferred when pairs are balanced.
WINNER_BONUS = 2.0


def decode(proposal: Proposal, room: Room, winner: Labels | None = None) -> Labels:
    """The labels to add. Given a vote's `winner`, keeps its stops, and its pairs where they balance."""
    labels = _choose_stops(proposal, room) if winner is None else winner & STOP
    _add_pairs(labels, proposal, room, winner)
    _order_closers(labels, proposal)
    return labels


def _totals(values: Labels, probabilities: Floats, kinds: int) -> Floats:
    """For each row, the probability of each of the `kinds` values."""
    cells = np.arange(len(values))[:, None] * kinds + values
    return np.bincount(cells.ravel(), probabilities.ravel(), len(values) * kinds).reshape(-1, kinds).astype(np.float32)


def _choose_stops(proposal: Proposal, room: Room) -> Labels:
    chances = _totals(proposal.labels & STOP, proposal.probabilities, STOP + 1)[:, 1:]
    rows = np.flatnonzero((chances.sum(1) > STOP_THRESHOLD) | room.needs_stop[proposal.where])
    stops = np.where(room.needs_stop, np.int16(stop_number("，")), np.int16(0))
    stops[proposal.where[rows]] = chances[rows].argmax(1) + 1
    return stops & room.allowed


@cache
def _nesting() -> Automaton:
    """A state is the set of open pairs. A pair opens only inside outer kinds, and closes only when innermost."""

    def after(state: int, move: int) -> int:
        for pair in PAIRS:
            if move & pair:
                if state >= pair:
                    return -1
                state |= pair
        for pair in reversed(PAIRS):
            if move >> (CLOSES - OPENS) & pair:
                if not pair <= state < 2 * pair:
                    return -1
                state ^= pair
        return state

    next_state = np.array([[after(state, move) for move in range(MOVES)] for state in range(8)], np.int16)
    return Automaton(next_state, np.zeros(next_state.shape, np.float32), np.array([0] + [-np.inf] * 7, np.float32))


def _add_pairs(labels: Labels, proposal: Proposal, room: Room, winner: Labels | None) -> None:
    moves = (proposal.labels & (room.allowed[proposal.where] & PAIR_BITS)[:, None]) >> OPENS
    rows = np.unique(np.flatnonzero((moves > 0) & (proposal.probabilities > RAREST_MOVE)) // moves.shape[1])
    where: Indices = proposal.where[rows]
    chances = _totals(moves[rows], proposal.probabilities[rows], MOVES)
    chances[:, 0] += RAREST_MOVE / 10  # so that adding no pairs at all is always a way through
    scores = np.log(chances, out=np.full_like(chances, -np.inf), where=chances > 0)
    if winner is not None:
        scores[np.arange(len(rows)), (winner[where] & PAIR_BITS) >> OPENS] += WINNER_BONUS
    candidates = np.broadcast_to(np.arange(MOVES, dtype=np.int16), scores.shape)
    labels[where] |= best_labels(candidates, scores, np.searchsorted(where, room.stretches), _nesting()) << OPENS


def _order_closers(labels: Labels, proposal: Proposal) -> None:
    """Decides between `。”` and `”。`. It also holds where one of the two was in the text already."""
    rows = np.unique(np.flatnonzero(proposal.labels & (QUOTES | TITLE) << CLOSES) // proposal.labels.shape[1])
    rows = rows[labels[proposal.where[rows]] != 0]
    where, candidates = proposal.where[rows], proposal.labels[rows]
    chances = np.where(candidates & STOP, proposal.probabilities[rows], 0)
    early = np.full(len(rows), TITLE, np.int16)
    for pair, with_inner_pairs in ((INNER_QUOTE, INNER_QUOTE), (QUOTE, QUOTES)):
        closes, closes_early = candidates >> CLOSES & pair > 0, candidates >> CLOSES_EARLY & pair > 0
        lead = (chances * closes_early).sum(1) - (chances * (closes & ~closes_early)).sum(1)
        is_early = np.where(lead == 0, closes.any(1) & ~ends_sentence(labels[where]), lead > 0)
        early[is_early] |= with_inner_pairs
    labels[where] |= early << CLOSES_EARLY
