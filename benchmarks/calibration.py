"""How often a mark is right, against the confidence that it is given, on the validation text.

python benchmarks/calibration.py [--model DIR] [--write]

`--write` stores the curve in the model's manifest, so that a confidence of 0.8 means right four times in five.
"""

import argparse
import json
from dataclasses import replace

import numpy as np
from accuracy import lines_of
from peers import VALIDATION

import speado
from speado.model import MANIFEST, Manifest, Model
from speado.scoring import without_marks
from speado.text.marks import MARKS

EDGES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def curve(chances: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Points (mean probability, share right), one for each band of probability."""
    band = np.digitize(chances, EDGES)
    points = [(chances[band == number].mean(), right[band == number].mean()) for number in np.unique(band)]
    return np.round([(0, 0), *points, (1, (1 + points[-1][1]) / 2)], 3)


def error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error."""
    return np.abs(np.bincount(np.digitize(confidence, EDGES), confidence - right)).sum() / len(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()

    model, gold = Model.open(options.model), lines_of(list(VALIDATION.glob("*.txt")))
    rows = speado.Punctuator(options.model).explain(map(without_marks, gold))["marks"].to_pylist()
    found = []
    for number, (line, marks) in enumerate(zip(gold, rows, strict=True)):
        places = [place for place, symbol in enumerate(line) if symbol in MARKS]
        true = {(place - before, line[place]) for before, place in enumerate(places)}
        found += [(mark["confidence"], (mark["offset"], mark["mark"]) in true, number % 2) for mark in marks]
    confidence, right, is_odd = np.array(found).T
    chances, is_odd = np.interp(confidence, *np.transpose(model.manifest.calibration)[::-1]), is_odd > 0

    fitted = np.interp(chances[is_odd], *curve(chances[~is_odd], right[~is_odd]).T)
    print(f"{len(right):,} marks. Calibration error: {error(chances, right):.3f} of the experts' probabilities,")
    print(f"{error(fitted, right[is_odd]):.3f} on odd paragraphs with a curve fitted to the even ones.")
    points = tuple(map(tuple, curve(chances, right).tolist()))
    print(*(f"{chance:.3f} -> {share:.3f}" for chance, share in points), sep="\n")
    if options.write:
        fields = json.loads((model.folder / MANIFEST).read_bytes())
        del fields["format"]
        replace(Manifest(**fields), calibration=points).write(model.folder)


if __name__ == "__main__":
    main()
