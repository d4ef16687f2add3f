"""From probabilities to one label for each character, with pairs balanced and nested.

A label's stop and its move (the pairs that it opens and closes) are chosen apart, each by the
total probability of the candidates that share it.
"""

from functools import cache

import numpy as np

from speado.text.arrays import Flags, Floats, Indices, Labels
from speado.text.compiled import compiled
from speado.text.marks import (
    CLOSES,
    CLOSES_EARLY,
    INNER_QUOTE,
    OPENS,
    PAIR_BITS,
    PAIRS,
    QUOTE,
    QUOTES,
    STOP,
    TITLE,
    ends_sentence,
    stop_number,
)
from speado.text.proposal import Proposal
from speado.text.room import Room
from speado.text.viterbi import Automaton, best_labels

# F1 is best with a little more stops and pairs than are likeliest: a threshold, and log-odds for each mark of a pair.
STOP_THRESHOLD = 0.45
PAIR_BONUS = 0.4
RAREST_MOVE = 1e-3  # rarer ones are not tried
MOVES = 64


def choose_stops(proposal: Proposal, room: Room) -> Labels:
    stops = np.where(room.needs_stop, np.int16(stop_number("，")), np.int16(0))
    stops[proposal.where] = _best_stops(proposal.labels, proposal.probabilities, room.needs_stop[proposal.where])
    return stops & room.allowed


def with_pairs(stops: Labels, proposal: Proposal, room: Room) -> Labels:
    """The labels to add: these stops, and the likeliest pairs that balance."""
    labels, where, candidates, chances = stops.copy(), proposal.where, proposal.labels, proposal.probabilities
    rows, moves, move_chances = _moves(candidates, chances, room.allowed[where] & PAIR_BITS)
    where = where[rows]
    scores = np.log(move_chances, out=np.full_like(move_chances, -np.inf), where=move_chances > 0)
    labels[where] |= best_labels(moves, scores, np.searchsorted(where, room.stretches), nesting()) << OPENS

    rows = np.flatnonzero(labels[proposal.where])
    where = proposal.where[rows]
    labels[where] |= _early_closers(rows, candidates, chances, ends_sentence(labels[where])) << CLOSES_EARLY
    return labels


@compiled
def _best_stops(candidates: Labels, chances: Floats, needs_stop: Flags) -> Labels:
    stops = np.zeros(len(candidates), np.int16)
    totals = np.zeros(STOP + 1)
    for row in range(len(candidates)):
        totals[:] = 0.0
        for column in range(candidates.shape[1]):
            totals[candidates[row, column] & STOP] += chances[row, column]
        if needs_stop[row] or totals[1:].sum() > STOP_THRESHOLD:
            stops[row] = totals[1:].argmax() + 1
    return stops


@compiled
def _moves(candidates: Labels, chances: Floats, allowed: Labels) -> tuple[Indices, Labels, Floats]:
    """The rows that may open or close a pair, with their distinct moves and the probability of each.

    The first move is always none, so that every paragraph has a balanced reading.
    """
    width = candidates.shape[1]
    rows = np.empty(len(candidates), np.int64)
    moves = np.zeros((len(candidates), width + 1), np.int16)
    totals = np.zeros((len(candidates), width + 1), np.float32)
    count = 0
    for row in range(len(candidates)):
        distinct = 1
        totals[count, 0] = RAREST_MOVE / 100
        for column in range(width):
            move, slot = (candidates[row, column] & allowed[row]) >> OPENS, 0
            while slot < distinct and moves[count, slot] != move:
                slot += 1
            if slot < distinct or chances[row, column] > RAREST_MOVE:
                moves[count, slot] = move
                totals[count, slot] += chances[row, column]
                distinct = max(distinct, slot + 1)
        if distinct > 1:
            rows[count] = row
            count += 1
    return rows[:count], moves[:count], totals[:count]


@cache
def nesting() -> Automaton:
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
    weights = np.array([[PAIR_BONUS * move.bit_count() for move in range(MOVES)]] * 8, np.float32)
    return Automaton(next_state, weights, np.array([0] + [-np.inf] * 7, np.float32))


@compiled
def _early_closers(rows: Indices, candidates: Labels, chances: Floats, is_final: Flags) -> Labels:
    """Decides between `。”` and `”。`, also where one of the two marks was in the text already."""
    early = np.full(len(rows), TITLE, np.int16)
    for number, row in enumerate(rows):
        for pair in (INNER_QUOTE, QUOTE):
            lead, may_close = 0.0, False
            for column in range(candidates.shape[1]):
                label = candidates[row, column]
                if label >> CLOSES & pair:
                    may_close = True
                    if label & STOP:
                        lead += chances[row, column] if label >> CLOSES_EARLY & pair else -chances[row, column]
            if lead > 0 or (lead == 0 and may_close and not is_final[number]):
                early[number] |= QUOTES if pair == QUOTE else pair
    return early
