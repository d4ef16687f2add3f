"""One form for the traditional, simplified and variant glyphs of a character. For comparing, never for output."""

from functools import cache
from pathlib import Path

import numpy as np

from speado.text.arrays import Codes, encode


@cache
def _folded_forms() -> Codes:
    variants = encode("".join(Path(__file__).with_name("variants.tsv").read_text("utf-8").split()))
    forms = np.arange(0x110000, dtype=np.uint32)
    forms[variants[0::2]] = variants[1::2]
    return forms


def fold(codes: Codes) -> Codes:
    return _folded_forms()[codes]
