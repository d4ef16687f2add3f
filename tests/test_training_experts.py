import json
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from causal import make_base
from editions import bare
from training_rig import book, sentences, tiny_bert, tiny_native

import speado
from speado.encoder.checkpoint import pack
from speado.encoder.engine import load_engine
from speado.errors import SpeadoError, UsageError
from speado.model import BUNDLED_ENCODER, EXPERTS, Model
from speado.references.chapters import Chapter
from speado.text.chunking import Chunking
from speado.training.backbone.blueprint import Blueprint
from speado.training.backbone.train import train_backbone
from speado.training.destination import Destination
from speado.training.experts.examples import examples_of
from speado.training.experts.tagging import TaggingTask
from speado.training.experts.train import Plan, train_experts
from speado.training.experts.views import whole_view
from speado.training.local import run_name, train_here
from speado.training.task import Config

UNSEEN = sentences(5, seed=1)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)
    torch.manual_seed(0)


def validated(folder, name):
    history = json.loads((folder / "training.json").read_text())["history"]
    return [entry[f"validation {name}"] for entry in history if f"validation {name}" in entry]


@pytest.mark.parametrize("make_encoder", [tiny_native, tiny_bert])
def test_a_trained_expert_punctuates_new_text(tmp_path, make_encoder):
    plan = Plan(make_encoder(tmp_path / "base"), ("plain",), steps=50, batch_size=16, learning_rate=0.02)
    train_experts(book(), tmp_path / "model", plan)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base", "model"]
    shutil.rmtree(tmp_path / "base")
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert speado.Punctuator(moved)(map(bare, UNSEEN)) == UNSEEN
    shutil.rmtree(moved / "base")
    with pytest.raises(SpeadoError, match="that folder is gone"):
        Model.open(moved)


@pytest.mark.parametrize("make_encoder", [tiny_native, tiny_bert])
def test_the_engine_reads_hints_as_training_did(tmp_path, make_encoder):
    rows = examples_of(book(3), Chunking())
    task = TaggingTask(make_encoder(tmp_path / "base"), "reference", None, rows)
    tagger = task.build().eval()["tagger"]
    for parameter in tagger.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.05)
    view = whole_view(rows, 512)
    view = replace(view, references=view.labels)
    batch = task._batch(view, tagger.vocabulary.encode(view.codes))
    tagger.save(tmp_path)

    counted = view.labels >= 0
    hints = torch.zeros(len(counted), dtype=torch.int16)
    hints[counted] = batch["hints"].flatten()[batch["places"]].short()
    _, chances = load_engine(task.base, tmp_path, device="cpu").top(view.codes, view.bounds, 1, hints.numpy())
    assert chances[counted, 0] == pytest.approx(tagger(batch).exp().amax(1).detach().numpy(), rel=0.02)


def test_a_model_goes_on_from_another_and_finished_experts_outlive_a_crash(tmp_path):
    plan, trained = Plan(tiny_native(tmp_path / "base"), steps=3, chunk_size=64), []

    def crash_once(task, *arguments):
        trained.append(task.role)
        if len(trained) == 2:
            raise KeyboardInterrupt
        train_here(task, *arguments)

    with pytest.raises(KeyboardInterrupt):
        train_experts(book(), tmp_path / "first", plan, crash_once)
    train_experts(book(), tmp_path / "first", plan, crash_once)
    assert trained == ["plain", "reference", "reference", "weighted"]

    train_experts(book(), tmp_path / "second", Plan(str(tmp_path / "first"), steps=1))
    assert (tmp_path / "second/speado.json").read_text() == (tmp_path / "first/speado.json").read_text()
    for expert in EXPERTS:
        before, after = (validated(tmp_path / name / expert, "loss") for name in ("first", "second"))
        assert after[0] == pytest.approx(before[-1], rel=0.01)


def test_a_checkpoint_serves_a_base_that_has_moved_and_not_one_that_has_changed(tmp_path):
    def name(base):
        return run_name(TaggingTask(str(base), "plain", None, rows), Config(1), rows)

    rows = examples_of(book(3), Chunking())
    first = name(tiny_native(tmp_path / "base"))
    assert name((tmp_path / "base").rename(tmp_path / "moved")) == first
    assert name(tiny_native(tmp_path / "base")) != first


def test_an_output_that_could_not_be_kept_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    causes = {"file/model": "write to", "link": "a link", "runtime_resources/working_dir_files/a/model": "Ray deletes"}
    for output, cause in causes.items():
        with pytest.raises(SpeadoError, match=cause):
            Destination.new(str(tmp_path / output))


