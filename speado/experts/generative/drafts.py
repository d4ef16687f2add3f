"""Draft and verify: guess the next tokens from marks that a cheap model gave, and keep those that the LLM agrees with.

A guess is always one of the constraint's options, and is kept only if it is the best of them. So a draft decides how
fast an answer comes, and never what it is.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numba import njit

from speado.experts.generative.constraint import MOST_OPTIONS, bytes_in, find, framed, options
from speado.experts.generative.grammar import Grammar
from speado.experts.generative.tokens import END, Bytes, Tokens, Trie, utf8
from speado.text.arrays import Codes, Flags, Floats, Indices, Labels, decode, encode
from speado.text.marks import MARKS

MARK_BYTES = 3
# Even where the drafter is sure, the LLM differs about this often a character, in a mark or in cutting tokens.
LEAST_RISK = 0.02


class Drafts(NamedTuple):
    data: Bytes  # the drafts end to end
    is_cut: Flags  # the bytes at which the tokenizer starts a token
    gaps: Indices  # for each symbol of the sources, the byte at which the marks drafted before it start
    starts: Indices  # and the byte at which it does
    risks: np.ndarray  # -log of the chance that all drafted before it is kept

    @classmethod
    def of(
        cls, tokens: Tokens, codes: Codes, own: Labels, guessed: Labels, chances: Floats, bounds: Indices, lead: str
    ) -> "Drafts":
        """For the `Sources` of `codes` with their `own` marks."""
        text, character, _ = framed(codes, np.where(own > 0, own, guessed), bounds, lead)
        is_mark = np.isin(text, encode(MARKS))
        copied = np.flatnonzero(~is_mark | (character < 0) | (own[character] > 0))
        written = decode(text)
        data, offsets = utf8(written + END * 4)  # a guess may look a symbol past the end
        cuts = np.cumsum(tokens.sizes[list(chain.from_iterable(tokens.of_answers(written.split(END)[:-1])))])
        is_cut = data == ord(END)
        is_cut[cuts[cuts < len(data)]] = True
        risks = np.where(is_mark | (character < 0), 0, LEAST_RISK - np.log(chances[character]))[copied]
        gaps = offsets[np.append(0, copied[:-1] + 1)]
        return cls(data, is_cut, gaps, offsets[copied], np.append([0, 0], np.cumsum(risks))[: len(copied)])


class Round(NamedTuple):
    """Positions to score, row after row: a row's last token, then its guesses."""

    tokens: Indices
    bounds: Indices  # of the rows
    states: Indices  # the constraint's, after each token
    options: Indices  # the tokens that may follow each
    option_bounds: Indices


@njit(cache=True, nogil=True)
def _guess(trie: Trie, rules: Grammar, drafts: Drafts, state: Indices, found: Indices, count: int) -> int:
    """The option that follows the draft furthest, up to its next cut. That brings the two back in step.

    Drafted marks that cannot come now, because the LLM wrote others or never opened the pair, are passed over.
    """
    data, source = drafts.data, drafts.starts[state[0]]
    for start in range(drafts.gaps[state[0]], source + 1, MARK_BYTES):
        symbol = np.int64(data[start]) | np.int64(data[start + 1]) << 8 | np.int64(data[start + 2]) << 16
        if start < source and rules.added[state[1], (rules.marks == symbol).argmax()] < 0:
            continue
        if symbol & (1 << 8 * bytes_in(state[2])) - 1 != state[2]:
            continue
        best, node = -1, 0
        first = at = start + bytes_in(state[2])
        while data[at] >= 0x80 and (at == first or not drafts.is_cut[at]):
            node, at = trie.children[node, data[at] & 0x7F], at + 1
            if node == 0:
                break
            row = find(trie.tokens[node], found, count)
            best = row if row >= 0 else best
        if best >= 0:
            return best
    return -1


@njit(cache=True, nogil=True)
def plan(
    trie: Trie,
    rules: Grammar,
    symbols: Indices,
    drafts: Drafts,
    states: Indices,
    last: Indices,
    reach: Indices,
    most_risk: float,
) -> Round:
    """Gives each row up to `reach` positions, and fewer where its guesses are unlikely to be reached."""
    most = reach.sum()
    tokens, bounds = np.empty(most, np.int64), np.zeros(len(last) + 1, np.int64)
    passed, allowed = np.empty((most, 3), np.int64), np.empty(most * 64 + MOST_OPTIONS, np.int64)
    allowed_bounds = np.zeros(most + 1, np.int64)
    found, stack = np.empty((MOST_OPTIONS, 4), np.int64), np.empty((MOST_OPTIONS, 4), np.int64)
    size = 0
    for row in range(len(last)):
        token, state = last[row], states[row]
        for _ in range(reach[row]):
            tokens[size] = token
            for part in range(3):
                passed[size, part] = state[part]
            count, used = options(trie, rules, symbols, passed[size], found, stack), allowed_bounds[size]
            if used + count > len(allowed):
                allowed = np.concatenate((allowed, allowed))
            for option in range(count):
                allowed[used + option] = found[option, 0]
            guess = _guess(trie, rules, drafts, passed[size], found, count)
            size += 1
            allowed_bounds[size] = used + count
            if guess < 0 or drafts.risks[found[guess, 1]] - drafts.risks[states[row, 0]] > most_risk:
                break
            token, state = found[guess, 0], found[guess, 1:]
        bounds[row + 1] = size
    return Round(tokens[:size], bounds, passed[:size], allowed[: allowed_bounds[size]], allowed_bounds[: size + 1])


@njit(cache=True, nogil=True)
def verify(
    trie: Trie,
    rules: Grammar,
    symbols: Indices,
    planned: Round,
    scores: Floats,
    places: Indices,
    ranked: Indices,
    chances: Floats,
) -> tuple[Indices, Indices]:
    """Takes the best option at each position of a row, up to the first at which that is not the guess.

    Writes each step's best options and their chances from the row's place in `ranked` and `chances`.
    Returns how many tokens each row gained, and its new state.
    """
    gained, states = np.zeros(len(places), np.int64), np.empty((len(places), 3), np.int64)
    found, stack = np.empty((MOST_OPTIONS, 4), np.int64), np.empty((MOST_OPTIONS, 4), np.int64)
    for row in range(len(places)):
        for position in range(planned.bounds[row], planned.bounds[row + 1]):
            first, last = planned.option_bounds[position], planned.option_bounds[position + 1]
            place = places[row] + gained[row]
            _rank(planned.options[first:last], scores[first:last], ranked[place], chances[place])
            gained[row] += 1
            if position + 1 == planned.bounds[row + 1] or planned.tokens[position + 1] != ranked[place, 0]:
                count = options(trie, rules, symbols, planned.states[position], found, stack)
                chosen = find(ranked[place, 0], found, count)
                for part in range(3):
                    states[row, part] = found[chosen, 1 + part]
                break
    return gained, states


@njit(cache=True, nogil=True)
def _rank(tokens: Indices, scores: Floats, ranked: Indices, chances: Floats) -> None:
    """Softmax over the options, best first. It uses up `scores`."""
    top, total = scores.max(), 0.0
    for score in scores:
        total += np.exp(score - top)
    for rank in range(min(len(ranked), len(tokens))):
        best = scores.argmax()
        ranked[rank], chances[rank], scores[best] = tokens[best], np.exp(scores[best] - top) / total, -np.inf
