"""The copy constraint for vLLM's model runner V2, which is what runs on a GPU."""

from typing import Any

import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcessor, LogitsProcRequestState

from speado.experts.generative.constraint import Copier
from speado.experts.generative.vllm_constraint import constrain, copier_for


class CopyProcessor(LogitsProcessor):
    def __init__(self, vllm_config: Any, req_states: LogitsProcRequestState) -> None:
        self._requests = req_states
        self._copiers: dict[int, Copier | None] = {}

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self._copiers[req_idx] = copier_for(sampling_params)
        return self._copiers[req_idx] is not None

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        slots = ctx.expanded_idx_mapping.tolist()
        ours = [(row, slot, copier) for row, slot in enumerate(slots) if (copier := self._copiers.get(slot))]
        if not ours:
            return logits
        # One token is new as a rule: none while a prompt is read, and all when a request resumes.
        starts, ends = self._requests.prompt_len.np, self._requests.total_len.gpu.tolist()
        new = [(slot, at, copier) for _, slot, copier in ours for at in range(starts[slot] + copier.length, ends[slot])]
        tokens = self._requests.all_token_ids.gpu[[slot for slot, _, _ in new], [at for _, at, _ in new]]
        for (_, _, copier), token in zip(new, tokens.tolist(), strict=True):
            copier.take(token)
        return constrain(logits, [row for row, _, _ in ours], [copier for _, _, copier in ours])
