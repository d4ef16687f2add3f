"""Asking an expert about text that has marks already.

Shown any marks, a model takes the text for a finished edition: it adds nothing to one, and misses many pauses where
it is not. So it reads such a paragraph both bare and marked, and the bare reading tells which of the two to believe.
"""

from dataclasses import replace

import numpy as np

from speado.experts.protocol import Expert
from speado.references.matches import Matches
from speado.text.arrays import Spans, any_in, owners, owners_at
from speado.text.characters import Characters
from speado.text.marks import STOP
from speado.text.proposal import Proposal, pool

SURE_STOP = 0.9
# The share of its sure stops that a paragraph lacks, and the weight that the bare reading then gets.
LACKING, BARE_WEIGHT = (0.02, 0.1, 0.5, 0.8), (0.0, 0.65, 0.75, 1.0)


def propose(expert: Expert, text: Characters, asked: Spans, references: Matches | None) -> Proposal:
    bare = expert.propose(replace(text, labels=np.zeros_like(text.labels)), asked, references)
    is_marked = any_in(text.labels > 0, text.bounds)[owners_at(text.bounds, asked.start)]
    if not is_marked.any():
        return bare
    again = asked.only(is_marked)
    marked = expert.propose(text, again, references)

    paragraph, paragraphs = owners(text.bounds), len(text.bounds) - 1
    sure = bare.where[1 - bare.chance(bare.where, STOP, 0) > SURE_STOP]
    missing = np.bincount(paragraph[sure], text.labels[sure] & STOP == 0, paragraphs)
    lacking = missing / (np.bincount(paragraph[sure], minlength=paragraphs) + 1)
    weights = np.where(again.flags(len(text)), np.interp(lacking, LACKING, BARE_WEIGHT)[paragraph], 1)
    return pool([bare, marked], np.array([weights, 1 - weights], np.float32))
