"""Refusing a number that is out of range, under the name of its option."""

import math
from collections.abc import Callable
from typing import NamedTuple

from speado.errors import UsageError


class Limit(NamedTuple):
    wording: str
    holds: Callable[[float], bool]

    def check(self, settings: object, *names: str) -> None:
        for name in names:
            value = getattr(settings, name)
            if value is not None and not (math.isfinite(value) and self.holds(value)):
                raise UsageError(f"--{name.replace('_', '-')} is {value}: give a number {self.wording}")


POSITIVE = Limit("above 0", lambda value: value > 0)
NOT_NEGATIVE = Limit("of 0 or more", lambda value: value >= 0)
SHARE = Limit("from 0 to 1", lambda value: 0 <= value <= 1)
PART = Limit("from 0 to below 1", lambda value: 0 <= value < 1)
