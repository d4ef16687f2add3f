"""Windows of many lengths in rows of one length, so that training spends next to nothing on padding."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speado.encoder.vocabulary import Vocabulary
from speado.text.arrays import Indices, Spans

ROW = 192  # tokens, unless a window is longer


def pack(ids: NDArray[np.int32], bounds: Indices, vocabulary: Vocabulary) -> tuple[dict[str, Any], Indices]:
    """Lays windows side by side in rows, longest first. Returns the rows and the place in them of each token."""
    prefix, suffix = vocabulary.prefix, vocabulary.suffix
    lengths = np.diff(bounds) + len(prefix) + len(suffix)
    width = -(-max(int(lengths.max()), ROW) // 16) * 16
    used, starts = np.zeros(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    for window in np.argsort(-lengths, kind="stable").tolist():
        row = (used <= width - lengths[window]).argmax()
        starts[window] = row * width + used[row]
        used[row] += lengths[window]

    rows = np.zeros((3, np.count_nonzero(used) * width), np.int64)
    rows[0] = vocabulary.pad_id
    places = Spans(starts + len(prefix), starts + lengths - len(suffix)).indices()
    rows[0, places] = ids
    rows[0, starts[:, None] + np.arange(len(prefix))] = prefix
    rows[0, (starts + lengths)[:, None] + np.arange(-len(suffix), 0)] = suffix
    filled = Spans(starts, starts + lengths).indices()
    rows[1, filled] = np.repeat(np.arange(len(lengths)) + 1, lengths)
    rows[2, filled] = filled - np.repeat(starts, lengths)
    return dict(zip(("ids", "paragraphs", "positions"), torch.from_numpy(rows).view(3, -1, width), strict=True)), places


def run_packed(encoder: Any, embedded: torch.Tensor, batch: dict[str, Any]) -> torch.Tensor:
    """The logits of the tokens at `batch["places"]`. A window sees nothing of the others in its row."""
    sees = batch["paragraphs"][:, None, :, None] == batch["paragraphs"][:, None, None, :]
    mask = torch.where(sees, 0.0, -1e4).to(torch.bfloat16 if torch.is_autocast_enabled() else torch.float32)
    # RoBERTa counts positions from after its padding's.
    tables = (module for name, module in encoder.named_modules() if name.endswith("position_embeddings"))
    padding = next((getattr(table, "padding_idx", None) for table in tables), None)
    positions = batch["positions"] + (0 if padding is None else padding + 1)
    logits = encoder(inputs_embeds=embedded, attention_mask=mask, position_ids=positions).logits
    return logits.flatten(0, 1).index_select(0, batch["places"]).float()
