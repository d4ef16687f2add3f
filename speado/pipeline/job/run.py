"""The corpus job: from inputs to an output folder, doing only what the folder lacks."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from speado.errors import SpeadoError, UsageError
from speado.formats.document import ReadOptions
from speado.pipeline.cluster import named_cluster, refuse_transient
from speado.pipeline.corrections.correcting import reapply
from speado.pipeline.job.progress import Progress
from speado.pipeline.job.revisions import reconcile
from speado.pipeline.job.runners import InProcess, Recipe
from speado.pipeline.job.units import cause_of
from speado.pipeline.job.work import Work
from speado.pipeline.locations import Location
from speado.pipeline.output.fingerprints import describe, refuse_change
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.sources import STATE, Source, survey
from speado.pipeline.output.summary import Summary
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Stage, stages_for
from speado.references.urls import with_password

# This process is done with so little before Ray would have started.
SMALL_JOB_BYTES = 150_000
# Left by a run that died doing its work itself. If a passage killed it, only workers of their own can get past that.
RISK = f"{STATE}/working-in-process"


def run_job(
    inputs: Sequence[str | Path],
    output: str | Path,
    settings: Settings | None = None,
    reading: ReadOptions | None = None,
    *,
    address: str | None = None,
    gpus: int = 0,
    stages_for: Callable[[Settings], list[Stage]] = stages_for,
) -> Summary:
    """Raises SpeadoError if the job cannot go on. Inputs that fail by themselves are in the summary."""
    summary, folder = Summary(), OutputFolder(output)
    if gpus and not named_cluster(address):
        raise UsageError("--gpus asks a cluster for more workers: name one with --address. Local GPUs are used anyway")
    refuse_transient(folder.root)
    recipe = Recipe(_anchored(settings or Settings()), stages_for)
    stages = recipe.stages()
    for stage in stages:
        stage.check()
    description = describe(stages)

    with folder.locked(), Progress() as progress:
        if folder.parts:
            refuse_change(folder.root, folder.settings, description)
        found = survey(map(str, inputs), folder.root, reading or ReadOptions(), folder.sources)
        _tell(reconcile(folder, found), summary, progress)
        folder.begin(description, found.sources)
        work = Work(folder, found.sources, summary, progress)
        work.report(found.failures)
        with _recorded(summary, folder):
            left = work.unfinished()
            is_small = sum(source.size for source in left) <= SMALL_JOB_BYTES and not (folder.root / RISK).is_file()
            if left and (named_cluster(address) or not is_small):
                from speado.pipeline.job.ray_job import on_ray

                seen = _must_be_seen(inputs, folder, recipe.settings)
                with on_ray(recipe, address, gpus, seen, progress.say) as runner:
                    work.do(runner, with_words=recipe.settings.words)
            else:
                with _at_risk(folder):
                    work.do(InProcess(stages), with_words=recipe.settings.words)
            (folder.root / RISK).delete()
            _conclude(folder, found.sources, summary, progress)
    return summary


def _anchored(settings: Settings) -> Settings:
    """A worker has another working directory and another environment."""

    def absolute(location: str) -> str:
        return location if "://" in location else Location.of(location).url

    return replace(
        settings,
        model=settings.model and absolute(settings.model),
        experts=tuple(absolute(name) if "/" in name else name for name in settings.experts),
        references=settings.references and with_password(absolute(settings.references)),
    )


def _must_be_seen(inputs: Sequence[str | Path], folder: OutputFolder, settings: Settings) -> list[Location]:
    paths = [it for it in (settings.model, settings.references, *settings.experts) if it and it.startswith("/")]
    given = map(Location.of, [*inputs, *paths])
    return [folder.state / "job.json", *(location for location in given if location.is_file() or location.is_folder())]


@contextmanager
def _at_risk(folder: OutputFolder) -> Iterator[None]:
    folder.write(RISK, b"")
    try:
        yield
    finally:
        (folder.root / RISK).delete()


@contextmanager
def _recorded(summary: Summary, folder: OutputFolder) -> Iterator[None]:
    summary.write(folder)
    try:
        yield
    except BaseException as error:
        summary.status, summary.error = "stopped", cause_of(error)
        with suppress(OSError, SpeadoError):  # the disk may be what stopped it
            summary.write(folder)
        raise
    summary.write(folder)


def _tell(notes: Sequence[str], summary: Summary, progress: Progress) -> None:
    for note in notes:
        summary.notes[note] = None
        progress.say(note)


def _conclude(folder: OutputFolder, sources: Sequence[Source], summary: Summary, progress: Progress) -> None:
    _tell(reapply(folder), summary, progress)
    tallies = folder.tallies()
    done = [source for source in sources if source.name in tallies and source.origin not in summary.failures]
    errors = [(source, *error) for source in done for error in tallies[source.name].errors]
    for source, passage, cause in errors:
        progress.say(f"speado: {source.origin}: passage {passage} is kept unpunctuated: {cause}")
    summary.status = "incomplete" if summary.failures or errors else "complete"
    work = f"{summary.characters:,} characters in {time.monotonic() - summary.started:.0f} s"
    files = f"{len(done):,} {'file' if len(done) == 1 else 'files'} done"
    files += f", {len(summary.failures):,} failed" if summary.failures else ""
    progress.say(f"{folder.root}: {files}. This run: {work if summary.characters else 'no new text'}.")
