"""summary.json: what an output folder holds, and how its last run went."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field

from speado.pipeline.output.fingerprints import fingerprint
from speado.pipeline.output.folder import FORMAT, OutputFolder


@dataclass
class Summary:
    """Of one run."""

    status: str = "running"  # then "complete", "incomplete" (some input failed) or "stopped"
    error: str | None = None  # what stopped it
    characters: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # of files, by origin
    notes: dict[str, None] = field(default_factory=dict)  # each once, in order
    stage_seconds: Counter[str] = field(default_factory=Counter)  # summed over the workers
    actors: dict[str, int] = field(default_factory=dict)  # by stage; none if the run did without Ray
    started: float = field(default_factory=time.monotonic)

    @property
    def is_clean(self) -> bool:
        return self.status == "complete"

    def write(self, folder: OutputFolder) -> None:
        tallies = folder.tallies()
        content = {
            "format": FORMAT,
            "status": self.status,
            "error": self.error,
            "fingerprint": fingerprint(folder.settings),
            "settings": folder.settings,
            "counts": {
                "files": sum(tally.is_complete for tally in tallies.values()),
                "passages": sum(tally.count for tally in tallies.values()),
                "characters": sum(tally.characters for tally in tallies.values()),
                "marks": sum(tally.marks for tally in tallies.values()),
            },
            "failures": [{"file": origin, "cause": cause} for origin, cause in self.failures.items()],
            "failed_passages": [
                {"source": name, "passage": passage, "cause": cause, "part": part.location.url.rpartition("/")[2]}
                for part in folder.parts.values()
                for name, tally in part.tallies.items()
                for passage, cause in tally.errors
            ],
            "notes": list(self.notes),
            "run": {
                "characters": self.characters,
                "seconds": round(time.monotonic() - self.started, 2),
                "stage_seconds": {stage: round(seconds, 2) for stage, seconds in self.stage_seconds.items()},
                "actors": self.actors,
            },
        }
        text = json.dumps(content, ensure_ascii=False, indent=2)
        folder.write("summary.json", f"{text}\n".encode(errors="backslashreplace"))
