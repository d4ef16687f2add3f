"""The vLLM engine. The experts of a process share one base, each through a `LoRARequest`."""

import os
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from speado.encoder.checkpoint import read_json
from speado.errors import SpeadoError
from speado.experts.generative.base import Base
from speado.experts.generative.engine import RANKS, Answers, Requests
from speado.experts.generative.vllm_constraint import extra_arguments
from speado.experts.loading import Runtime
from speado.text.arrays import Spans, bounds_of

ENVIRONMENT = {
    # Left alone, vLLM reports its use, finds its address by a route to the outside, and listens there.
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # stdout is for the text
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # the caller is a worker already, or a script that must not be run again
}
# The runner on a GPU, and the older one of builds for CPUs, take processors of different kinds.
GPU_PROCESSOR = "speado.experts.generative.vllm_gpu:CopyProcessor"
CPU_PROCESSOR = "speado.experts.generative.vllm_cpu:CopyProcessor"
LORA_RANKS = (16, 32, 64, 128, 256, 512)

_adapter_numbers = count(1)


@cache
def _start(base: Base, rank: int | None, runtime: Runtime) -> Any:
    on_gpu = torch.cuda.is_available()
    os.environ.update({**ENVIRONMENT, **os.environ, "VLLM_USE_V2_MODEL_RUNNER": str(int(on_gpu))})
    from llvmlite.binding import ffi
    from vllm import LLM

    # A CPU build starts by reading `vars()` of every loaded global, which Numba's library handle takes for a symbol.
    ffi.lib._fntab["__dict__"] = {}
    return LLM(
        base.name,
        trust_remote_code=False,
        generation_config="vllm",  # a base's own may ask for a penalty on repeating, and an answer is a repetition
        dtype="bfloat16" if on_gpu else "float32",
        enforce_eager=not on_gpu,
        max_model_len=base.context,
        tensor_parallel_size=runtime.tensor_parallel,
        gpu_memory_utilization=0.85 * runtime.gpu_share,
        logits_processors=[GPU_PROCESSOR if on_gpu else CPU_PROCESSOR],
        logprobs_mode="processed_logprobs",
        **({"enable_lora": True, "max_lora_rank": rank} if rank else {}),
    )


class VllmEngine:
    def __init__(self, base: Base, adapter: Path | None, end: str, runtime: Runtime) -> None:
        rank = read_json(adapter / "adapter_config.json")["r"] if adapter else None
        try:
            self._llm = _start(base, rank and next((size for size in LORA_RANKS if size >= rank), rank), runtime)
        except (ImportError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise SpeadoError(f"vLLM cannot start {base.name}: {cause}. Try --engine transformers") from error
        from vllm.lora.request import LoRARequest

        self._base, self._end, number = base, end, next(_adapter_numbers)
        self._adapter = adapter and LoRARequest(f"expert{number}", number, str(adapter))

    def answer(self, requests: Requests) -> Answers:
        from vllm import SamplingParams

        sources = requests.sources
        settings = [
            SamplingParams(
                temperature=0,
                max_tokens=limit,
                logprobs=RANKS,
                detokenize=False,
                ignore_eos=True,
                stop_token_ids=[self._base.tokens(self._end).trie.end],
                extra_args=extra_arguments(self._base, self._end, sources.symbols[first:last], state),
            )
            for limit, (first, last), state in zip(
                requests.limits.tolist(), pairwise(sources.bounds), sources.states, strict=True
            )
        ]
        prompts = [{"prompt_token_ids": prompt} for prompt in requests.prompts]
        # One adapter a call: on a CPU, a request without one that is batched with others would get theirs.
        results = self._llm.generate(prompts, settings, lora_request=self._adapter, use_tqdm=False)
        outputs = [result.outputs[0] for result in results]
        bounds = bounds_of([len(output.token_ids) for output in outputs])
        # A step's dictionary has the chosen token first, then the rest by rank.
        steps = [list(step.items())[:RANKS] for output in outputs for step in output.logprobs]
        ranked = np.array([[token for token, _ in step] for step in steps])
        chances = np.exp([[entry.logprob for _, entry in step] for step in steps], dtype=np.float32)
        return Answers(ranked, chances, Spans.between(bounds))
