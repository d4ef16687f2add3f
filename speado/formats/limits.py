"""How much one input may hold. Below these limits, time and memory grow linearly."""

from speado.errors import SpeadoError

MAX_BYTES = 256 * 2**20
MAX_LINES = 10_000_000
MAX_NESTING = 200
MAX_COLUMNS = 1000
MAX_CELLS = 50_000_000
HEADER_WITHIN = 20  # rows from the top of a table, below any titles


def check_size(size: int, what: str = "it") -> None:
    if size > MAX_BYTES:
        raise SpeadoError(f"{what} is over the limit of {MAX_BYTES >> 20} MiB for one file: split it")


def check_lines(text: str) -> None:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise SpeadoError(f"it has more lines than the limit of {MAX_LINES:,}: split it")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise SpeadoError(f"it is nested deeper than the limit of {MAX_NESTING} levels: flatten it")


def check_table(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SpeadoError(f"it has more columns than the limit of {MAX_COLUMNS:,}: drop some")
    if rows * columns > MAX_CELLS:
        raise SpeadoError(f"it has more cells than the limit of {MAX_CELLS:,}: split it")
