"""The generative expert: windows of text become prompts, and the answers become a proposal."""

from functools import cache, cached_property
from importlib.util import find_spec
from threading import Lock

import numpy as np
import torch

from speado.encoder.engine import load_engine
from speado.errors import SpeadoError, UsageError
from speado.experts.generative.answers import ALTERNATIVES, candidates
from speado.experts.generative.base import open_base
from speado.experts.generative.constraint import Sources
from speado.experts.generative.drafts import Drafts
from speado.experts.generative.engine import Engine, Requests
from speado.experts.generative.grammar import PARAGRAPH_START
from speado.experts.generative.prompts import Template, spelt
from speado.experts.loading import ExpertSpec, Runtime
from speado.experts.tagging import TaggingExpert
from speado.model import BUNDLED_ENCODER, Manifest
from speado.references.matches import Matches
from speado.text.arrays import Codes, Flags, Floats, Indices, Labels, Spans, bounds_of
from speado.text.characters import Characters
from speado.text.marks import NO_LABEL
from speado.text.proposal import Proposal
from speado.text.windows import windows

SMALLEST_WINDOW = 4
# A character is at most four bytes, with seven marks of three.
MOST_TOKENS_A_CHARACTER = 25
# How likely the LLM is to follow a reference, at one of its marks.
REFERENCE_CHANCE = 0.95
# Stages may run in threads, and their engines share a base, the drafter and the GPU's free memory.
_ENGINE_LOCK = Lock()


def uses_vllm(runtime: Runtime) -> bool:
    if runtime.engine == "auto":
        return torch.cuda.is_available() and find_spec("vllm") is not None
    return runtime.engine == "vllm"


def check_generative(spec: ExpertSpec, runtime: Runtime) -> None:
    """Refuses what would fail to load or to run, without reading weights."""
    manifest, base = spec.model.manifest, open_base(spec.model.manifest.base)
    if runtime.engine not in ("auto", "vllm", "transformers"):
        raise UsageError(f"engine is {runtime.engine!r}: choose from auto, vllm, transformers")
    if runtime.engine == "vllm" and find_spec("vllm") is None:
        raise UsageError("vLLM is not installed: leave out --engine, or `pip install '.[vllm]'` in Speado's checkout")
    if runtime.tensor_parallel != 1 and not (uses_vllm(runtime) and runtime.tensor_parallel > 1):
        raise UsageError(f"--tensor-parallel {runtime.tensor_parallel} needs vLLM and as many GPUs: leave it out")
    if not 0 <= 2 * manifest.context < manifest.window:
        raise SpeadoError(f"The model {spec.model.folder} has a window that is all context: mend its speado.json")
    base.check()
    if not uses_vllm(runtime):
        base.check_attention()
    if adapter := spec.model.adapter(spec.role):
        base.check_adapter(adapter)
    Template.of(manifest.prompt, base.tokenizer).check_fit(base, manifest.window, spec.reads_references)


@cache
def _drafter(threads: int | None) -> TaggingExpert:
    return TaggingExpert(load_engine(BUNDLED_ENCODER, threads=threads), Manifest.window, Manifest.context)


class GenerativeExpert:
    def __init__(self, spec: ExpertSpec, runtime: Runtime) -> None:
        check_generative(spec, runtime)
        self.manifest, self.runtime, self.base = spec.model.manifest, runtime, open_base(spec.model.manifest.base)
        self.template = Template.of(self.manifest.prompt, self.base.tokenizer)
        self.tokens = self.base.tokens(self.template.end)
        self.engine: Engine
        if uses_vllm(runtime):
            from speado.experts.generative.vllm_engine import VllmEngine

            self.engine = VllmEngine(self.base, spec.model.adapter(spec.role), self.template.end, runtime)
        else:
            from speado.experts.generative.transformers_engine import load_transformers

            self.engine = load_transformers(self.base, spec.model.adapter(spec.role), self.tokens.trie, runtime)

    def propose(self, text: Characters, asked: Spans, references: Matches | None) -> Proposal:
        wanted = asked.indices()
        labels = np.zeros((len(wanted), 1 + ALTERNATIVES), np.int16)
        probabilities = np.zeros(labels.shape, np.float32)
        reading = _Reading(self, text, None if references is None else references.labels)
        # Rare characters take several tokens each. A window that outgrows its room is read again in halves.
        left, size, context = asked, self.manifest.window, self.manifest.context
        while len(left.start):
            if size < SMALLEST_WINDOW:
                raise SpeadoError(f"The context of {self.base.name} is too short for this text: take another base")
            seen, kept = windows(left, text.bounds, size, context)
            is_done, found, chances = reading.read(seen, is_retry=left is not asked)
            seen, done, left = seen.only(is_done), kept.only(is_done), kept.only(~is_done)
            rows = done.indices() + np.repeat(bounds_of(seen.lengths)[:-1] - seen.start, done.lengths)
            places = np.searchsorted(wanted, done.indices())
            labels[places], probabilities[places] = found[rows], chances[rows]
            size, context = size // 2, min(context, size // 8)
        return Proposal.of(asked, labels, probabilities)


