"""Which words of a text a model must find, and which are plain to see: marks, white space and foreign matter."""

from dataclasses import dataclass, replace

import numpy as np

from speado.text import symbols
from speado.text.arrays import Flags, Indices, Labels, encode, runs_of
from speado.text.characters import Characters
from speado.text.passages import Passages
from speado.words.tagged import SPACE, Words

NUMERAL, FOREIGN = "m", "x"
_MARK, _NUMERAL, _FOREIGN, _SPACE, _HAN = range(5)
_DOUBLED_MARKS = encode("—―…")


@dataclass(frozen=True)
class Layout:
    passages: Passages
    text: Characters  # what the encoder reads: each character, with the marks around it
    is_han: Flags  # of each of `text`: only these get labels
    clauses: Indices  # bounds of the unbroken runs of those; no word crosses one
    fixed_starts: Indices  # of the other words
    fixed_kinds: Labels

    @classmethod
    def of(cls, passages: Passages) -> "Layout":
        classes = symbols.classify(passages.codes, passages.bounds)
        glyphs = np.ascontiguousarray(passages.codes).view("<U1")
        is_foreign = symbols.among(classes, symbols.FOREIGN, symbols.ORNAMENT)
        kinds = np.select([classes == symbols.HAN, is_foreign], [_HAN, _FOREIGN], _MARK)
        kinds[np.strings.isspace(glyphs)] = _SPACE
        # A selector or an accent is part of what it follows, where it follows something.
        follows_nothing = np.append(True, kinds == _SPACE)
        follows_nothing[passages.bounds] = True
        at = np.flatnonzero((classes != symbols.EXTENDER) | follows_nothing[:-1])
        kinds, codes = kinds[at], passages.codes[at]

        continues = np.zeros(len(at), bool)
        is_doubled = (codes[1:] == codes[:-1]) & np.isin(codes[1:], _DOUBLED_MARKS)
        continues[1:] = (kinds[1:] == kinds[:-1]) & ((kinds[1:] != _MARK) | is_doubled)
        continues[np.searchsorted(at, passages.bounds[passages.bounds < len(glyphs)])] = False
        runs = np.cumsum(~continues) - 1

        foreign = np.flatnonzero(kinds == _FOREIGN)
        run_kinds = np.where(kinds == _FOREIGN, _MARK, kinds)[~continues].astype(np.int16)
        run_kinds[runs[foreign[np.strings.isnumeric(glyphs[at[foreign]])]]] = _NUMERAL
        run_kinds[runs[foreign[np.strings.isalpha(glyphs[at[foreign]])]]] = _FOREIGN
        is_fixed = run_kinds != _HAN

        text = Characters.of(replace(passages, kinds=np.zeros_like(passages.kinds)))  # headings have words too
        is_han = classes[text.starts] == symbols.HAN
        return cls(passages, text, is_han, runs_of(runs[kinds == _HAN]), at[~continues][is_fixed], run_kinds[is_fixed])

    @property
    def han_starts(self) -> Indices:
        return self.text.starts[self.is_han]

    @property
    def mark_starts(self) -> Indices:
        return self.fixed_starts[self.fixed_kinds == _MARK]

    def words(self, begins: Flags, tags: Labels, tag_set: tuple[str, ...], mark_tag: str) -> Words:
        """All the words, given whether each Han character begins one, and the tag of the word that it is in."""
        fixed_names = (mark_tag, NUMERAL, FOREIGN, SPACE)
        tag_set = tuple(dict.fromkeys(tag_set + fixed_names))
        tag_at = np.full(len(self.passages.codes), -1, np.int16)
        tag_at[self.fixed_starts] = np.array([tag_set.index(name) for name in fixed_names])[self.fixed_kinds]
        tag_at[self.han_starts[begins]] = tags[begins]
        starts = np.flatnonzero(tag_at >= 0)
        return Words(self.passages, np.append(starts, len(tag_at)), tag_at[starts], tag_set)
