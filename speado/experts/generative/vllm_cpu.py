"""The copy constraint for vLLM's model runner V1, which is what runs on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from vllm.v1.sample.logits_processor import AdapterLogitsProcessor

from speado.experts.generative.vllm_constraint import constrain, copier_for


class CopyProcessor(AdapterLogitsProcessor):
    def is_argmax_invariant(self) -> bool:
        return False

    def new_req_logits_processor(self, params: Any) -> Callable[[list[int], torch.Tensor], torch.Tensor] | None:
        if (copier := copier_for(params)) is None:
            return None

        def process(written: list[int], logits: torch.Tensor) -> torch.Tensor:
            for token in written[copier.length :]:
                copier.take(token)
            return constrain(logits[None], [0], [copier])[0]

        return process
