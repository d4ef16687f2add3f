"""Text in to text out, beside BERT-base in the same run. It uses the GPU if there is one.

python benchmarks/engine.py [--seconds 8] [--random-bert]
"""

import argparse
from itertools import repeat
from pathlib import Path

from peers import VALIDATION, Bert, bare_paragraphs, speed

import speado
from speado.encoder.engine import has_gpu, usable_cpus

GPU_CHARACTERS = 10_000_000


def shapes(paragraphs: list[str], characters: int) -> dict[str, list[str]]:
    """The same amount of text, cut three ways."""
    whole = "".join(paragraphs)
    text = (whole * (characters // len(whole) + 1))[:characters]
    return {
        "paragraphs": (paragraphs * (characters // len(whole) + 1))[: len(paragraphs) * characters // len(whole)],
        "lines of 20 characters": [text[start : start + 20] for start in range(0, len(text), 20)],
        "one long line": [text],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=VALIDATION, help="a folder of punctuated .txt files")
    parser.add_argument("--model", help="a model folder; by default, the bundled model")
    parser.add_argument("--seconds", type=float, default=8, help="the time to spend on each row")
    parser.add_argument("--random-bert", action="store_true", help="random weights, so that nothing is downloaded")
    options = parser.parse_args()

    paragraphs, on_gpu = bare_paragraphs(options.text), has_gpu()
    inputs = shapes(paragraphs, GPU_CHARACTERS if on_gpu else 10_000 * usable_cpus())
    punctuator = speado.Punctuator(options.model, experts=["plain"])
    punctuator(inputs["paragraphs"])  # Loading and compiling are start-up, which is measured apart.
    speeds = {}
    if on_gpu:
        from speado.encoder.unpadded import COMPILE_AFTER_TOKENS

        speeds["Speado, paragraphs, before it compiles"] = speed(punctuator, [inputs["paragraphs"]], 60)
        for _ in range(COMPILE_AFTER_TOKENS // GPU_CHARACTERS):
            punctuator(inputs["paragraphs"])
    speeds |= {f"Speado, {name}": speed(punctuator, repeat(lines), options.seconds) for name, lines in inputs.items()}
    voting = speado.Punctuator(options.model)
    for _ in range(COMPILE_AFTER_TOKENS // GPU_CHARACTERS + 1 if on_gpu else 1):
        voting(inputs["paragraphs"])
    speeds["Speado, paragraphs, default vote"] = speed(voting, repeat(inputs["paragraphs"]), options.seconds)

    bert = Bert(options.random_bert)
    pipeline = speeds["BERT-base, pipeline"] = bert.pipeline_speed(paragraphs, options.seconds)
    batched = speeds["BERT-base, batched bf16 forward pass"] = bert.batched_speed(paragraphs, options.seconds)
    print(f"{'GPU' if on_gpu else f'{usable_cpus()} CPUs':40}{'characters/s':>14}{'× pipeline':>12}{'× batched':>12}")
    for name, value in speeds.items():
        print(f"{name:40}{value:14,.0f}{value / pipeline:12.1f}{value / batched:12.1f}")


if __name__ == "__main__":
    main()
