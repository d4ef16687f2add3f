"""What Speado is measured against: a BERT-base tagger, which is what guwen-punc and SikuRoBERTa are."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

BERT = "google-bert/bert-base-chinese"
VALIDATION = Path(__file__).parents[2] / "shared" / "validation"
WINDOW = 510


def bare_paragraphs(folder: Path = VALIDATION) -> list[str]:
    """The paragraphs of a folder of punctuated text files, without their marks, every book's mixed evenly."""
    lines = [line for path in sorted(folder.glob("*.txt")) for line in path.read_text("utf-8").split("\n") if line]
    return [re.sub("[，。、：；？！“”‘’《》]", "", line) for start in range(16) for line in lines[start::16]]


def speed(run: Callable[[Sequence[str]], Any], batches: Iterable[Sequence[str]], seconds: float) -> float:
    """Characters a second over as many batches as fit in the time, and at least one."""
    characters, start = 0, time.perf_counter()
    for batch in batches:
        run(batch)
        characters += sum(map(len, batch))
        if time.perf_counter() - start > seconds:
            break
    return characters / (time.perf_counter() - start)


class Bert:
    """On the GPU if there is one. With `random_weights` it needs no download, and has the same shape and speed."""

    def __init__(self, random_weights: bool = False) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if random_weights:
            tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(chr, range(0x4E00, 0xA000))]
            self.tokenizer = transformers.BertTokenizer({token: index for index, token in enumerate(tokens)})
            self.model = transformers.BertForTokenClassification(transformers.BertConfig(vocab_size=len(tokens)))
        else:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
            self.model = transformers.AutoModelForTokenClassification.from_pretrained(BERT)
        self.model.to(self.device).eval()

    def pipeline_speed(self, paragraphs: Sequence[str], seconds: float = 10) -> float:
        """Through `transformers.pipeline` with its defaults: float32, one paragraph at a time."""
        from transformers import pipeline

        tagger = pipeline("token-classification", self.model, tokenizer=self.tokenizer, device=self.device)
        windows = _cut(paragraphs)
        tagger(windows[0])
        return speed(lambda batch: tagger(batch[0]), ([window] for window in windows), seconds)

    def batched_speed(self, paragraphs: Sequence[str], seconds: float = 10, dtype: str = "bfloat16") -> float:
        """The forward pass alone, on windows of the paragraphs' mean length that are tokenised and need no padding."""
        import copy

        import torch

        model, windows = copy.deepcopy(self.model).to(getattr(torch, dtype)), _cut(paragraphs)
        length = sum(map(len, windows)) // len(windows)
        rows = max((131_072 if self.device == "cuda" else 1024) // length, 1)
        ids = torch.randint(1000, 10_000, (rows, length), device=self.device)

        @torch.inference_mode()
        def run(batch: Sequence[str]) -> None:
            model(ids[: len(batch)]).logits.argmax(-1).cpu()

        batch = ["之" * length] * rows
        run(batch if self.device == "cuda" else batch[:1])
        return speed(run, iter(lambda: batch, None), seconds)


def _cut(paragraphs: Sequence[str]) -> list[str]:
    return [text[start : start + WINDOW] for text in paragraphs for start in range(0, len(text), WINDOW)]
