"""The work that the CPU engine skips, and `speado train shortcuts`."""

import json
import random
import shutil
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from encoders import TEXT, distribution, every_target, needs_kernels, sample, small_model
from hypothesis import given, settings
from hypothesis import strategies as st

from speado.encoder.checkpoint import read_tensors, write_packed
from speado.encoder.cpu.engine import CpuEngine
from speado.encoder.engine import load_engine
from speado.encoder.shortcuts import SHORTCUTS, WHOLE_WINDOW, Cuts, leaving, no_cuts, read_cuts, write_cuts
from speado.encoder.tagger import Tagger
from speado.encoder.vocabulary import Vocabulary
from speado.errors import SpeadoError
from speado.model import BUNDLED_ENCODER, DEFAULT_MODEL, Manifest
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.references.chapters import Chapter
from speado.text.marks import STOP
from speado.text.passages import Passages
from speado.training.shortcuts import costs
from speado.training.shortcuts.network import Network
from speado.training.shortcuts.train import Plan, train_shortcuts

pytestmark = needs_kernels


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    base, adapter, _ = small_model(tmp_path_factory, layers=4, inner=384)
    (adapter / "hints.safetensors").unlink()
    return base, adapter


@pytest.fixture(scope="module")
def cut(whole, tmp_path_factory):
    """An adapter with every kind of shortcut, at random, and the network that they were taken from."""
    base, adapter = whole[0], shutil.copytree(whole[1], tmp_path_factory.mktemp("cut") / "plain")
    draw = np.random.default_rng(0)
    kept = [draw.permutation(384) < count for count in (128, 384, 256, 256)]
    reaches = np.int32([[1, WHOLE_WINDOW], [2, 1], [3, 1], [1, 1]])
    torch.manual_seed(0)
    network = Network(Tagger(base, adapter), [Cuts(*own, []) for own in zip(kept, reaches, strict=True)], True)
    network.thresholds = dict.fromkeys(network.thresholds, 0.33)
    with torch.no_grad():
        for parameter in network.repairs.parameters():
            parameter += torch.randn_like(parameter) / 8
        for layer in network.layers:
            layer.drift *= 400
    write_cuts(network.cuts(), adapter, adapter / SHORTCUTS)
    return base, adapter, network


@pytest.fixture(scope="module")
def engine(cut):
    return load_engine(*cut[:2], threads=2, device="cpu")


def with_cuts(base, adapter, change, target=None):
    tagger = Tagger(base, adapter)
    cuts = [change(own) for own in read_cuts(tagger)]
    return CpuEngine(tagger, cuts, Vocabulary.load(base), target or every_target()[0], 1)


def test_the_kernels_compute_what_was_trained(whole, cut, engine):
    codes, bounds, _ = sample([1, 31, 33, 512, 7, 200])
    with torch.no_grad():
        answers = cut[2](torch.from_numpy(Vocabulary.load(cut[0]).encode(codes)), np.diff(bounds))
    expected = np.zeros((len(codes), len(engine.labels)), np.float32)
    for tokens, scores in answers:
        expected[tokens] = scores.exp()
    assert all(before > after > 50 for before, after in pairwise(len(tokens) for tokens, _ in answers))

    def typical_error(other):
        """A token on a threshold may go either way."""
        errors = np.abs(distribution(other, codes, bounds) - expected).max(1)
        return max(np.median(errors[tokens]) for tokens, _ in answers)

    assert (rounding := typical_error(engine)) < 0.05
    for change in (
        lambda cuts: replace(cuts, reaches=np.int32([WHOLE_WINDOW] * 2)),
        lambda cuts: replace(cuts, repairs=[]),
        lambda cuts: replace(cuts, exit=None),
        lambda cuts: replace(cuts, exit=cuts.exit and replace(cuts.exit, drift=0 * cuts.exit.drift)),
    ):
        assert typical_error(with_cuts(*cut[:2], change)) > 1.5 * rounding


@settings(max_examples=15)
@given(st.lists(st.integers(0, 70) | st.integers(100, 512), max_size=8))
def test_a_window_gets_the_same_bits_whatever_its_neighbours(engine, lengths):
    codes, bounds, _ = sample(lengths)
    together = distribution(engine, codes, bounds)
    for start, end in pairwise(bounds):
        assert np.array_equal(distribution(engine, codes[start:end], np.array([0, end - start])), together[start:end])


def test_the_largest_batches_give_the_same_bits(cut, engine):
    codes, bounds, _ = sample([512, 512, 300, 1, 511, 212] * 5)
    alone = [distribution(engine, codes[start:end], np.array([0, end - start])) for start, end in pairwise(bounds)]
    one_thread = with_cuts(*cut[:2], lambda cuts: cuts)
    assert np.array_equal(distribution(one_thread, codes, bounds), np.vstack(alone))


def test_every_instruction_set_and_tile_gets_the_same_bits(cut, engine):
    inputs = sample([5, 100, 37, 512])[:2]
    for target in every_target()[1:]:
        other = with_cuts(*cut[:2], lambda cuts: cuts, target)
        assert np.array_equal(distribution(other, *inputs), distribution(engine, *inputs))


