"""`--help` for readers who are not programmers."""

import re
from typing import Any

from typer.core import TyperCommand

# Bounds such as "x>=1", alone in their brackets or after a default. Whoever oversteps one is told then.
BOUNDS = re.compile(r"(; )?(\d+<=?)?x[<>]=?\d+(?=\])")


class PlainCommand(TyperCommand):
    """Typer's help without Python's notation, such as `INPUT <list[str]>` and `[x>=1]`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name, text = record
                is_argument = parameter.param_type_name == "argument"
                row = (name.split()[0] if is_argument else name, BOUNDS.sub("", text).removesuffix("[]").rstrip())
                sections.setdefault("Arguments" if is_argument else "Options", []).append(row)
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)
