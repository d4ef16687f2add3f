"""A transformers model run on rows of unequal progress, laid end to end, over a key-value cache that never grows.

Everything but attention sees one long row with no padding. Attention is ours, given to the model through
`AttentionInterface`: it writes keys and values at each row's own positions, so a rejected guess is simply overwritten.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from speado.text.arrays import Floats, Indices, owners

ATTENTION = "speado_packed"
# Not cuDNN, which plans anew for each shape, and here no two passes have the same.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
ALIGNMENT = 16  # of a mask's rows, for the GPU's kernel


class _Pass(NamedTuple):
    cache: Tensor  # [layer, key or value, row, head, position, feature], for just these rows
    rows: Tensor  # of each token
    columns: Tensor  # its place among its row's tokens in this pass
    positions: Tensor  # and in the whole row
    mask: Tensor


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _: None, *, packed: _Pass, **settings: Any
) -> tuple[Tensor, None]:
    keys, values = packed.cache[module.layer_idx]
    keys[packed.rows, :, packed.positions] = key[0].transpose(0, 1)
    values[packed.rows, :, packed.positions] = value[0].transpose(0, 1)
    # Query heads that share a key head go in as more queries, so the cache is read once and never copied.
    rows, heads, _length, features = keys.shape
    group = query.shape[1] // heads
    queries = query.new_zeros(rows, heads, packed.mask.shape[2] // group, group, features)
    queries[packed.rows, :, packed.columns] = query[0].transpose(0, 1).unflatten(1, (heads, group))
    output = torch.nn.functional.scaled_dot_product_attention(
        queries.flatten(2, 3), keys, values, packed.mask, scale=settings.get("scaling")
    )
    return output.unflatten(2, (-1, group))[packed.rows, :, packed.columns].flatten(1, 2)[None], None


AttentionInterface.register(ATTENTION, _attend)


class PackedModel:
    def __init__(self, model: Any) -> None:
        model.set_attn_implementation(ATTENTION)
        self._body, self._head = model.get_decoder(), model.get_output_embeddings()
        self.device, self._dtype, config = model.device, model.dtype, model.config
        self.parameters = model.num_parameters()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        features = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape, self._group = (config.num_hidden_layers, heads, features), config.num_attention_heads // heads
        self.cache_bytes_per_token = 2 * config.num_hidden_layers * heads * features * self._dtype.itemsize
        self.reserve(0, 0)

    def reserve(self, rows: int, length: int) -> None:
        layers, heads, features = self._shape
        shape = (layers, 2, rows, heads, _aligned(length), features)
        self._cache = torch.zeros(shape, dtype=self._dtype, device=self.device)

    def move(self, sources: Indices, targets: Indices, length: int) -> None:
        """Copies the first `length` positions of some rows over others."""
        source, target = torch.as_tensor(np.stack([sources, targets]), device=self.device)
        for layer in self._cache[..., :length, :]:
            layer[:, target] = layer[:, source]

    def read(self, tokens: Indices, bounds: Indices, first_row: int, starts: Indices) -> Tensor:
        """The last hidden state at each token. Consecutive rows each get a run of tokens, from their `starts` on."""
        row = owners(bounds)
        column = np.arange(len(tokens)) - bounds[row]
        ids, rows, columns, positions = torch.as_tensor(
            np.stack([tokens, row, column, starts[row] + column]), device=self.device
        )
        length = _aligned(int((starts + np.diff(bounds)).max()))
        last_seen = starts[:, None] + np.arange(column.max() + 1).repeat(self._group)
        is_ahead = torch.arange(length, device=self.device) > torch.as_tensor(last_seen, device=self.device)[..., None]
        mask = torch.zeros_like(is_ahead, dtype=self._dtype).masked_fill_(is_ahead, -torch.inf)[:, None]
        cache = self._cache[:, :, first_row : first_row + len(starts), :, :length]
        with sdpa_kernel(KERNELS):
            packed = _Pass(cache, rows, columns, positions, mask)
            return self._body(input_ids=ids[None], position_ids=positions[None], use_cache=False, packed=packed)[0][0]

    def scores(self, hidden: Tensor, options: Indices, bounds: Indices) -> Floats:
        """The logit of each position's options. They are a small part of the vocabulary, and the rest is skipped."""
        tokens, edges = torch.as_tensor(options, device=self.device), torch.as_tensor(bounds, device=self.device)
        is_wanted = torch.zeros(len(self._head.weight), dtype=torch.bool, device=self.device)
        is_wanted[tokens] = True
        bias = None if self._head.bias is None else self._head.bias[is_wanted].float()
        logits = torch.nn.functional.linear(hidden.float(), self._head.weight[is_wanted].float(), bias)
        positions = torch.repeat_interleave(edges.diff(), output_size=len(options))
        return logits[positions, is_wanted.cumsum(0)[tokens] - 1].cpu().numpy()


def _aligned(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT
