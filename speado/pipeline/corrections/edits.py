"""The file that a proof sheet exports: which marks an editor wants in which gaps."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from speado.errors import SpeadoError
from speado.formats.limits import MAX_BYTES, check_size
from speado.pipeline.locations import Location, naming
from speado.storage import check_format
from speado.text.marks import CLOSERS, OPENERS, STOPS

FORMAT = 1
# An edit carries this many code points from either side of its gap, to be found by when its passage has changed.
CONTEXT = 12
GAP_MARKS = re.compile(f"(?P<closing>[{STOPS}{CLOSERS}」』]{{0,4}})(?P<opening>[{OPENERS}「『]{{0,3}})")


class Edit(NamedTuple):
    source: str
    passage: int
    digest: str  # of the passage's text
    offset: int
    before: str
    after: str
    replaces: str  # the source's own marks at the gap, if the job took them out
    marks: str  # all that is to be added at the gap
    time: int  # in milliseconds; of two edits of a gap, the later holds

    @property
    def precedence(self) -> tuple[int, str]:
        return self.time, self.marks

    def __str__(self) -> str:
        return f"{self.source}, passage {self.passage}: {f'{self.before}[{self.marks}]{self.after}'!r}"


@dataclass(frozen=True)
class Export:
    edits: list[Edit]
    file: dict[str, Any] | None  # if the sheet was of a plain file: how it was read, and the model's marks

    @classmethod
    def read(cls, name: str | Location) -> "Export":
        with naming(name):
            content = Location.of(name).read(MAX_BYTES + 1)
        check_size(len(content), f"{name}: it")
        try:
            export = json.loads(content)
            check_format(str(name), export["speado_edits"], FORMAT)
            edits, file = [Edit(**edit) for edit in export["edits"]], export["file"]
            cls(edits, None).json().encode()  # a lone surrogate could not be stored
        except (ValueError, TypeError, KeyError, RecursionError):
            raise SpeadoError(f"{name} is not a file of edits: make one with a proof sheet's Export edits") from None
        for number, edit in enumerate(edits, 1):
            if list(map(type, edit)) != list(Edit.__annotations__.values()) or not 0 <= edit.time < 2**53:
                raise SpeadoError(f"{name}: edit {number} is damaged: export the edits again")
            if not GAP_MARKS.fullmatch(edit.marks):
                raise SpeadoError(f"{name}: edit {number} adds {edit.marks[:20]!r}, but an edit can only set marks")
        return cls(edits, file)

    def json(self) -> str:
        edits = [edit._asdict() for edit in self.edits]
        return json.dumps({"speado_edits": FORMAT, "file": self.file, "edits": edits}, ensure_ascii=False)


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
