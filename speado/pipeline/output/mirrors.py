"""The punctuated copies of a job's text, Kanripo and TEI files."""

import uuid
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from speado.errors import SpeadoError
from speado.formats.reading import read_document
from speado.pipeline.locations import Location, naming
from speado.pipeline.output.parts import Part, by_source, in_order
from speado.pipeline.output.sources import STATE, Source, release_memory
from speado.pipeline.results import passages_and_marks

_COLUMNS = ["source", "passage", "kind", "text", "marks", "removed"]


@dataclass(frozen=True)
class Mirrors:
    root: Location  # of the output folder

    @property
    def drafts(self) -> Location:
        return self.root / STATE / "drafts"

    @property
    def originals(self) -> Location:
        """Copies of the inputs, so that corrections can be mirrored when the inputs are gone."""
        return self.root / STATE / "originals"

    def file(self, name: str) -> Location:
        return self.root / "files" / name

    def names(self) -> set[str]:
        return set((self.root / "files").walk())

    def set_aside(self, name: str) -> Location:
        """For a mirror whose rows are gone, so that there is no telling whether someone has typed into it."""
        place = self.root / "set-aside" / uuid.uuid4().hex[:8] / name
        place.write(self.file(name).read(), self.drafts)
        self.file(name).delete()
        return place

    def original(self, source: Source) -> bytes:
        """The bytes of the input that the source's rows were made from."""
        copy = self.originals / source.digest
        return pa.input_stream(pa.py_buffer(copy.read()), "zstd").read() if copy.is_file() else source.read()

    def keep_originals(self, digests: set[str]) -> None:
        for digest in set(self.originals.names()) - digests:
            (self.originals / digest).delete()

    def write(self, sources: Collection[Source], parts: Sequence[Part]) -> dict[str, str]:
        """Mirrors complete sources from their rows in `parts`. Returns the causes of failures, by origin."""
        if not (sources := [source for source in sources if not source.is_table]):
            return {}
        names = [source.name for source in sources]
        rows = in_order(pa.concat_tables(part.rows(names, _COLUMNS) for part in parts))
        runs = by_source(rows)

        def mirror(source: Source) -> str | None:
            try:
                with naming(self.file(source.name)):
                    self._write(source, rows[runs.get(source.name, slice(0))])
            except SpeadoError as error:
                return str(error)
            if source.is_large:
                release_memory()
            return None

        release_memory()
        small, large = ([source for source in sources if source.is_large is size] for size in (False, True))
        with ThreadPoolExecutor(4) as threads:  # small files mostly wait for the disk
            causes = [*threads.map(mirror, small), *map(mirror, large)]
        return {source.origin: cause for source, cause in zip(small + large, causes, strict=True) if cause}

    def _write(self, source: Source, rows: pa.Table) -> None:
        content = self.original(source)
        document = read_document(source.origin, content, source.options)
        passages, marks = passages_and_marks(rows)
        if not np.array_equal(passages.codes, document.passages.codes):
            raise SpeadoError(f"{source.origin}: its rows are of another text: punctuate it into a new folder")
        if not (copy := self.originals / source.digest).is_file():
            copy.write(pa.compress(content, "zstd", asbytes=True), self.drafts)
        self.file(source.name).write(document.render(marks), self.drafts)
