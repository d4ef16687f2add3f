"""Any Hugging Face encoder, through transformers."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from speado.encoder.checkpoint import read_json, read_tensors
from speado.encoder.engine import Top
from speado.encoder.pretrained import head_labels, load_base
from speado.encoder.vocabulary import Vocabulary


class TorchEngine:
    def __init__(self, base: str, adapter: Path | None, threads: int | None, device: str) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._vocabulary = Vocabulary.load(base)
        model = load_base(base, read_json(adapter / "labels.json") if adapter else None)
        self.labels = head_labels(model)
        self.max_tokens = model.config.max_position_embeddings - 2 * len(self._vocabulary.prefix)
        self._hints = None
        if adapter:
            from peft import PeftModel

            model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
            if (adapter / "hints.safetensors").exists():
                self._hints = torch.from_numpy(read_tensors(adapter / "hints.safetensors")["hints"]).to(device)
        self._model = model.to(device).eval()

    @torch.inference_mode()
    def top(
        self, codes: NDArray[np.uint32], bounds: NDArray[np.int64], k: int, hints: NDArray[np.int16] | None = None
    ) -> Top:
        labels, probabilities = np.empty((len(codes), k), np.int16), np.empty((len(codes), k), np.float32)
        ids, prefix, suffix = self._vocabulary.encode(codes), self._vocabulary.prefix, self._vocabulary.suffix
        for start, end in zip(bounds[:-1], bounds[1:], strict=True):
            if start == end:
                continue
            tokens = torch.tensor([*prefix, *ids[start:end].tolist(), *suffix], device=self._model.device)
            embedded = self._model.get_input_embeddings()(tokens)
            inner = slice(len(prefix), len(prefix) + end - start)
            if self._hints is not None:
                shown = np.zeros(len(tokens), np.int64)
                shown[inner] = 0 if hints is None else hints[start:end]
                embedded += self._hints[shown]
            best = self._model(inputs_embeds=embedded[None]).logits[0, inner].softmax(-1).topk(k)
            labels[start:end], probabilities[start:end] = best.indices.cpu(), best.values.cpu()
        return labels, probabilities
