"""The copy constraint, for both engines: the next token is any whose bytes go on with the source, marks or not.

A state is three numbers: the next symbol to copy, the grammar's state, and the bytes written so far of a symbol that a
token ended inside. No allowed token leads to a dead end, and the end token is allowed only where the source ends.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from speado.experts.generative.grammar import ANYTHING_OPEN, CHARACTER, PARAGRAPH_START, Grammar, grammar
from speado.experts.generative.tokens import END, Trie, utf8
from speado.text.arrays import Codes, Flags, Indices, Labels, any_in, decode, encode, owners
from speado.text.marks import CLOSERS, MARKS, OPENERS, OPENS, STOP, STOPS, spell

# The columns of `Sources.symbols`: UTF-8, first byte lowest; the kind; a bit for each mark that may be added before it.
BYTES, KIND, ROOM = range(3)
MAY_END_OPEN = 1 << CHARACTER  # one more bit of room, at a window's end
END_BYTE = ord(END)
MOST_OPTIONS = 1024  # a real vocabulary offers a few dozen


class Sources(NamedTuple):
    """What the answers must copy, end to end: the lead, the characters with the marks that they have, and END."""

    symbols: Indices
    bounds: Indices
    states: Indices  # [window, 3], at the start

    @classmethod
    def of(cls, codes: Codes, labels: Labels, bounds: Indices, lead: str, starts: Flags, ends: Flags) -> "Sources":
        """`starts` and `ends` say which windows start or end their paragraph: only there must pairs be closed."""
        text, character, symbol_bounds = framed(codes, labels, bounds, lead)
        kinds = np.full(len(text), CHARACTER)
        for kind, mark in enumerate(encode(MARKS)):
            kinds[text == mark] = kind
        is_end, is_character = text == END_BYTE, (kinds == CHARACTER) & (character >= 0)

        # Added marks go after those that a gap has, but a stop may go before a closer, and nothing closes at the start.
        is_opener = (kinds >= len(STOPS)) & (kinds < len(STOPS + OPENERS))
        before = np.roll(character, 1)
        room = np.where(is_character, _bits(OPENERS), 0)
        room[(before >= 0) & (labels[before] & STOP == 0)] |= _bits(STOPS)
        room[(before >= 0) & (is_character | is_opener | is_end)] |= _bits(CLOSERS)
        room &= ~(1 << kinds)  # a mark that the text has is copied, not added
        # The text's own pairs may be halves, whose other ends are in another paragraph or lost.
        has_pairs = any_in(labels >> OPENS > 0, bounds)
        room[np.flatnonzero(is_end)[has_pairs | ~ends]] |= MAY_END_OPEN

        data, offsets = utf8(decode(text))
        places = np.arange(len(data)) - np.repeat(offsets, np.diff(offsets, append=len(data)))
        packed = np.add.reduceat(data.astype(np.int64) << 8 * places, offsets)
        first = np.where(starts & ~has_pairs, PARAGRAPH_START, ANYTHING_OPEN)
        states = np.column_stack([symbol_bounds[:-1], first, np.zeros_like(first)])
        return cls(np.column_stack([packed, kinds, room]), symbol_bounds, states)


def framed(codes: Codes, labels: Labels, bounds: Indices, lead: str) -> tuple[Codes, Indices, Indices]:
    """Windows written as answers. Returns the text, the character that owns each symbol (or -1), and the bounds."""
    spelt, spelt_bounds, _ = spell(codes, labels)
    edges, frame = spelt_bounds[bounds], encode(lead + END)
    places = np.column_stack([edges[:-1]] * len(lead) + [edges[1:]]).ravel()
    text = np.insert(spelt, places, np.tile(frame, len(bounds) - 1))
    return text, np.insert(owners(spelt_bounds), places, -1), edges + len(frame) * np.arange(len(bounds))


def _bits(marks: str) -> int:
    return sum(1 << MARKS.index(mark) for mark in marks)


@njit(cache=True, nogil=True)
def bytes_in(packed: int) -> int:
    return (packed > 0) + (packed > 0xFF) + (packed > 0xFFFF)


@njit(cache=True, nogil=True)
def options(trie: Trie, rules: Grammar, symbols: Indices, state: Indices, found: Indices, stack: Indices) -> int:
    """Fills the rows of `found` with each allowed token and the state after it, and counts them.

    It walks the trie along the symbols that may come next, so its time does not depend on the vocabulary's size.
    """
    count, depth = 0, 1
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, state[0], state[1], state[2]
    while depth:
        depth -= 1
        start, at, gap, written = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
        skipped = 8 * bytes_in(written)
        for choice in range(CHARACTER, -1, -1):
            if choice == CHARACTER:
                symbol, next_at, next_gap = symbols[at, BYTES], at + 1, rules.copied[gap, symbols[at, KIND]]
            elif symbols[at, ROOM] >> choice & 1 and rules.added[gap, choice] >= 0:
                symbol, next_at, next_gap = rules.marks[choice], at, rules.added[gap, choice]
            else:
                continue
            if symbol & (1 << skipped) - 1 != written:
                continue
            if symbol == END_BYTE:
                if start == 0 and (rules.is_balanced[gap] or symbols[at, ROOM] & MAY_END_OPEN):
                    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = trie.end, at, gap, 0
                    count += 1
                continue
            node, shift = start, skipped
            while symbol >> shift and count < MOST_OPTIONS and depth < MOST_OPTIONS:
                node = trie.children[node, symbol >> shift & 0x7F]
                if node == 0:
                    break
                shift += 8
                token, is_whole = trie.tokens[node], symbol >> shift == 0
                if is_whole:
                    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3] = node, next_at, next_gap, 0
                    depth += 1
                if token >= 0 and (is_whole or find(token, found, count) < 0):  # symbols may share their first bytes
                    found[count, 0] = token
                    found[count, 1], found[count, 2] = (next_at, next_gap) if is_whole else (at, gap)
                    found[count, 3] = 0 if is_whole else symbol & (1 << shift) - 1
                    count += 1
    return count


@njit(cache=True, nogil=True)
def find(token: int, found: Indices, count: int) -> int:
    for row in range(count):
        if found[row, 0] == token:
            return row
    return -1


class Copier:
    """The constraint on one answer, a token at a time."""

    def __init__(self, trie: Trie, symbols: Indices, state: Indices) -> None:
        self._trie, self._symbols, self._state = trie, symbols, state
        self._scratch = np.empty((2, MOST_OPTIONS, 4), np.int64)
        self.length = 0
        self._look_ahead()

    def _look_ahead(self) -> None:
        self._count = options(self._trie, grammar(), self._symbols, self._state, *self._scratch)

    @property
    def allowed(self) -> Indices:
        return self._scratch[0, : self._count, 0].copy()

    def take(self, token: int) -> None:
        row = find(token, self._scratch[0], self._count)
        if row < 0:
            raise ValueError(f"Token {token} does not go on with the source")
        self._state, self.length = self._scratch[0, row, 1:].copy(), self.length + 1
        self._look_ahead()