class _Reading:
    """One batch of text, as one expert reads it."""

    def __init__(self, expert: GenerativeExpert, text: Characters, references: Labels | None) -> None:
        self.expert, self.text, self.references = expert, text, references

    @cached_property
    def codes(self) -> Codes:
        return self.expert.tokens.readable(self.text.codes)

    def read(self, seen: Spans, is_retry: bool) -> tuple[Flags, Labels, Floats]:
        """Which windows were answered to their end, and the candidates for each character of those."""
        tokens, template = self.expert.tokens, self.expert.template
        where, bounds = seen.indices(), bounds_of(seen.lengths)
        examples = None if self.references is None else self.references[where]
        prompts = tokens.of_prompts(template.prompts(self.codes[where], bounds, examples))
        copies = tokens.of_prompts(spelt(self.codes[where], self.text.labels[where], bounds))
        room = self.expert.base.context - np.array([len(prompt) for prompt in prompts])
        least = np.array([len(copy) for copy in copies]) + 2
        limits = np.minimum(room, MOST_TOKENS_A_CHARACTER * seen.lengths + 4 if is_retry else 2 * least + 16)

        is_done = room >= least
        if is_done.any():
            fitting = [prompt for prompt, fits in zip(prompts, is_done, strict=True) if fits]
            requests = self._requests(seen.only(is_done), fitting, limits[is_done])
            with _ENGINE_LOCK:
                answers = self.expert.engine.answer(requests)
            is_whole = answers.ranked[answers.steps.end - 1, 0] == tokens.trie.end
            is_done[is_done] = is_whole
        if not is_done.any():
            return is_done, np.zeros((0, 1 + ALTERNATIVES), np.int16), np.zeros((0, 1 + ALTERNATIVES), np.float32)
        steps = answers.steps.only(is_whole).indices()
        at_start = requests.sources.states[is_whole, 1] == PARAGRAPH_START
        return is_done, *candidates(tokens, answers.ranked[steps], answers.chances[steps], at_start)

    def _requests(self, seen: Spans, prompts: list[list[int]], limits: Indices) -> Requests:
        where, bounds, lead = seen.indices(), bounds_of(seen.lengths), self.expert.template.lead
        codes, own = self.codes[where], self.text.labels[where]
        starts, ends = np.isin(seen.start, self.text.bounds), np.isin(seen.end, self.text.bounds)

        def drafts() -> Drafts:
            guessed, chances = self._guesses(seen)
            return Drafts.of(self.expert.tokens, codes, own, guessed[where], chances[where], bounds, lead)

        return Requests(prompts, limits, Sources.of(codes, own, bounds, lead, starts, ends), drafts)

    def _guesses(self, seen: Spans) -> tuple[Labels, Floats]:
        """A label for each character, with its chance: the reference's where there is one, else the encoder's."""
        known = np.full(len(self.text), NO_LABEL, np.int16) if self.references is None else self.references
        guessed, chances = known.clip(0), np.where(known > 0, REFERENCE_CHANCE, 1).astype(np.float32)
        unknown = Spans.where(seen.flags(len(self.text)) & (known == NO_LABEL), self.text.bounds)
        if len(unknown.start):
            draft = _drafter(self.expert.runtime.threads).propose(self.text, unknown, None)
            guessed[draft.where], chances[draft.where] = draft.labels[:, 0], draft.probabilities[:, 0]
        return guessed, chances
