"""Overlapping windows, so that a model of fixed length reads text of any length."""

import numpy as np

from speado.text.arrays import Indices, Spans, bounds_of, owners, owners_at


def windows(asked: Spans, bounds: Indices, size: int, context: int) -> tuple[Spans, Spans]:
    """Covers `asked` with windows of at most `size`, none of which crosses `bounds`.

    Returns the windows and the part of each whose answers count; those parts tile `asked`, in order.
    Each has `context` on both sides where there is text.
    """
    run = owners_at(bounds, asked.start)
    first, last = np.maximum(asked.start - context, bounds[run]), np.minimum(asked.end + context, bounds[run + 1])
    inner = last - first - 2 * context
    counts = np.maximum(-(-inner // (size - 2 * context)), 1)

    window_bounds = bounds_of(counts)
    span = owners(window_bounds)
    number = np.arange(len(span)) - window_bounds[span]
    start = first[span] + inner[span] * number // counts[span]
    end = first[span] + inner[span] * (number + 1) // counts[span] + 2 * context
    kept_start = np.where(number == 0, asked.start[span], start + context)
    kept_end = np.where(number == counts[span] - 1, asked.end[span], end - context)
    return Spans(start, end), Spans(kept_start, kept_end)
