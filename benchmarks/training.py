"""A tagging expert's training step, against the usual fine-tuning of the same encoder and of BERT-base.

python benchmarks/training.py [--seconds N]

Each gets the same chunks of the validation text, and nothing is kept. The peers are PEFT's LoRA on padded batches.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch
from peers import VALIDATION, Bert

from speado.encoder.pretrained import load_base
from speado.encoder.vocabulary import Vocabulary
from speado.model import BUNDLED_ENCODER, PLAIN
from speado.references.chapters import read_chapters
from speado.text.chunking import Chunking
from speado.training.adapters import with_adapter
from speado.training.experts.examples import examples_of
from speado.training.experts.tagging import Recipe, TaggingTask
from speado.training.experts.views import whole_view
from speado.training.local import shuffled
from speado.training.loop import to_device
from speado.training.task import Config

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH = 128 if DEVICE.type == "cuda" else 8
Loss = Callable[[pa.Table], tuple[torch.Tensor, int]]


def ours(anchor: float) -> tuple[torch.nn.Module, Loss]:
    task = TaggingTask(BUNDLED_ENCODER, PLAIN, None, pa.table({}), recipe=Recipe(short=0, anchor=anchor))
    model, random = task.build(), np.random.default_rng(0)

    def loss(rows: pa.Table) -> tuple[torch.Tensor, int]:
        batch = to_device(task.collate(rows, random), DEVICE)
        return task.loss(model, batch), batch["tokens"]

    return model, loss


def padded(encoder: torch.nn.Module) -> tuple[torch.nn.Module, Loss]:
    model, vocabulary = with_adapter(encoder, 16), Vocabulary.load(BUNDLED_ENCODER)

    def loss(rows: pa.Table) -> tuple[torch.Tensor, int]:
        view = whole_view(rows, 510)
        windows = torch.from_numpy(vocabulary.encode(view.codes)).long().split(np.diff(view.bounds).tolist())
        ids = torch.nn.utils.rnn.pad_sequence(list(windows), batch_first=True).to(DEVICE)
        return model(input_ids=ids, attention_mask=ids > 0, labels=ids % 2).loss, len(view.codes)

    return model, loss


def speed(model: torch.nn.Module, loss_of: Loss, examples: pa.Table, seconds: float) -> float:
    """Tokens a second: of CPU time, or on a GPU of wall time after a first step."""
    optimizer = torch.optim.AdamW([p for p in model.to(DEVICE).train().parameters() if p.requires_grad], fused=True)
    clock = time.perf_counter if DEVICE.type == "cuda" else time.process_time
    batches = shuffled(examples, Config(1, BATCH), 0)

    def step() -> int:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda"):
            loss, tokens = loss_of(next(batches))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return tokens

    if DEVICE.type == "cuda":
        step()
    tokens, start = 0, clock()
    while clock() - start < seconds:
        tokens += step()
    return tokens / (clock() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    seconds = parser.parse_args().seconds
    torch.backends.cuda.enable_cudnn_sdp(False)
    examples = examples_of(read_chapters([VALIDATION]), Chunking())
    trainers = {
        "the encoder, padded batches": lambda: padded(load_base(BUNDLED_ENCODER)),
        "Speado, no anchor": lambda: ours(0),
        "Speado": lambda: ours(1),
        "BERT-base, padded batches": lambda: padded(Bert(random_weights=True).model),
    }
    peer = None
    for name, make in trainers.items():
        rate = speed(*make(), examples, seconds)
        peer = peer or rate
        print(f"{name:<30}{rate:>10,.0f} tokens/s{rate / peer:>7.2f}x", flush=True)


if __name__ == "__main__":
    main()
