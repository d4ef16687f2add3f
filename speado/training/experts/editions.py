"""The references that `reference` trains with: real ones, and simulated, partial and misleading ones beside them."""

import numpy as np

from speado.text.arrays import Flags, Indices, Labels, owners
from speado.text.marks import CLOSES_EARLY, NO_LABEL, QUOTES, STOP, STOPS, TITLE, both_ends, stop_number

# Of the chunks that have a real reference, the share that get it; of the others, the shares that get a made-up one.
REAL, SIMULATED, MISLEADING = 0.9, 0.45, 0.02
PARTIAL = 0.3
# What another editor tends to put for each stop, when not the same.
ALTERNATIVES = {
    "，": "。。。。。、；：",
    "。": "，，，，，，；！",
    "、": "，",
    "：": "，，，。",
    "；": "，。",
    "？": "！。",
    "！": "。。？",
}
_ALTERNATIVES = np.array([[0] * 8] + [np.resize(list(map(stop_number, ALTERNATIVES[s])), 8) for s in STOPS], np.int16)


def pair_bits(pairs: int) -> int:
    """Every bit of a label that concerns these pairs."""
    return both_ends(pairs) | pairs << CLOSES_EARLY


def another_edition(labels: Labels, bounds: Indices, random: np.random.Generator) -> Labels:
    """The same text as another editor might have it. Each run in `bounds` gets an editor with habits of their own."""
    run = owners(bounds)

    def habit(share: float) -> Flags:
        return (random.random(len(bounds) - 1) < share)[run]

    def now_and_then(most: float) -> Flags:
        return random.random(len(labels)) < random.uniform(0, most, len(bounds) - 1)[run]

    stops, pairs = labels & STOP, labels & ~STOP
    is_light = np.isin(stops, [stop_number("，"), stop_number("、")])
    other = np.where(now_and_then(0.2), _ALTERNATIVES[stops, random.integers(8, size=len(stops))], stops)
    other[is_light & now_and_then(0.08)] = 0
    other[(stops == 0) & now_and_then(0.004)] = stop_number("，")
    other[habit(0.04) & (other > 0)] = stop_number("。")
    pairs[habit(0.2) | now_and_then(0.06)] &= ~pair_bits(QUOTES)
    pairs[habit(0.3)] &= ~pair_bits(TITLE)
    return np.where(other > 0, other | pairs, pairs & both_ends(QUOTES | TITLE))


def training_references(labels: Labels, real: Labels, bounds: Indices, random: np.random.Generator) -> Labels:
    """For each character of the chunks in `bounds`, what its reference has, or NO_LABEL."""
    chunk, lengths = owners(bounds), np.diff(bounds)
    has_real = (np.bincount(chunk, real != NO_LABEL, len(lengths)) > 0)[chunk]
    draw = random.random(len(lengths))[chunk]
    references = np.select(
        [has_real & (draw < REAL), has_real, draw < SIMULATED, draw < SIMULATED + MISLEADING],
        [real, NO_LABEL, another_edition(labels, bounds, random), np.roll(labels, random.integers(1, 300))],
        NO_LABEL,
    ).astype(np.int16)

    first, last = np.sort(random.uniform(-0.2, 1.2, (2, len(lengths))), axis=0) * lengths + bounds[:-1]
    position = np.arange(len(labels))
    is_cut = (random.random(len(lengths)) < PARTIAL)[chunk] & ((position < first[chunk]) | (position > last[chunk]))
    # Where two editions differ in a character, alignment leaves a hole.
    references[is_cut | (random.random(len(labels)) < 0.005)] = NO_LABEL
    return references