def test_a_generative_model_outlives_a_small_base_and_goes_on_without_it(tmp_path):
    base = make_base(tmp_path / "qwen")
    (base / "optimizer.pt").touch()
    train_experts(book(4), tmp_path / "model", Plan(str(base), ("plain",), chunk_size=32, steps=1))
    shutil.rmtree(base)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert not (moved / "base/optimizer.pt").exists()
    train_experts(book(4), tmp_path / "next", Plan(str(moved), ("plain",), steps=1))
    shutil.rmtree(moved)
    assert Model.open(tmp_path / "next").manifest.family == "generative"
    assert bare(speado.Punctuator(tmp_path / "next")(bare(UNSEEN[0]))) == bare(UNSEEN[0])


def test_a_large_base_is_only_named_and_can_be_named_anew(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("speado.experts.generative.base.Base.is_large", True)
    base, manifest = make_base(tmp_path / "old/qwen"), tmp_path / "model/speado.json"
    train_experts(book(4), tmp_path / "model", Plan(str(base), ("plain",), chunk_size=32, steps=1))
    assert f"needs {base} to stay" in capsys.readouterr().err
    assert not (tmp_path / "model/base").exists()
    base.parent.rename(tmp_path / "new")
    with pytest.raises(SpeadoError, match="that folder is gone"):
        speado.Punctuator(tmp_path / "model")
    manifest.write_text(manifest.read_text("utf-8").replace("old/qwen", "new/qwen"), "utf-8")
    assert bare(speado.Punctuator(tmp_path / "model")(bare(UNSEEN[0]))) == bare(UNSEEN[0])


def test_what_cannot_be_trained_is_refused(tmp_path):
    with pytest.raises(SpeadoError, match="no punctuated paragraph"):
        train_experts([Chapter("raw", bare("".join(UNSEEN)))], tmp_path / "model", Plan())
    with pytest.raises(SpeadoError, match="it is no folder"):
        train_experts(book(), tmp_path / "model", Plan(str(tmp_path / "no/such/base")))
    with pytest.raises(SpeadoError, match="no Han characters"):
        train_backbone(BUNDLED_ENCODER, [Chapter("latin", "arma virumque")], Config(1), tmp_path / "encoder")
    with pytest.raises(UsageError, match="choose from plain"):
        Plan(experts=("plain", "wise"))
    with pytest.raises(UsageError, match="overwrites nothing"):
        train_experts(book(), Model.open().folder, Plan())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [("backbone", "--layers", 2), ("words", "--replaced-tags", "nr")])
def test_an_option_that_would_do_nothing_is_refused(cli, tmp_path, arguments):
    result = cli("train", *arguments, "--data", tmp_path, "-o", tmp_path / "model")
    assert result.returncode == 2
    assert result.stderr.startswith(f"speado: {arguments[1]} ")


def test_a_backbone_from_scratch_punctuates_packs_and_keeps_its_marks_on_raw_text(tmp_path):
    chapters, config = book(300), Config(steps=40, batch_size=1, learning_rate=0.01, validations=1)
    train_backbone(Blueprint.of(chapters, layers=1, width=64), chapters, config, tmp_path / "new")
    raw = [Chapter("raw", bare(chapters[0].text))]
    train_backbone(str(tmp_path / "new"), raw, replace(config, steps=10, learning_rate=0.001), tmp_path / "continued")
    pack(tmp_path / "continued", tmp_path / "packed")
    assert speado.Punctuator(tmp_path / "packed")(map(bare, UNSEEN)) == UNSEEN


def test_any_encoder_is_pre_trained_further(tmp_path):
    config = Config(steps=12, batch_size=1, learning_rate=0.005, validations=1)
    train_backbone(tiny_bert(tmp_path / "base"), book(1000), config, tmp_path / "continued")
    assert all(after < before for before, after in pairwise(validated(tmp_path / "continued", "character loss")))
    train_experts(book(), tmp_path / "model", Plan(str(tmp_path / "continued"), ("plain",), steps=1))


@pytest.mark.slow
def test_a_few_corrected_lines_change_the_bundled_model(tmp_path):
    corrected = ["民可，使由之；不可，使知之。", "下雨天，留客天，留我不？留。"]
    unrelated = "初，鄭武公娶于申，曰武姜，生莊公及共叔段。"
    before = speado.Punctuator(experts="plain")(map(bare, [*corrected, unrelated]))
    assert not set(before) & set(corrected)
    train_experts([Chapter("mine", "\n".join(corrected))], tmp_path / "mine", Plan(experts=("plain",)))
    assert speado.Punctuator(tmp_path / "mine")(map(bare, [*corrected, unrelated])) == [*corrected, before[-1]]


@pytest.mark.slow
def test_bert_base_chinese_learns(tmp_path):
    train_experts(
        book(), tmp_path / "model", Plan("google-bert/bert-base-chinese", ("reference",), steps=4, batch_size=2)
    )
    first, *_, last = validated(tmp_path / "model/reference", "loss")
    assert last < first / 2
    assert bare(speado.Punctuator(tmp_path / "model")(bare(UNSEEN[0]))) == bare(UNSEEN[0])
