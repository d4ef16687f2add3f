import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from encoders import CPU, TEXT, adapt, codes_of, distribution, every_target, needs_kernels, sample, small_model
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from speado.encoder import unpadded
from speado.encoder.checkpoint import PACKED, pack, read_tensors, read_weights, source_of
from speado.encoder.cpu.engine import CpuEngine
from speado.encoder.cpu.jit import Kernel, Pointer, aligned, loop, scratch
from speado.encoder.cpu.linear import Linear
from speado.encoder.cpu.products import TARGETS
from speado.encoder.engine import load_engine
from speado.encoder.pretrained import load_base
from speado.encoder.shortcuts import no_cuts
from speado.encoder.tagger import Tagger
from speado.encoder.torch_engine import TorchEngine
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError
from speado.model import BUNDLED_ENCODER, Model, locate


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_model(tmp_path_factory)


@pytest.fixture(scope="module")
def engine(small):
    return load_engine(*small[:2], threads=2, device="cpu")


def test_the_bundled_encoder_agrees_with_itself_in_floats():
    codes, bounds = codes_of(f"\n{TEXT}\n"), np.array([0, len(TEXT) + 2])
    tuned = load_engine(BUNDLED_ENCODER)
    floats = distribution(TorchEngine.load(BUNDLED_ENCODER, None, "cpu", 1), codes, bounds)
    assert np.abs(distribution(tuned, codes, bounds) - floats).max() < 0.06
    assert tuned.labels[floats[TEXT.index("之") + 1].argmax()] == "_，"


def test_an_adapter_and_its_hints_give_what_peft_gives(small, engine):
    inputs = sample([1, 31, 0, 32, 33, 512, 7, 200])
    errors = np.abs(distribution(engine, *inputs) - small[2](*inputs))
    assert errors.mean() < 0.012
    assert errors.max() < 0.1


@needs_kernels
@settings(max_examples=15)
@given(st.lists(st.integers(0, 70) | st.integers(400, 512), max_size=6))
def test_a_window_gets_the_same_bits_whatever_its_neighbours(engine, lengths):
    codes, bounds, hints = sample(lengths)
    together = distribution(engine, codes, bounds, hints)
    for start, end in pairwise(bounds):
        alone = distribution(engine, codes[start:end], np.array([0, end - start]), hints[start:end])
        assert np.array_equal(alone, together[start:end])


@needs_kernels
def test_every_instruction_set_and_tile_gets_the_same_bits(small, engine):
    inputs, tagger = sample([5, 100, 37, 512]), Tagger(*small[:2])
    for target in every_target()[1:]:
        other = CpuEngine(tagger, no_cuts(tagger), Vocabulary.load(small[0]), target, 1)
        assert np.array_equal(distribution(other, *inputs), distribution(engine, *inputs))


@needs_kernels
@pytest.mark.parametrize(("inputs", "group"), [(384, 384), (256, 128), (192, 128)])
def test_sums_of_16_bits_hold_the_worst_case(inputs, group):
    """A row times itself makes every product positive. Rows of all sparsities meet the limits of norm and of peak."""
    random = np.random.default_rng(0)
    is_set = random.random((64, inputs)) < np.geomspace(0.05, 1, 64)[:, None]
    rows = random.choice(np.float32([-1, 1]), (64, inputs)) * is_set
    rows[:6] = 0
    rows[1], rows[2, :16], rows[3, :2], rows[4], rows[5, :2] = 1, 1, 1, -1, -1

    def squared(target):
        linear = Linear(target, inputs, group, inputs)

        def square(source: Pointer, weights: Pointer, results: Pointer):
            tokens = scratch(48 * linear.token_size)
            for token in loop(48):
                linear.quantise(source + token * inputs, tokens + token * linear.token_size)
            for token, column, result in linear.multiply(tokens, 48, weights, 64):
                results[token * 64 + column] = result

        prepared, results = aligned(64 * linear.output_size), np.empty((48, 64), np.float32)
        Kernel(linear.prepare)(rows, 64, inputs, prepared)
        Kernel(square)(rows[np.r_[:24, 40:64]], prepared, results)
        return results

    short, whole, left = squared(TARGETS["avx2"]), squared(every_target()[-1]), rows[np.r_[:24, 40:64]]
    assert np.array_equal(short, whole)
    lengths = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(rows, axis=1))
    assert (np.abs(short - left @ rows.T) <= 0.1 * lengths + 1e-9).all()


@pytest.mark.parametrize("bounds", [[0, 600], [0, 300], [0, 400, 300, 600], [100, 600]])
def test_wrong_bounds_never_reach_a_kernel(engine, bounds):
    with pytest.raises(ValueError, match="Windows must cover"):
        engine.top(sample([600])[0], np.array(bounds), 1)


def attend_in_turn(queries, keys, values, bounds, *_):
    """FlashAttention runs on GPUs only."""
    heads = [tensor.transpose(0, 1) for tensor in (queries, keys, values)]
    attend = torch.nn.functional.scaled_dot_product_attention
    return torch.cat([attend(*[x[:, a:b] for x in heads]) for a, b in pairwise(bounds.tolist())], 1).transpose(0, 1)