def test_tokens_leave_early_only_from_an_expert_that_is_alone():
    def chances(*experts):
        (batch,) = LocalRunner(Settings(experts=experts)).run(Passages.of([TEXT]))
        return batch.proposals["plain"].chance(np.arange(len(TEXT)), STOP, 0)

    assert np.array_equal(chances(), chances("plain", "weighted"))
    assert 0 < np.abs(chances() - chances("plain")).max() < 0.1


def test_all_tokens_may_leave(cut):
    eager = with_cuts(*cut[:2], lambda cuts: replace(cuts, exit=cuts.exit and replace(cuts.exit, threshold=0)))
    assert np.allclose(distribution(eager, *sample([3, 40])[:2]).sum(1), 1)


def test_the_token_after_an_open_gap_stays_but_not_in_the_next_window():
    is_sure, places = np.array([0, 1, 1, 0, 1, 0, 1], bool), np.array([0, 1, 2, 3, 5, 6, 7])
    positions = np.array([0, 1, 2, 3, 5, 6, 0])
    assert leaving(is_sure, places, positions, False).tolist() == [0, 0, 1, 0, 1, 0, 1]
    assert leaving(is_sure, places, positions, True).tolist() == is_sure.tolist()


def test_an_adapter_that_has_changed_runs_whole(cut, tmp_path):
    adapter = shutil.copytree(cut[1], tmp_path / "changed")
    weights = read_tensors(adapter / "adapter_model.safetensors")
    write_packed(weights, adapter / "adapter_model.safetensors")
    assert all(cuts.is_kept.all() and not cuts.exit for cuts in read_cuts(Tagger(cut[0], adapter)))


@pytest.mark.parametrize("name", ["0.is_kept", "1.reaches", "2.repair.3", "3.exit.3", "3.drift"])
def test_a_wrong_size_never_reaches_a_kernel(cut, tmp_path, name):
    adapter = shutil.copytree(cut[1], tmp_path / "damaged")
    tensors = read_tensors(adapter / SHORTCUTS)
    write_packed(tensors | {name: tensors[name][1:]}, adapter / SHORTCUTS)
    with pytest.raises(SpeadoError, match="damaged"):
        load_engine(cut[0], adapter, device="cpu")


def test_neurons_that_do_nothing_go_first_and_a_price_of_nothing_buys_nothing(whole, monkeypatch):
    tagger, idle = Tagger(*whole), np.arange(384) % 3 == 0
    layers = list(tagger.layers())
    layers[1][5][:, idle] = 0
    monkeypatch.setattr(tagger, "layers", lambda: [[weight.copy() for weight in layer] for layer in layers])
    codes, bounds, _ = sample([300, 40])
    measured = costs.measure(tagger, [(torch.from_numpy(Vocabulary.load(whole[0]).encode(codes)), np.diff(bounds))])
    cheap = costs.choose(measured, 1e-9)
    assert [cuts.is_kept.sum() for cuts in cheap] == [384, 256, 384, 384]
    assert np.array_equal(cheap[1].is_kept, ~idle)
    for free, uncut in zip(costs.choose(measured, 0), no_cuts(tagger), strict=True):
        assert free.is_kept.all() and np.array_equal(free.reaches, uncut.reaches)


def lines():
    draw = random.Random(0)
    return "\n".join("".join(draw.choices(TEXT, k=draw.randrange(20, 90))) for _ in range(2000))


def test_the_command_copies_a_model_and_adds_shortcuts_that_it_has_learnt(whole, tmp_path, cli):
    model = tmp_path / "model"
    shutil.copytree(whole[1], model / "plain")
    Manifest(whole[0], experts=("plain",)).write(model)
    (tmp_path / "raw.txt").write_text(lines(), "utf-8")
    options = "--model", model, "--data", tmp_path / "raw.txt", "--price", 1000, "--steps", 40
    assert cli("train", "shortcuts", *options, "-o", tmp_path / "fast").returncode == 0
    assert not (model / "plain" / SHORTCUTS).exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fast", "model", "raw.txt"]
    cuts = read_cuts(Tagger(whole[0], tmp_path / "fast/plain"))
    assert [bool(own.exit) for own in cuts] == [False, True, True, True]
    assert not all(own.is_kept.all() for own in cuts) and all(own.repairs[0].any() for own in cuts)


def test_what_can_have_no_shortcuts_is_refused(tmp_path):
    model = shutil.copytree(DEFAULT_MODEL / "reference", tmp_path / "model/reference").parent
    Manifest(experts=("reference",)).write(model)
    for source, text, output, cause in [
        (model, lines(), tmp_path / "out", "can have no shortcuts"),
        (DEFAULT_MODEL / "encoder", lines(), tmp_path / "out", "can have no shortcuts"),
        (DEFAULT_MODEL, TEXT, tmp_path / "out", "or more"),
        (model, lines(), model / "fast", "inside the model"),
    ]:
        with pytest.raises(SpeadoError, match=cause):
            train_shortcuts(source, [Chapter("book", text)], output, Plan())
        assert not output.exists()


def test_the_bundled_shortcuts_belong_to_the_bundled_adapters():
    member = json.loads((DEFAULT_MODEL / "words/words.json").read_bytes())["members"][0]
    for adapter in ("plain", f"words/{member}"):
        assert read_cuts(Tagger(BUNDLED_ENCODER, DEFAULT_MODEL / adapter))[-1].exit
