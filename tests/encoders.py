"""Small random encoders, and what to compare engines on."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from speado.encoder.cpu.jit import INTS, Value, constant, emit
from speado.encoder.cpu.products import TARGETS, host_targets
from speado.encoder.pretrained import load_base
from speado.encoder.vocabulary import Vocabulary
from speado.model import BUNDLED_ENCODER, locate

TEXT = "學而時習之不亦說乎有朋自遠方來不亦樂乎人不知而不慍不亦君子乎"
LABELS = ["_", "_，", "_。", "_？", "“_"]
CPU = torch.device("cpu")
needs_kernels = pytest.mark.skipif(not host_targets(), reason="needs an x86 CPU with AVX2")


def codes_of(text):
    return np.array([ord(character) for character in text], np.uint32)


def sample(lengths):
    random, bounds = np.random.default_rng(0), np.cumsum([0, *lengths])
    hints = random.integers(0, len(LABELS) + 1, bounds[-1], np.int16)
    return random.choice(codes_of(TEXT + "\n"), bounds[-1]), bounds, hints


def distribution(engine, codes, bounds, hints=None):
    labels, probabilities = engine.top(codes, bounds, len(engine.labels), hints)
    assert (labels.dtype, probabilities.dtype) == (np.int16, np.float32)
    assert (np.diff(probabilities) <= 0).all()
    return np.take_along_axis(probabilities, labels.argsort(1), 1)


def adapt(base, folder, **lora):
    """Writes a random adapter, and returns what PEFT makes of each window of a sample on its own."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    config = LoraConfig(r=2, lora_alpha=1, init_lora_weights=False, modules_to_save=["classifier"], **lora)
    model = get_peft_model(load_base(base, LABELS), config).eval()
    model.save_pretrained(folder)
    (folder / "labels.json").write_text(json.dumps(LABELS))
    table = torch.randn(len(LABELS) + 1, model.config.hidden_size) / 10
    save_file({"hints": table.numpy()}, folder / "hints.safetensors")
    vocabulary = Vocabulary.load(base)

    @torch.inference_mode()
    def expect(codes, bounds, hints):
        prefix, suffix, rows = vocabulary.prefix, vocabulary.suffix, []
        for start, end in pairwise(np.unique(bounds)):
            ids = torch.tensor([[*prefix, *vocabulary.encode(codes[start:end]), *suffix]])
            embedded = model.get_input_embeddings()(ids) + table[np.pad(hints[start:end], len(prefix)).tolist()]
            rows.append(model(inputs_embeds=embedded).logits[0, len(prefix) :][: end - start].softmax(1))
        return torch.cat(rows).numpy()

    return expect


def small_model(tmp_path_factory, layers=2, inner=192):
    """A random base of the bundled architecture, an adapter for it, and PEFT's answers."""
    from transformers import AutoConfig, AutoModelForTokenClassification

    base, adapter = tmp_path_factory.mktemp("base"), tmp_path_factory.mktemp("adapter")
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": inner, "num_hidden_layers": layers}
    config = (
        json.loads((locate(BUNDLED_ENCODER) / "config.json").read_text())
        | sizes
        | {"layer_types": ["full_attention"] * layers}
    )
    torch.manual_seed(0)
    model = AutoModelForTokenClassification.from_config(AutoConfig.for_model(**config))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, mean=float(weight.ndim == 1), std=0.12)
    model.save_pretrained(base)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(locate(BUNDLED_ENCODER) / name, base / name)
    return str(base), adapter, adapt(str(base), adapter, target_modules=["Wqkv", "Wo", "Wi", "dense"])


def emulated_vnni(total, left, right):
    """What the instruction computes, for a CPU that lacks it."""
    for shift in (0, 8, 16, 24):
        unsigned, signed = (Value(emit().lshr(x.raw, constant(shift, INTS).raw)) & 255 for x in (left, right))
        total += unsigned * ((signed + 128 & 255) - 128)
    return total


def every_target():
    """Those of this CPU, and the widest one's tiles and sums."""
    widest = TARGETS["avx512vnni"]
    shorts = widest.shorts._replace(step=TARGETS["avx2"].shorts.step)
    return [*host_targets(), replace(widest, bytes=widest.bytes._replace(step=emulated_vnni), shorts=shorts)]
