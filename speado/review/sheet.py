"""The proof sheet: result rows as one HTML page that needs no server and can reach no network."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import pyarrow as pa

from speado.errors import UsageError
from speado.pipeline.corrections.edits import CONTEXT, FORMAT, digest
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.locations import naming
from speado.storage import write_atomically
from speado.text.arrays import Flags, Floats, Indices, decode

MAX_CHARACTERS = 2_000_000
SIGNATURE = b'<meta name="generator" content="Speado">'
# In the order in which they are joined into one module.
SCRIPTS = ("marks", "sheet", "store", "decisions", "leaf", "panel", "editor", "main")


@dataclass(frozen=True)
class Sheet:
    title: str
    galley: Galley  # its rows have `source`, `passage` and `page` too
    corner_quotes: bool = False  # for a text that has no quotes to follow
    settled: Sequence[int] = ()  # the gaps that were decided in earlier rounds
    latest: int = 0  # the time of the last of those edits
    file: dict[str, Any] | None = None  # as in `Export`
    notes: Sequence[str] = ()  # things to tell whoever asked for it

    def write(self, target: Path) -> None:
        with naming(target):
            write_atomically(target, self.html().encode())

    def html(self) -> str:
        page = files("speado.review") / "page"
        style = (page / "page.css").read_text("utf-8")
        script = "\n".join((page / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
        policy = f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; "
        policy += "base-uri 'none'; form-action 'none'"
        data = json.dumps(self._data(), ensure_ascii=False, separators=(",", ":"))
        # The id keeps this page's stored edits apart from any other's. With no `<`, no text can end the script.
        data = f'{{"id":"{digest(data)}",{data[1:]}'.replace("<", "\\u003c")
        template = Template((page / "page.html").read_text("utf-8"))
        return template.substitute(policy=policy, style=style, script=script, sheet=data)

    def _data(self) -> dict[str, Any]:
        galley, rows, marks = self.galley, self.galley.rows, self.galley.marks
        sources = rows["source"].combine_chunks().dictionary_encode()
        doubts, doubt_rows = galley.items("doubts")
        return {
            "format": FORMAT,
            "context": CONTEXT,
            "title": self.title,
            "file": self.file,
            "latest": self.latest,
            "text": galley.text,
            "sources": sources.dictionary.to_pylist(),
            "passages": {
                "start": galley.bounds[:-1].tolist(),
                "source": sources.indices.to_pylist(),
                "number": rows["passage"].to_pylist(),
                "kind": rows["kind"].to_pylist(),
                "page": rows["page"].to_pylist(),
                "digest": galley.digests,
                "corner": self._has_corner_quotes(sources.indices.to_numpy()).astype(int).tolist(),
            },
            "joined": np.flatnonzero(~galley.is_gap).tolist(),
            "removed": np.flatnonzero(galley.is_removed).tolist(),
            "settled": sorted(self.settled),
            "marks": {
                "gap": galley.mark_gaps.tolist(),
                "mark": decode(marks.codes),
                "confidence": _percent(marks.confidence),
                "votes": marks.votes.tolist(),
            },
            "doubts": {
                "gap": galley.gaps(galley.bounds[doubt_rows] + doubts.field("offset").to_numpy()).tolist(),
                "confidence": _percent(doubts.field("confidence").to_numpy()),
            },
            "readings": self._spans("readings"),
            "references": self._spans("references"),
        }

    def _spans(self, column: str) -> list[dict[str, Any]]:
        items, rows = self.galley.items(column)
        spans = {end: self.galley.bounds[rows] + items.field(end).to_numpy() for end in ("start", "end")}
        return pa.table({field.name: items.field(field.name) for field in items.type} | spans).to_pylist()

    def _has_corner_quotes(self, sources: Indices) -> Flags:
        """For each passage, the style of its own quotes, or else of its source's."""
        lead = self.galley.passages.with_marks(self.galley.marks).corner_lead()
        lead = np.where(lead, lead, np.bincount(sources, lead)[sources])
        return np.where(lead, lead > 0, self.corner_quotes)


def check_target(target: Path) -> None:
    """A page takes the place of nothing but an earlier page, so it can overwrite no input."""
    if target.is_file():
        with naming(target), target.open("rb") as file:
            start = file.read(200)
        if not start or SIGNATURE in start:
            return
    if target.exists():
        raise UsageError(f"{target} is there already and is no proof sheet: choose another -o")


def _percent(confidence: Floats) -> list[int]:
    """Rounded down, so that "under 80%" means what it says."""
    return np.floor(confidence * 100).astype(int).tolist()


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
