"""What the corpus job costs beside its model.

python benchmarks/pipeline.py plumbing   the stripped corpus, and a tenth of it, with an expert that costs nothing
python benchmarks/pipeline.py ray        the bundled model on Ray, against the same model in one process
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq

from speado.encoder.engine import usable_cpus
from speado.experts.loading import ExpertSpec
from speado.formats.document import ReadOptions
from speado.model import PLAIN, Manifest, Model
from speado.pipeline.job.run import run_job
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Ask, Chunk, Reduce, stages_for
from speado.text.marks import MARKS, parse_label
from speado.text.passages import Passages
from speado.text.proposal import Proposal

SHARED = Path(__file__).resolve().parents[2] / "shared"
# About as dense as real marks, with pairs to balance.
LABELS = {"_": 790, "_，": 110, "_。": 60, "_、": 10, "_：": 10, "“_": 7, "_。”": 7, "《_": 3, "_》": 3}


class TrivialExpert:
    """Each character has its fixed candidates."""

    def __init__(self):
        random, labels = np.random.default_rng(0), np.int16([parse_label(name) for name in LABELS])
        self.labels = random.choice(labels, (4096, 6))
        self.labels[:, 0] = random.choice(labels, 4096, p=np.divide(list(LABELS.values()), 1000))
        self.chances = np.tile(np.float32([0.8, 0.1, 0.05, 0.03, 0.01, 0.01]), (4096, 1))
        self.chances[(self.labels[:, 0] == 0) & (random.random(4096) < 0.8)] = [1, 0, 0, 0, 0, 0]

    def propose(self, text, asked, references):
        rows = text.codes[asked.indices()] & 4095
        return Proposal.of(asked, self.labels.take(rows, 0), self.chances.take(rows, 0))


class AskTrivial(Ask):
    def load(self):
        self.expert = TrivialExpert()


def trivial_stages(settings):
    spec = ExpertSpec(PLAIN, Model(Path(), Manifest(base="trivial"), has_adapters=False), PLAIN)
    return [Chunk(settings), AskTrivial(settings, spec, True), Reduce(settings, [spec])]


def job(inputs, output, settings, stages):
    import ray

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the workers cannot import this script
    run_job([inputs], output, settings, ReadOptions(lines="passages"), address="local", stages_for=stages)


def measure(inputs, settings, stages, with_memory=True):
    """Runs a job in a new process. Memory and CPU time are those of all its processes, Ray's own included."""
    output = inputs.with_name(f"{inputs.stem}-out")
    process = multiprocessing.get_context("spawn").Process(target=job, args=(inputs, output, settings, stages))
    started, peak, cpu = time.monotonic(), Counter(), {}
    process.start()
    root = psutil.Process(process.pid)
    while process.is_alive():
        memory = Counter()
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                if with_memory:  # reading it takes a few per cent of a core
                    memory[member.name()] += member.memory_full_info().pss >> 20
                cpu[member.pid] = sum(member.cpu_times()[:2])
        peak = max(peak, memory, key=Counter.total)
        process.join(2)
    summary = json.loads((output / "summary.json").read_bytes())
    assert summary["status"] == "complete"
    return summary["run"] | {"seconds": time.monotonic() - started, "cpu": sum(cpu.values()), "peak": peak}


def strip_corpus(folder, every, layout):
    """Every so-manieth chapter: as a text file for each book, or in the corpus's own four Parquet files."""
    folder.mkdir()
    for shard in sorted(SHARED.glob("corpus/*.parquet")):
        rows = pq.read_table(shard, columns=["book", "text"])
        rows = rows.take(np.arange(0, len(rows), every))
        rows = rows.set_column(1, "text", pc.replace_substring_regex(rows["text"], f"[{MARKS}]", ""))
        if layout == "parquet":
            pq.write_table(rows, folder / shard.name)
            continue
        for number, chapters in enumerate(rows.group_by("book").aggregate([("text", "list")])["text_list"]):
            (folder / f"{shard.stem}-{number}.txt").write_text("\n".join(chapters.as_py()), "utf-8")
    return folder


def plumbing(scratch, layout):
    peaks = []
    for every in (10, 1):
        run = measure(strip_corpus(scratch / f"every-{every}", every, layout), Settings(), trivial_stages)
        peaks.append(run["peak"].total())
        print(
            f"{run['characters']:,} characters in {run['seconds']:.0f} s, start-up included: "
            f"{run['characters'] / run['seconds'] / usable_cpus():,.0f} a second a core, "
            f"{run['characters'] / run['cpu']:,.0f} a CPU second; peak memory {peaks[-1]:,} MiB\n"
            f"  seconds by stage: {run['stage_seconds']}\n  MiB by kind of process: {dict(run['peak'].most_common(5))}"
        )
    print(f"Peak memory, the whole against a tenth: {peaks[1] / peaks[0]:.2f}")


def ray_against_process(scratch, characters, settings):
    text = "\n".join(path.read_text("utf-8") for path in sorted(SHARED.glob("validation/*.txt")))
    text = text.translate(dict.fromkeys(map(ord, MARKS)))
    lines = (text * (characters // len(text) + 1))[:characters].split("\n")
    runner, sample = LocalRunner(settings), Passages.of(lines[::4])
    runner.marks(Passages.of(lines[:50]))
    started, cpu_started = time.monotonic(), time.process_time()
    runner.marks(sample)
    here, here_cpu = len(sample.codes) / np.array([time.monotonic() - started, time.process_time() - cpu_started])

    runs = []
    for name, part in (("start-up.txt", lines[:10]), ("whole.txt", lines)):
        (scratch / name).write_text("\n".join(part), "utf-8")
        runs.append(measure(scratch / name, settings, stages_for, with_memory=False))
    extra = {name: runs[1][name] - runs[0][name] for name in ("characters", "seconds", "cpu")}
    on_ray, on_ray_cpu = extra["characters"] / extra["seconds"], extra["characters"] / extra["cpu"]
    print(f"In one process: {here:,.0f} characters/s, {here_cpu:,.0f} a CPU second")
    print(f"On Ray: {on_ray:,.0f} characters/s, {on_ray_cpu:,.0f} a CPU second")
    print(f"Ray's start-up and shutdown, left out above: {runs[0]['seconds']:.0f} s, {runs[0]['cpu']:.0f} CPU seconds")
    print(f"Ray keeps {on_ray / here:.0%} of the speed, and {on_ray_cpu / here_cpu:.0%} by CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["plumbing", "ray"])
    parser.add_argument("--layout", choices=["books", "parquet"], default="books", help="for plumbing")
    parser.add_argument("--characters", type=int, default=500_000, help="for ray")
    parser.add_argument("--model", help="for ray")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "plumbing":
            plumbing(Path(scratch), given.layout)
        else:
            ray_against_process(Path(scratch), given.characters, Settings(model=given.model))
