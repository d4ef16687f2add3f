"""Experts that follow a rule and cost nothing, and a driver that runs a job with them in a process of its own."""

import argparse
import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from speado.errors import SpeadoError
from speado.experts.loading import ExpertSpec
from speado.model import EXPERTS, Manifest, Model
from speado.pipeline.job import commits, run
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Ask, Chunk, LookUp, Reduce
from speado.text.marks import NO_LABEL, parse_label
from speado.text.proposal import Proposal

POISON = "鴆"  # no expert survives it
LETHAL = "殛"  # and no expert's process survives this
CHARACTERS = "天地玄黃宇宙洪荒日月盈昃辰宿列張寒來暑往秋收冬藏閏餘成歲律呂調陽也"


def lines(count, seed=0, length=40):
    choose = random.Random(seed).choices
    return ["".join(choose(CHARACTERS, k=length)) for _ in range(count)]


def expected(line):
    return line.replace("也", "也。")


class RuleExpert:
    """A full stop after each 也, unless a reference says otherwise."""

    def propose(self, text, asked, references):
        if ord(POISON) in text.codes:
            raise ValueError("poisoned")
        if ord(LETHAL) in text.codes:
            os.kill(os.getpid(), signal.SIGKILL)
        labels = np.where(text.codes == ord("也"), parse_label("_。"), text.labels)
        if references is not None:
            labels = np.where(references.labels == NO_LABEL, labels, references.labels)
        labels = labels[asked.indices(), None].astype(np.int16)
        return Proposal.of(asked, labels, np.ones(labels.shape, np.float32))


class AskRule(Ask):
    def load(self):
        if log := os.environ.get("RIG_LOADS"):
            with Path(log).open("a") as file:
                print(self.name, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES") or "-", file=file)
        self.expert = RuleExpert()

    def __call__(self, batch):
        if self.name == "plain" and (speed := os.environ.get("RIG_SPEED")):
            time.sleep(len(batch.text) / float(speed))
            with suppress(FileNotFoundError):  # the first actor to find this file is killed at its work
                Path(os.environ["RIG_LOADS"]).with_name("kill").unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        super().__call__(batch)


def rule_stages(settings):
    model = Model(Path(), Manifest(base="no model"), has_adapters=False)
    specs = [ExpertSpec(name, model, name) for name in settings.experts or EXPERTS]
    asks = [AskRule(settings, spec, bool(settings.experts) or spec is specs[0]) for spec in specs]
    return [Chunk(settings), *([LookUp(settings)] if settings.references else []), *asks, Reduce(settings, specs)]


def read_rows(output, *columns, **options):
    """As a user would read them, in order."""
    rows = pq.read_table(f"{output}/parquet", **options).sort_by([("source", "ascending"), ("passage", "ascending")])
    return list(zip(*(rows[column].to_pylist() for column in columns), strict=True))


def main():
    parser = argparse.ArgumentParser()
    for name in ("input", "output", "--address", "--references"):
        parser.add_argument(name)
    parser.add_argument("--gpus", type=int, default=0)
    given = parser.parse_args()
    commits.COMMIT_SECONDS = 0.5
    try:
        options = {"address": given.address, "gpus": given.gpus, "stages_for": rule_stages}
        summary = run.run_job([given.input], given.output, Settings(references=given.references), **options)
    except SpeadoError as error:
        sys.exit(f"speado: {error}")
    sys.exit(not summary.is_clean)


if __name__ == "__main__":
    main()