@pytest.mark.parametrize("room", [10_000, 600, 100])
def test_the_gpu_path_halves_its_batch_until_it_fits(small, monkeypatch, room):
    def attend(queries, *rest):
        if len(queries) > room:
            raise torch.OutOfMemoryError
        return attend_in_turn(queries, *rest)

    monkeypatch.setattr(unpadded, "varlen_attn", attend)
    engine = TorchEngine(unpadded.Unpadded(Tagger(*small[:2]), CPU, torch.float32), Vocabulary.load(small[0]), CPU)
    inputs = sample([3, 250, 0, 250, 40, 250, 1])
    if room < 250:
        with pytest.raises(SpeadoError, match="no memory left"):
            engine.top(*inputs[:2], 1)
    else:
        assert np.allclose(distribution(engine, *inputs), small[2](*inputs), atol=1e-4)
        assert engine.batch_tokens == (512 if room == 600 else 2048)


def test_bert_gets_its_special_tokens_and_padding_changes_nothing(tmp_path):
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(TEXT))]
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 1}
    BertForMaskedLM(BertConfig(vocab_size=len(tokens), initializer_range=0.3, **sizes)).save_pretrained(tmp_path)
    expect = adapt(str(tmp_path), tmp_path / "adapter", target_modules=["query", "value"])
    engine, inputs = load_engine(str(tmp_path), tmp_path / "adapter", threads=1, device="cpu"), sample([3, 510, 0, 40])
    vocabulary = Vocabulary.load(str(tmp_path))
    assert (vocabulary.prefix, vocabulary.suffix, engine.max_tokens) == ((2,), (3,), 510)
    assert np.allclose(distribution(engine, *inputs), expect(*inputs), atol=1e-4)


def test_the_vocabulary_folds_variants_and_takes_any_code_point():
    vocabulary = Vocabulary.load(BUNDLED_ENCODER)
    variant, usual, edge, *unknown = vocabulary.encode(codes_of("髙高\n\ud800\0\U0010ffff")).tolist()
    assert variant == usual != vocabulary.unk_id
    assert (edge, unknown, vocabulary.prefix) == (vocabulary.sep_id, [vocabulary.unk_id] * 3, ())


def test_a_packed_base_keeps_its_weights_and_a_newer_one_is_refused(small, tmp_path):
    folder = tmp_path / "packed"
    pack(locate(small[0]), folder)
    packed = load_base(str(folder)).state_dict()
    for name, weight in read_weights(locate(small[0])).items():
        assert np.abs(packed[name].numpy() - weight).max() <= np.abs(weight).max() / 250
    save_file({}, folder / PACKED, metadata={"format_version": "2"})
    with pytest.raises(SpeadoError, match="newer"):
        load_engine(str(folder))


@pytest.mark.parametrize(("name", "content"), [("labels.json", '["_"]'), ("adapter_model.safetensors", "cut short")])
def test_a_broken_adapter_is_named(small, tmp_path, name, content):
    adapter = shutil.copytree(small[1], tmp_path / "broken")
    (adapter / name).write_text(content)
    with pytest.raises(SpeadoError, match="broken"):
        load_engine(small[0], adapter)


def test_a_mistyped_folder_is_not_sought_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for folder in ("my-encodr", "./bert-base", "models/bert", "a/b/c", "古籍/模型", str(tmp_path / "gone")):
        with pytest.raises(SpeadoError, match="it is no folder"):
            load_engine(folder)
    for name in ("bert-base-chinese", "google-bert/bert-base-chinese", "Qwen/Qwen1.5-7B"):
        assert source_of(name) == name


@pytest.mark.parametrize("config", ["{}", '{"id2label": {"0": "S-n"}}', "{"])
def test_an_encoder_without_a_head_for_marks_is_no_model(tmp_path, config):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(SpeadoError, match=r"no head for marks|cannot be read"):
        Model.open(tmp_path)


def test_an_adapter_of_a_deeper_base_is_refused(small, tmp_path):
    adapter = shutil.copytree(small[1], tmp_path / "deeper")
    path, extra = adapter / "adapter_model.safetensors", "base_model.model.model.layers.2.attn.Wo.lora_A.weight"
    save_file(read_tensors(path) | {extra: np.ones((2, 128), np.float32)}, path)
    with pytest.raises(SpeadoError, match=r"no model\.layers\.2\.attn\.Wo"):
        Tagger(small[0], adapter)


@needs_kernels
def test_the_cpu_engine_imports_no_torch(small):
    code = (
        "import pathlib, sys; from speado.encoder.engine import load_engine;"
        "load_engine(sys.argv[1], pathlib.Path(sys.argv[2]), device='cpu');"
        "assert not {'torch', 'transformers', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, *small[:2]], check=True)


def test_the_gpu_path_goes_on_when_compiling_fails(small, monkeypatch):
    def fail(*_):
        raise torch._dynamo.exc.TorchDynamoException("no C compiler")

    monkeypatch.setattr(unpadded, "varlen_attn", attend_in_turn)
    monkeypatch.setattr(unpadded, "_compiled", lambda: (fail, fail))
    monkeypatch.setattr(unpadded, "COMPILE_AFTER_TOKENS", 0)
    monkeypatch.setattr(unpadded, "SMALL_BATCH_TOKENS", 0)
    engine = TorchEngine(unpadded.Unpadded(Tagger(*small[:2]), CPU, torch.float32), Vocabulary.load(small[0]), CPU)
    inputs = sample([20, 5])
    with pytest.warns(UserWarning, match="no C compiler"):
        assert np.allclose(distribution(engine, *inputs), small[2](*inputs), atol=1e-4)


@pytest.mark.slow
def test_bert_base_chinese_takes_an_adapter(tmp_path):
    base, inputs = "google-bert/bert-base-chinese", sample([3, 40])
    expect = adapt(base, tmp_path, target_modules=["query", "value"])
    engine = load_engine(base, tmp_path, device="cpu")
    assert np.allclose(distribution(engine, *inputs), expect(*inputs), atol=1e-3)
