"""Real vLLM against the transformers engine. Its name keeps it out of the suite: .ci/vllm runs it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from causal import END, make_base, make_model

import speado
from speado.experts.generative.base import open_base
from speado.experts.generative.constraint import Copier, Sources
from speado.experts.generative.vllm_constraint import extra_arguments
from speado.scoring import without_marks
from speado.text.characters import Characters
from speado.text.passages import Passages


def test_vllm_gives_the_marks_of_transformers_with_two_adapters(shared, tmp_path):
    model = make_model(tmp_path, shared / "checkpoints" / "causal", ("plain", "weighted"), window=128)
    lines = [line[:150] for line in (shared / "samples" / "hard-lines.txt").read_text("utf-8").split("\n")]
    lines += map(without_marks, (shared / "validation" / "history.txt").read_text("utf-8").splitlines()[:6])
    texts = {}
    for expert in ("plain", "weighted"):
        ours, theirs = (
            speado.Punctuator(model, experts=expert, engine=engine).explain(lines).to_pydict()
            for engine in ("transformers", "vllm")
        )
        assert theirs["punctuated"] == ours["punctuated"]
        confidence = [[mark["confidence"] for marks in side["marks"] for mark in marks] for side in (ours, theirs)]
        assert confidence[1] == pytest.approx(confidence[0], abs=0.01)
        texts[expert] = theirs["punctuated"]
    assert texts["plain"] != texts["weighted"]


def test_the_gpu_runner_loads_its_processor_and_is_constrained_by_it(tmp_path):
    """That runner needs a GPU. Here its own loader makes the processor, and the test keeps the runner's buffers."""
    from vllm import SamplingParams
    from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, build_custom_logits_processors

    from speado.experts.generative.vllm_engine import GPU_PROCESSOR

    base, text = open_base(str(make_base(tmp_path))), Characters.of(Passages.of(["子曰學而時習之"]))
    trie, edge = base.tokens(END).trie, np.array([True])
    sources = Sources.of(text.codes, text.labels, text.bounds, "：", edge, edge)
    settings = SamplingParams(extra_args=extra_arguments(base, END, sources.symbols, sources.states[0]))
    tokens, lengths = torch.zeros(3, 200, dtype=torch.int32), torch.tensor([5, 5, 5], dtype=torch.int32)
    buffers = SimpleNamespace(
        device="cpu",
        max_num_reqs=3,
        vocab_size=448,
        all_token_ids=SimpleNamespace(gpu=tokens),
        prompt_len=SimpleNamespace(np=np.array([5, 5, 5])),
        prefill_len=None,
        total_len=SimpleNamespace(gpu=lengths),
    )
    [processor] = build_custom_logits_processors(None, buffers, False, [GPU_PROCESSOR])
    assert processor.add_request(2, settings) and not processor.add_request(0, SamplingParams())

    slots, expected = torch.tensor([2, 0]), Copier(trie, sources.symbols, sources.states[0])
    context = LogitsContext(slots, slots, slots.numpy(), None, None, None, None)
    for step in range(100):
        if step == 6:  # set aside, and resumed with what it had written
            processor.add_request(2, settings)
        logits = processor.apply(torch.randn(2, 448), context)
        assert logits[0].isfinite().nonzero()[:, 0].tolist() == sorted(expected.allowed) and logits[1].isfinite().all()
        tokens[2, 5 + step], lengths[2] = logits[0].argmax(), 6 + step
        expected.take(int(logits[0].argmax()))
