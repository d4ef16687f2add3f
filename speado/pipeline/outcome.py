"""What the reducer makes of a vote: the marks, with how sure each is, and the gaps that nearly had one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.pipeline.settings import Settings
from speado.text.arrays import Floats, Indices
from speado.text.characters import Characters
from speado.text.marks import FINAL_STOPS, STOP, STOPS, stop_number
from speado.text.passages import Marks, Passages
from speado.text.placing import BITS, MASKS, place, write
from speado.text.room import Room
from speado.voting import Verdict

# A gap left without a stop is reported when it is less sure than this.
DOUBTFUL_GAP = 0.95


@dataclass(frozen=True)
class Outcome:
    marks: Marks
    doubts: Indices  # anchors, as for marks, of gaps that got no stop and might need one
    doubt_confidence: Floats  # that they need none
    verdict: Verdict


def conclude(
    verdict: Verdict,
    passages: Passages,
    text: Characters,
    room: Room,
    settings: Settings,
    calibration: Sequence[Sequence[float]],
) -> Outcome:
    pooled = verdict.pooled
    placed = place(verdict.labels, text, room)
    masks, bits = MASKS[placed.numbers], BITS[placed.numbers]
    codes = write(placed, passages, text.removed, settings.marks, settings.quotes)
    if settings.marks == "judou":  # each of its two marks stands for several stops
        chances = {stop: pooled.chance(placed.characters, STOP, stop_number(stop)) for stop in STOPS}
        final = sum(chances[stop] for stop in FINAL_STOPS)
        chance = np.where(codes == ord("。"), final, sum(chances.values()) - final)
    else:
        chance = pooled.chance(placed.characters, masks, bits)
    probability, right = np.transpose(calibration)
    confidence = np.interp(chance, probability, right).astype(np.float32)
    votes = verdict.votes(placed.characters, masks, bits).astype(np.uint8)

    unstopped = pooled.where[(room.allowed[pooled.where] & STOP > 0) & (verdict.labels[pooled.where] & STOP == 0)]
    bare = pooled.chance(unstopped, STOP, 0)
    is_doubtful = bare < DOUBTFUL_GAP
    marks = Marks(placed.anchors, codes, confidence, votes, text.removed)
    return Outcome(marks, room.before_quotes[unstopped[is_doubtful]], bare[is_doubtful], verdict)
