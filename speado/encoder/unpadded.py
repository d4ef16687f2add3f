"""The bundled architecture's forward pass on a GPU, over windows laid end to end.

Only attention sees the windows. All that lies between two attentions is one function of a matrix of tokens, so it is
compiled once for every layer, batch and expert.
"""

import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import gelu, layer_norm, linear

from speado.encoder.tagger import HEAD, Tagger
from speado.encoder.torch_engine import Windows

# On an H100, compiling takes as long as this many tokens do without it. So a small input never waits for it.
COMPILE_AFTER_TOKENS = 30_000_000
# Below this the GPU waits for Python either way, and odd sizes would be compiled all over again.
SMALL_BATCH_TOKENS = 4096


class Unpadded:
    def __init__(self, tagger: Tagger, device: torch.device, dtype: torch.dtype) -> None:
        def load(weight: Any) -> Tensor:
            return torch.from_numpy(weight).to(device, dtype)

        self.labels, self.max_tokens = tagger.labels, tagger.max_tokens
        self.tokens_until_compiled: float = COMPILE_AFTER_TOKENS
        self._epsilon: float = tagger.config["norm_eps"]
        self._embeddings = load(tagger.embeddings())
        self._hints = None if tagger.hints is None else load(tagger.hints)
        self._layers = [[load(weight) for weight in layer] for layer in tagger.layers()]
        self._head = [load(weight) for weight in tagger.head()]
        cos, sin = np.hsplit(tagger.rotations(), 2)
        self._rotations = load(np.hstack([cos, cos, -sin, sin])).view(-1, 2, 1, 2, HEAD // 2)

    def __call__(self, windows: Windows) -> Tensor:
        self.tokens_until_compiled -= len(windows.ids)
        if self.tokens_until_compiled < 0 and len(windows.ids) >= SMALL_BATCH_TOKENS:
            from torch._dynamo.exc import TorchDynamoException

            try:
                return self._logits(windows, *_compiled())
            except TorchDynamoException as error:  # Triton needs a C compiler, which many GPU images lack.
                warnings.warn(f"The GPU runs slower, since compiling failed: {error}", stacklevel=1)
                self.tokens_until_compiled = math.inf
        return self._logits(windows, _before_attention, _after_attention)

    def _logits(self, windows: Windows, before: Any, after: Any) -> Tensor:
        bounds, longest = windows.bounds, windows.longest
        states, rotations = self._embeddings[windows.ids], self._rotations[windows.position]
        if self._hints is not None:
            states += self._hints[windows.hints]
        states = normal = _normalise(states, self._layers[0][0], self._epsilon)
        final_norm, dense, head_norm, classifier, bias = self._head
        next_norms = [layer[0] for layer in self._layers[1:]] + [final_norm]
        for (_, attention_in, *rest), next_norm in zip(self._layers, next_norms, strict=True):
            queries, keys, values = before(normal, attention_in, rotations)
            attended: Any = varlen_attn(queries, keys, values, bounds, bounds, longest, longest)
            states, normal = after(states, attended.flatten(1), *rest, next_norm, self._epsilon)
        return linear(_normalise(gelu(linear(normal, dense)), head_norm, self._epsilon), classifier, bias)


def _normalise(states: Tensor, gains: Tensor, epsilon: float) -> Tensor:
    return layer_norm(states, gains.shape, gains, eps=epsilon)


def _before_attention(normal: Tensor, weights: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    heads = linear(normal, weights).unflatten(1, (-1, 2, HEAD // 2))
    count = heads.shape[1] // 3
    turning = heads[:, : 2 * count]
    turned = torch.addcmul(turning * rotations[:, 0], turning.flip(2), rotations[:, 1]).flatten(2)
    return turned[:, :count], turned[:, count:], heads[:, 2 * count :].flatten(2)


def _after_attention(
    states: Tensor,
    attended: Tensor,
    attention_out: Tensor,
    mlp_norm: Tensor,
    mlp_in: Tensor,
    mlp_out: Tensor,
    next_norm: Tensor,
    epsilon: float,
) -> tuple[Tensor, Tensor]:
    states = states + linear(attended, attention_out)
    normal = _normalise(states, mlp_norm, epsilon)
    activation, gate = (linear(normal, half) for half in mlp_in.chunk(2))
    states = states + linear(gelu(activation) * gate, mlp_out)
    return states, _normalise(states, next_norm, epsilon)


@cache
def _compiled() -> tuple[Any, Any]:
    def compile(function: Any, token_arguments: list[int]) -> Any:
        """With the number of tokens as the only size that varies."""
        compiled = torch.compile(function, fullgraph=True)

        def run(*arguments: Any) -> Any:
            for index in token_arguments:
                torch._dynamo.maybe_mark_dynamic(arguments[index], 0)
            return compiled(*arguments)

        return run

    return compile(_before_attention, [0, 2]), compile(_after_attention, [0, 1])
