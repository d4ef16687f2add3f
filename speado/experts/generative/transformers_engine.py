"""The transformers engine: continuous batching, in which each pass verifies a stretch of every row's draft."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from speado.experts.generative.base import Base
from speado.experts.generative.drafts import plan, verify
from speado.experts.generative.engine import RANKS, Answers, Requests
from speado.experts.generative.grammar import grammar
from speado.experts.generative.packed import PackedModel
from speado.experts.generative.tokens import Trie
from speado.experts.loading import Runtime
from speado.text.arrays import Indices, Spans, batches, bounds_of

# However small the model, the host takes about 2 µs to list a position's options, and a pass some milliseconds.
MOST_IDLE_TOKENS = 4096


@dataclass(frozen=True)
class Pace:
    """How much a pass takes on. It changes the speed alone."""

    rows: int
    reach: int  # the most positions of a row in one pass; 1 is decoding without a draft
    prompt_tokens: int  # read in one pass
    idle_work: float  # parameters times tokens that a pass gets through in the time that it takes anyway
    risk: float = 0.7  # -log of the least chance that makes a guess worth its time

    def most_risk(self, parameters: int, rows: int) -> float:
        """While tokens cost time, a guess needs a good chance. While they are free, a faint one will do."""
        return max(self.risk, min(self.idle_work / parameters, MOST_IDLE_TOKENS) / rows / 8)


CPU_PACE, GPU_PACE = Pace(24, 8, 1024, 1e9, risk=0.45), Pace(1024, 48, 32768, 2e12)
CPU_CACHE_BYTES = 2e9


class TransformersEngine:
    def __init__(self, model: PackedModel, trie: Trie, gpu_share: float = 1.0) -> None:
        self.model, self.trie, self.gpu_share = model, trie, gpu_share
        self.pace = GPU_PACE if model.device.type == "cuda" else CPU_PACE
        self.passes = self.positions = 0  # so far, prompts aside

    @torch.inference_mode()
    def answer(self, requests: Requests) -> Answers:
        lengths = np.array([len(prompt) for prompt in requests.prompts])
        longest = int((lengths + requests.limits).max())
        capacity = min(self.pace.rows, len(lengths), self._cache_bytes() // self.model.cache_bytes_per_token // longest)
        while True:
            try:
                self.model.reserve(max(capacity, 1), longest)
                return self._decode(requests, lengths, max(capacity, 1))
            except torch.OutOfMemoryError:
                if capacity <= 1:
                    raise
                capacity //= 2
                self.pace = replace(self.pace, rows=capacity, prompt_tokens=max(self.pace.prompt_tokens // 2, 1))
            finally:
                self.model.reserve(0, 0)
                torch.cuda.empty_cache()  # for the other experts

    def _cache_bytes(self) -> int:
        if self.model.device.type != "cuda":
            return int(CPU_CACHE_BYTES)
        return int(0.6 * self.gpu_share * torch.cuda.mem_get_info(self.model.device)[0])

    def _decode(self, requests: Requests, lengths: Indices, capacity: int) -> Answers:
        constraint, drafts = (self.trie, grammar(), requests.sources.symbols), requests.drafts()
        states, last = requests.sources.states.copy(), np.array([prompt[-1] for prompt in requests.prompts])
        places, written = bounds_of(requests.limits), np.zeros(len(lengths), np.int64)
        ranked, chances = np.zeros((places[-1], RANKS), np.int64), np.zeros((places[-1], RANKS), np.float32)
        # Longest first, so that neighbours are alike in length and the last to finish are short.
        waiting, active = np.argsort(-lengths, kind="stable"), np.zeros(0, np.int64)
        while len(waiting) or len(active):
            if len(waiting) and len(active) <= 0.75 * capacity:
                joining, waiting = np.split(waiting, [capacity - len(active)])
                self._read_prompts([requests.prompts[request][:-1] for request in joining], len(active))
                active = np.append(active, joining)

            reach = np.minimum(requests.limits[active] - written[active], self.pace.reach)
            risk = self.pace.most_risk(self.model.parameters, len(active))
            planned = plan(*constraint, drafts, states[active], last[active], reach, risk)
            hidden = self.model.read(planned.tokens, planned.bounds, 0, lengths[active] - 1 + written[active])
            scores = self.model.scores(hidden, planned.options, planned.option_bounds)
            ends = places[active] + written[active]
            gained, states[active] = verify(*constraint, planned, scores, ends, ranked, chances)
            written[active] += gained
            last[active] = ranked[ends + gained - 1, 0]
            self.passes, self.positions = self.passes + 1, self.positions + len(planned.tokens)

            goes_on = (last[active] != self.trie.end) & (written[active] < requests.limits[active])
            active = self._close_up(active, goes_on, lengths + written)
        return Answers(ranked, chances, Spans(places[:-1], places[:-1] + written))

    def _read_prompts(self, prompts: list[list[int]], first_row: int) -> None:
        bounds = bounds_of([len(prompt) for prompt in prompts])
        for part in batches(bounds, self.pace.prompt_tokens):
            tokens = np.fromiter(chain.from_iterable(prompts[part]), np.int64)
            edges = bounds[part.start : part.stop + 1] - bounds[part.start]
            self.model.read(tokens, edges, first_row + part.start, np.zeros(len(edges) - 1, np.int64))

    def _close_up(self, active: Indices, goes_on: np.ndarray, lengths: Indices) -> Indices:
        """Moves the last rows into the places of those that finished, so that attention reads one block."""
        count = int(goes_on.sum())
        holes, movers = np.flatnonzero(~goes_on[:count]), count + np.flatnonzero(goes_on[count:])
        if len(holes):
            self.model.move(movers, holes, int(lengths[active[movers]].max()))
            active[holes] = active[movers]
        return active[:count]


class _SharedEngine(TransformersEngine):
    """One of several adapters on a base that is too large to load for each."""

    def __init__(self, shared: Any, adapter: Path, trie: Trie, gpu_share: float) -> None:
        self._shared, self._name = shared, f"expert{len(getattr(shared, 'peft_config', ()))}"
        shared.load_adapter(str(adapter), adapter_name=self._name)
        super().__init__(PackedModel(shared.eval()), trie, gpu_share)

    def answer(self, requests: Requests) -> Answers:
        self._shared.set_adapter(self._name)
        return super().answer(requests)


def merged_model(base: Base, adapter: Path | None) -> Any:
    """In bfloat16 on a GPU, and in float32 elsewhere."""
    from peft import PeftModel

    if adapter is None:
        return _placed(base.load(_precision()))
    return _placed(PeftModel.from_pretrained(base.load(torch.float32), str(adapter)).merge_and_unload())


@cache
def _shared_model(base: Base) -> Any:
    return _placed(base.load(_precision()))


def _precision() -> torch.dtype:
    return torch.bfloat16 if torch.cuda.is_available() else torch.float32


def _placed(model: Any) -> Any:
    for parameter in model.parameters():  # and not the buffers: rotary frequencies need float32
        parameter.data = parameter.data.to(_precision())
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def load_transformers(base: Base, adapter: Path | None, trie: Trie, runtime: Runtime) -> TransformersEngine:
    if runtime.threads:
        torch.set_num_threads(runtime.threads)
    if adapter and base.is_large:
        return _SharedEngine(_shared_model(base), adapter, trie, runtime.gpu_share)
    return TransformersEngine(PackedModel(merged_model(base, adapter)), trie, runtime.gpu_share)
