"""Any Hugging Face encoder's forward pass, through transformers."""

from pathlib import Path
from typing import Any

import torch

from speado.encoder.checkpoint import read_json
from speado.encoder.pretrained import head_labels, load_base
from speado.encoder.tagger import MAX_TOKENS, read_hints
from speado.encoder.torch_engine import Windows
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError


class Padded:
    def __init__(
        self, base: str, adapter: Path | None, vocabulary: Vocabulary, device: torch.device, dtype: torch.dtype
    ) -> None:
        model: Any = load_base(base, read_json(adapter / "labels.json") if adapter else None)
        self.labels, self._vocabulary = head_labels(model), vocabulary
        self._extra = len(vocabulary.prefix) + len(vocabulary.suffix)
        self.max_tokens: int = min(MAX_TOKENS, model.config.max_position_embeddings) - self._extra
        self._model = (_merged(model, adapter) if adapter else model).to(device, dtype).eval()
        hints = read_hints(adapter)
        self._hints = None if hints is None else torch.tensor(hints, device=device, dtype=dtype)

    def __call__(self, windows: Windows) -> torch.Tensor:
        vocabulary, lengths = self._vocabulary, windows.bounds.diff()[:, None]
        columns = torch.arange(windows.longest + self._extra, device=lengths.device)
        places = windows.window, windows.position + len(vocabulary.prefix)
        ids = windows.ids.new_full((len(lengths), len(columns)), vocabulary.pad_id)
        ids[places] = windows.ids
        for column, token in enumerate(vocabulary.prefix):
            ids[:, column] = token
        for column, token in enumerate(vocabulary.suffix, len(vocabulary.prefix)):
            ids.masked_fill_(columns == lengths + column, token)
        embedded = self._model.get_input_embeddings()(ids)
        if self._hints is not None:
            embedded += self._hints[torch.zeros_like(ids).index_put_(places, windows.hints)]
        return self._model(inputs_embeds=embedded, attention_mask=columns < lengths + self._extra).logits[places]


def _merged(model: Any, adapter: Path) -> Any:
    from peft import PeftModel

    # PEFT would look for a missing file on the Hugging Face Hub, or load a pickle in its place.
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        if not (adapter / name).is_file():
            raise SpeadoError(f"{adapter / name}: not found. Copy or train the model again.")
    try:
        return PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
    except (KeyError, RuntimeError, ValueError) as error:
        raise SpeadoError(f"{adapter}: does not fit its base. Check the base, or train the model again.") from error
