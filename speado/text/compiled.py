"""Loops that NumPy cannot express, compiled by Numba."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

# Importing Numba and loading a kernel takes longer than interpreting this many rows.
INTERPRETED_ROWS = 300

Result = TypeVar("Result")


def compiled(kernel: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles `kernel` the first time that its first argument is long. It may call NumPy only."""

    @cache
    def machine_code() -> Callable[..., Result]:
        import numba

        return numba.njit(cache=True, nogil=True)(kernel)

    @wraps(kernel)
    def run(*arguments: Any) -> Result:
        is_short = len(arguments[0]) < INTERPRETED_ROWS and not machine_code.cache_info().currsize
        return (kernel if is_short else machine_code())(*arguments)

    return run
