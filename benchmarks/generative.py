"""Characters/s of a generative expert against batched, unconstrained `generate` on the same model.

python benchmarks/generative.py [--model DIR] [--characters N] [--batches 32,128] [--replay-7b]

`--replay-7b` needs a GPU of 80 GB. It times a model of Qwen-7B's shape with random weights, which cannot punctuate, so
the tokens are the small model's: the large one makes the same passes, and keeps the same guesses.
"""

import argparse
import random
import time
from copy import deepcopy
from pathlib import Path

import torch
from torch.nn.attention import sdpa_kernel
from transformers import AutoModelForCausalLM, Qwen2Config

from speado.experts.generative.expert import GenerativeExpert
from speado.experts.generative.packed import KERNELS, PackedModel
from speado.experts.generative.transformers_engine import TransformersEngine, merged_model
from speado.experts.loading import Runtime
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.scoring import without_marks
from speado.text.passages import Passages

SHARED = Path(__file__).parents[2] / "shared"
ON_GPU = torch.cuda.is_available()
QWEN_7B = Qwen2Config(
    vocab_size=151936, hidden_size=4096, intermediate_size=11008, num_hidden_layers=32, num_attention_heads=32
)


def sample(files: list[Path], characters: int, longest: int = 256) -> list[str]:
    """Gold paragraphs that fit one window, since `generate` has none."""
    lines = [line for file in files for line in file.read_text("utf-8").splitlines()]
    random.Random(0).shuffle(lines)
    chosen = []
    for line in lines:
        if characters > 0 and 0 < (length := len(without_marks(line))) <= longest:
            chosen.append(line)
            characters -= length
    return chosen


class System:
    """The stages, from text to text."""

    def __init__(self, model: Path, experts: str = "plain", references: str | None = None) -> None:
        names = tuple(filter(None, experts.split(",")))
        self.runner = LocalRunner(Settings(str(model), names, references, runtime=Runtime(engine="transformers")))
        self.first = next(stage for stage in self.runner.stages if hasattr(stage, "spec"))
        self.expert: GenerativeExpert = self.first.expert

    def __call__(self, texts: list[str]) -> list[str]:
        passages = Passages.of(texts)
        return passages.with_marks(self.runner.marks(passages)).texts()

    def peer(self) -> torch.nn.Module:
        """The first expert as transformers runs it."""
        return merged_model(self.expert.base, self.first.spec.model.adapter(self.first.spec.role))


def generate(
    model, expert: GenerativeExpert, texts: list[str], batch: int, steps: list[int] | None = None
) -> list[list[int]]:
    """Free greedy decoding, in batches of like length. Given `steps`, each answer is made just so long."""
    template, end = expert.template, expert.tokens.trie.end
    prompts = expert.tokens.of_prompts([template.opening + template.question.replace("{text}", t) for t in texts])
    order, answers = sorted(range(len(texts)), key=lambda row: -len(prompts[row])), {}
    for first in range(0, len(order), batch):
        rows = order[first : first + batch]
        width = len(prompts[rows[0]])
        ids = torch.tensor([[end] * (width - len(prompts[row])) + prompts[row] for row in rows], device=model.device)
        mask = torch.tensor([[0] * (width - len(prompts[row])) + [1] * len(prompts[row]) for row in rows]).to(ids)
        most = max(steps[row] for row in rows) if steps else min(width * 3 // 2 + 8, expert.base.context - width)
        stop = model.config.vocab_size if steps else end
        with sdpa_kernel(KERNELS):  # the same as ours: cuDNN would plan anew at each step
            output = model.generate(
                ids, attention_mask=mask, do_sample=False, max_new_tokens=most, eos_token_id=stop, pad_token_id=end
            )
        for row, answer in zip(rows, output[:, width:].tolist(), strict=True):
            answers[row] = answer[: answer.index(end) + 1] if end in answer and not steps else answer
    return [answers[row] for row in range(len(texts))]


def timed(work, texts: list[str]):
    """Characters a second, and the result."""
    started = time.perf_counter()
    result = work(texts)
    return sum(map(len, texts)) / (time.perf_counter() - started), result


def compare(system: System, peer, texts: list[str], batches: list[int], steps: list[int] | None = None) -> None:
    engine = system.expert.engine
    system(texts[:64] if ON_GPU else texts[:8])
    generate(peer, system.expert, [text[:8] for text in texts[:8]], 8, [4] * 8)
    engine.passes = engine.positions = 0
    ours, _ = timed(system, texts)
    print(f"draft and verify: {ours:,.0f} characters/s ({engine.passes} passes, {engine.positions:,} positions)")
    for batch in batches:
        theirs, _ = timed(lambda texts, batch=batch: generate(peer, system.expert, texts, batch, steps), texts)
        print(f"generate, batch {batch}: {theirs:,.0f} characters/s; ratio {ours / theirs:.2f}", flush=True)


class Replay:
    """Makes each call of both models. The small one's scores are the ones used, and its time is counted too."""

    def __init__(self, small: PackedModel, large: PackedModel) -> None:
        self.models, self.device, self.parameters = (small, large), large.device, large.parameters
        self.cache_bytes_per_token = small.cache_bytes_per_token + large.cache_bytes_per_token

    def __getattr__(self, name: str):
        return lambda *arguments: [getattr(model, name)(*arguments) for model in self.models]

    def scores(self, hidden: list[torch.Tensor], *options):
        small, _ = (model.scores(states, *options) for model, states in zip(self.models, hidden, strict=True))
        return small


def replay(system: System, texts: list[str], batches: list[int], shape: Qwen2Config = QWEN_7B) -> None:
    expert = system.expert
    steps = [len(answer) for answer in expert.tokens.of_answers([expert.template.lead + t for t in system(texts)])]
    with torch.device(expert.engine.model.device):
        peer, ours = (AutoModelForCausalLM.from_config(deepcopy(shape), dtype=torch.bfloat16).eval() for _ in range(2))
    ours.load_state_dict(peer.state_dict(), assign=True)  # one copy of the weights, under two kinds of attention
    torch.cuda.empty_cache()
    expert.engine = TransformersEngine(Replay(expert.engine.model, PackedModel(ours)), expert.tokens.trie)
    compare(system, peer, texts, batches, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHARED / "checkpoints" / "causal")
    parser.add_argument("--gold", type=Path, default=SHARED / "eval")
    parser.add_argument("--characters", type=int, default=200_000 if ON_GPU else 10_000)
    parser.add_argument("--batches", default="128,1024" if ON_GPU else "32", help="sizes to try for `generate`")
    parser.add_argument("--replay-7b", action="store_true")
    options = parser.parse_args()
    texts = [without_marks(line) for line in sample(sorted(options.gold.glob("*.txt")), options.characters)]
    print(f"{len(texts):,} paragraphs, {sum(map(len, texts)):,} characters", flush=True)
    system, batches = System(options.model), [int(size) for size in options.batches.split(",")]
    if options.replay_7b:
        replay(system, texts, batches)
    else:
        compare(system, system.peer(), texts, batches)


if __name__ == "__main__":
    main()
