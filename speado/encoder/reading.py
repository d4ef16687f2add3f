"""Reading paragraphs of any length with an engine, through overlapping windows."""

import numpy as np

from speado.encoder.engine import Engine
from speado.text.arrays import Codes, Floats, Indices, Labels, Spans, bounds_of, owners
from speado.text.characters import Characters
from speado.text.marks import spell
from speado.text.windows import windows

EDGE = ord("\n")


def tokens_of(codes: Codes, shown: Labels, bounds: Indices) -> tuple[Codes, Indices, Indices]:
    """Paragraphs as an encoder sees them: an edge, the characters with the marks `shown`, an edge.

    Returns the tokens, the paragraphs' bounds in them, and the token of each character.
    """
    spelt, spelt_bounds, positions = spell(codes, shown)
    paragraphs = spelt_bounds[bounds]
    tokens = np.insert(spelt, np.repeat(paragraphs, 2)[1:-1], EDGE)
    return tokens, paragraphs + 2 * np.arange(len(bounds)), positions + 2 * owners(bounds) + 1


def read(
    engine: Engine, text: Characters, asked: Spans, *, window: int, context: int, k: int, hints: Labels | None = None
) -> tuple[Labels, Floats]:
    """The engine's `k` likeliest labels, with probabilities, for each character in `asked`."""
    if not len(asked.start):
        return np.zeros((0, k), np.int16), np.zeros((0, k), np.float32)
    tokens, bounds, token_of = tokens_of(text.codes, text.labels, text.bounds)
    asked_tokens = Spans(token_of[asked.start], token_of[asked.end - 1] + 1)
    seen, kept = windows(asked_tokens, bounds, min(window, engine.max_tokens), context)
    seen_tokens, window_bounds = seen.indices(), bounds_of(seen.lengths)
    if hints is not None:
        token_hints = np.zeros(len(tokens), np.int16)
        token_hints[token_of] = hints
        hints = token_hints[seen_tokens]
    labels, probabilities = engine.top(tokens[seen_tokens], window_bounds, k, hints)

    wanted = token_of[asked.indices()]
    counts = np.diff(np.searchsorted(wanted, np.append(kept.start, len(tokens))))
    rows = wanted + np.repeat(window_bounds[:-1] - seen.start, counts)
    return labels.take(rows, 0), probabilities.take(rows, 0)
