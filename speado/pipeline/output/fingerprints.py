"""What decided the marks in an output folder, so that one folder never mixes two settings."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from speado.errors import UsageError
from speado.pipeline.stages import Ask, LookUp, Stage


def describe(stages: Sequence[Stage]) -> dict[str, Any]:
    """By the name of the option. Models and references count by their content, not by where they lie."""
    settings = stages[0].settings
    asks = [stage for stage in stages if isinstance(stage, Ask)]
    words = None
    if settings.words:
        from speado.words.model import WordModel

        words = WordModel.open(None).fingerprint()
    return {
        "model": fingerprint([ask.spec.model.fingerprint(ask.spec.role) for ask in asks]),
        "experts": [[ask.spec.role, "everything" if ask.about_everything else "doubts"] for ask in asks],
        "references": next((stage.index.fingerprint() for stage in stages if isinstance(stage, LookUp)), None),
        "existing": settings.existing,
        "marks": settings.marks,
        "quotes": settings.quotes,
        "words": words,
    }


def fingerprint(description: object) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def refuse_change(folder: object, old: dict[str, Any], new: dict[str, Any]) -> None:
    def as_before(name: str) -> str:
        value = old.get(name)
        if name == "existing":
            return {"replace": "--repunctuate", "upgrade": "--upgrade"}.get(str(value), "no --repunctuate or --upgrade")
        if value is None:
            return f"no --{name}"
        if name in ("model", "experts", "references", "words"):  # their values would mean nothing to a user
            return f"different --{name}" if new[name] else f"--{name}"
        return f"--{name} {value}"

    if changed := [as_before(name) for name in new if old.get(name) != new[name]]:
        raise UsageError(
            f"{folder} was punctuated with {', '.join(changed)}: "
            "go back to that to resume it, or choose a new folder with -o"
        )
