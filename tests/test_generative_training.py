import numpy as np
import pytest
import torch
from causal import PUNCTUATED, make_base

import speado
from speado.errors import SpeadoError
from speado.experts.generative.base import Base
from speado.references.chapters import Chapter
from speado.references.index import ReferenceIndex
from speado.scoring import without_marks
from speado.text.chunking import Chunking
from speado.training.experts.examples import examples_of
from speado.training.experts.generative import GenerativeTask, manifest_for
from speado.training.local import train_here
from speado.training.task import Config

EXAMPLES = examples_of([Chapter("book", "\n".join(PUNCTUATED))], Chunking())


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(make_base(tmp_path_factory.mktemp("base")))


def first_batch(base, role, rows=EXAMPLES, **settings):
    torch.manual_seed(0)
    task = GenerativeTask(base, role, None, rows, **settings)
    return task, task.build(), task.collate(rows, np.random.default_rng(0))


def test_the_loss_is_on_the_answer_alone(base):
    task, model, batch = first_batch(base, "plain", EXAMPLES.slice(0, 1))
    tokenizer = Base(base).tokenizer
    prompt = tokenizer.encode(f"原文：{without_marks(PUNCTUATED[0])}\n标点")
    answer = tokenizer.encode(f"：{PUNCTUATED[0]}<|endoftext|>")
    expected = model(torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss
    assert task.loss(model, batch).item() == pytest.approx(expected.item(), rel=1e-5)


def test_lambda_raises_the_loss_of_wrong_marks(base):
    def loss(role, weight):
        task, model, batch = first_batch(base, role, weight=weight)
        return task.loss(model, batch).item()

    plain, raised = loss("plain", 1.0), loss("weighted", 1.0)
    assert plain < raised < 2 * plain
    assert loss("weighted", 0.05) == pytest.approx(plain + 0.05 * (raised - plain), rel=1e-5)


def test_only_the_reference_expert_sees_a_reference(base):
    line, index = "".join(PUNCTUATED), ReferenceIndex()
    index.add([Chapter("another", line.replace("？", "！"))])
    rows = examples_of([Chapter("book", line)], Chunking(), index)
    for role in ("plain", "reference"):
        prompt = Base(base).tokenizer.decode(first_batch(base, role, rows)[2]["ids"][0]).partition("原文")[0]
        assert ("乎！" in prompt) if role == "reference" else not prompt


def test_an_edition_without_quotes_does_not_teach_against_them(base):
    def loss(has_quotes):
        rows = examples_of([Chapter("book", PUNCTUATED[2], has_quotes)], Chunking())
        task, model, batch = first_batch(base, "plain", rows)
        return task.loss(model, batch).item()

    assert loss(has_quotes=False) < loss(has_quotes=True)


def test_a_large_base_learns_with_gradient_checkpointing(base, monkeypatch):
    monkeypatch.setattr(Base, "is_large", True)
    task, model, batch = first_batch(base, "plain")
    runs = []
    model.get_decoder().layers[0].self_attn.register_forward_pre_hook(lambda *_: runs.append(1))
    task.loss(model.train(), batch).backward()
    assert len(runs) == 2  # again on the way back
    assert all(weight.grad.any() for name, weight in model.named_parameters() if "lora_B" in name)


def test_a_trained_expert_writes_what_it_was_taught(base, tmp_path):
    manifest, rows = manifest_for(base, 64, 32), EXAMPLES.slice(1, 1)
    config = Config(steps=50, batch_size=1, learning_rate=1e-2, validations=1)
    train_here(GenerativeTask(base, "plain", None, rows), config, rows, tmp_path / "plain")
    for role in ("reference", "weighted"):
        (tmp_path / role).symlink_to(tmp_path / "plain")
    manifest.write(tmp_path)
    assert speado.Punctuator(tmp_path, experts="plain")(without_marks(PUNCTUATED[1])) == PUNCTUATED[1]


def test_chunks_that_do_not_fit_the_context_are_refused(base):
    with pytest.raises(SpeadoError, match=r"context of .* is 1024"):
        manifest_for(base, 512, 128)


@pytest.mark.slow
def test_the_commands_train_a_causal_base_on_ray_and_run_it_as_a_job(base, cli, tmp_path):
    gold, raw, model = tmp_path / "gold.txt", tmp_path / "raw.txt", tmp_path / "model"
    gold.write_text("\n".join(PUNCTUATED), "utf-8")
    raw.write_text(without_marks(gold.read_text("utf-8")), "utf-8")
    settings = ["--experts", "reference", "--steps", 2, "--preset", "paper"]
    trained = cli("train", "experts", "--base", base, "--data", gold, "-o", model, *settings)
    assert trained.returncode == 0, trained.stderr
    job = cli("punctuate", raw, "--model", model, "--references", gold, "-o", tmp_path / "out")
    assert job.returncode == 0, job.stderr
    expected = speado.Punctuator(model, gold)(raw.read_text("utf-8"))
    assert (tmp_path / "out" / "files" / "raw.txt").read_text("utf-8") == expected != raw.read_text("utf-8")
