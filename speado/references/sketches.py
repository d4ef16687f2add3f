"""MinHash LSH over a window that slides a character at a time.

A sketch of a whole chunk would miss a quotation, and one of fixed windows would miss text that is cut elsewhere. So
every window is sketched, as `datasketch.MinHash` would, and each band holds one row. Neighbouring windows mostly have
the same minimum, which leaves about one distinct bucket for three characters.
"""

import hashlib
from functools import cache
from typing import NamedTuple

import numpy as np

from speado.references.chapters import Hashes
from speado.text.arrays import Codes, Flags, Indices
from speado.text.compiled import compiled
from speado.text.folding import fold

SHINGLE = 7  # characters; fewer recur by chance all over a large index
WINDOW = 16  # texts that share so many characters in a row share a bucket in every band
BANDS = 2
SCHEME, SEED = "affine64", 1
RADIX = 0x9E3779B97F4A7C15  # of a shingle's polynomial hash


class Sketch(NamedTuple):
    """The buckets that some windows fall in, in the order of the text."""

    keys: Hashes  # a MinHash value; bands are told apart by their permutations
    positions: Indices  # of the shingle that gave it


def sketch(folded: Codes, bounds: Indices) -> Sketch:
    """Sketches each run of folded characters. One that is shorter than a window, or than a shingle, counts as one."""
    multipliers, increments = _permutations()
    values = _mix(_shingle_hashes(folded, bounds))[:, None] * multipliers + increments
    starts = bounds[:-1]
    is_minimum = _minima(values, starts, np.maximum(bounds[1:] - SHINGLE, starts) + 1, WINDOW - SHINGLE + 1)
    return Sketch(values[is_minimum], np.nonzero(is_minimum)[0])


@cache
def parameters() -> dict[str, int | str]:
    """All that decides a text's buckets. `probe` changes with the table of variants and datasketch's permutations."""
    probe = hashlib.blake2b(fold(np.arange(0x110000, dtype=np.uint32)).astype("<u4").tobytes(), digest_size=8)
    probe.update(_permutations().astype("<u8").tobytes())
    return {"shingle": SHINGLE, "window": WINDOW, "bands": BANDS, "scheme": SCHEME, "probe": probe.hexdigest()}


@cache
def _permutations() -> Hashes:
    from datasketch import MinHash

    return MinHash(num_perm=BANDS, seed=SEED, scheme=SCHEME).permutations


def _shingle_hashes(folded: Codes, bounds: Indices) -> Hashes:
    """Of the shingle that begins at each character, filled with zeros past the end of its run."""
    left = np.repeat(bounds[1:], np.diff(bounds)) - np.arange(len(folded))
    padded, hashes = np.pad(folded, (0, SHINGLE)), np.zeros(len(folded), np.uint64)
    for offset in range(SHINGLE):
        hashes *= np.uint64(RADIX)
        hashes += padded[offset : offset + len(folded)] * (left > offset)
    return hashes


def _mix(hashes: Hashes) -> Hashes:
    """MurmurHash3's finaliser, which datasketch applies before its permutations."""
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        hashes = (hashes ^ hashes >> np.uint64(33)) * np.uint64(multiplier)
    return hashes ^ hashes >> np.uint64(33)


@compiled
def _minima(values: Hashes, starts: Indices, ends: Indices, width: int) -> Flags:
    """Flags, in each column, the least of every `width` consecutive rows within each range."""
    is_minimum = np.zeros(values.shape, np.bool_)
    for band in range(values.shape[1]):
        for run in range(len(starts)):
            start, end = starts[run], ends[run]
            least = start
            for row in range(start, end):
                if least <= row - width:
                    least = row - width + 1
                    for other in range(least, row):
                        if values[other, band] <= values[least, band]:
                            least = other
                if values[row, band] <= values[least, band]:
                    least = row
                if row >= start + width - 1 or row == end - 1:
                    is_minimum[least, band] = True
    return is_minimum
