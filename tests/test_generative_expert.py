import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from causal import PUNCTUATED, make_base, make_model
from transformers import AutoTokenizer, Gemma2Config

import speado
from speado.errors import SpeadoError, UsageError
from speado.experts.generative import expert as expert_module
from speado.experts.generative.base import Base
from speado.experts.generative.constraint import Copier
from speado.experts.generative.prompts import Template
from speado.experts.generative.transformers_engine import Pace, merged_model
from speado.experts.loading import ExpertSpec, Runtime
from speado.model import Model
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.references.matches import Matches
from speado.scoring import without_marks
from speado.text.arrays import Spans, encode
from speado.text.characters import Characters
from speado.text.passages import Passages
from speado.text.proposal import Proposal

BARE = [without_marks(line) for line in PUNCTUATED]
HARD = [
    "太守𠮷翰葛\U000e0100洪\uf900有此理",
    "貞觀3年 (AD 629) 詔<|endoftext|>修史",
    "「其一曰正心",
    "帝曰：「善」對曰可",
    "也",
    "",
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return make_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def model(tmp_path_factory, base):
    return make_model(tmp_path_factory.mktemp("model"), base)


def load(model, name="plain"):
    return ExpertSpec.named(name, Model.open(model)).load(Runtime(engine="transformers"))


def propose(expert, lines, references=None):
    text = Characters.of(Passages.of(lines))
    proposal = expert.propose(text, Spans.between(text.bounds), references)
    return proposal.candidates_at(np.arange(len(text)))


def overhear(expert, monkeypatch):
    """Collects what the engine is asked, and what it answers."""
    calls, answer = [], expert.engine.answer

    def recorded(requests):
        calls.append((requests, answer(requests)))
        return calls[-1][1]

    monkeypatch.setattr(expert.engine, "answer", recorded)
    return calls


@pytest.mark.parametrize("pace", [Pace(3, 16, 40, 1e12), Pace(8, 4, 999, 0), Pace(2, 1, 1, 0)])
def test_draft_and_verify_is_constrained_greedy_decoding(model, monkeypatch, pace):
    expert = load(model)
    expert.engine.pace, calls = pace, overhear(expert, monkeypatch)
    propose(expert, [*BARE, *HARD[:4]])
    (requests, answers), *_ = calls
    plain_model = merged_model(expert.base, model / "plain")
    for prompt, state, first, last in zip(requests.prompts, requests.sources.states, *answers.steps, strict=True):
        written = answers.ranked[first:last, 0].tolist()
        with torch.no_grad():
            logits = plain_model(torch.tensor([prompt + written])).logits[0, len(prompt) - 1 :]
        copier = Copier(expert.tokens.trie, requests.sources.symbols, state)
        for step, token in enumerate(written):
            chances = logits[step, copier.allowed].softmax(0)
            assert token == copier.allowed[chances.argmax()]
            assert answers.chances[first + step, 0] == pytest.approx(chances.max().item(), abs=1e-3)
            copier.take(token)


def test_a_right_draft_takes_one_pass(model, monkeypatch):
    expert, gold = load(model, "reference"), Characters.of(Passages.of(PUNCTUATED[:1]))
    [answer] = expert.tokens.of_answers([f"：{PUNCTUATED[0]}"])
    expert.engine.pace = Pace(1, 99, 999, 1e12)

    def scores(_, options, bounds):
        return (options == np.repeat(answer, np.diff(bounds))).astype(np.float32)

    monkeypatch.setattr(expert.engine.model, "scores", scores)
    calls = overhear(expert, monkeypatch)
    labels, _ = propose(expert, BARE[:1], Matches(gold.labels, Spans.between(gold.bounds), ["論語"], PUNCTUATED[:1]))
    assert labels[:, 0].tolist() == gold.labels.tolist() and expert.engine.passes == 1
    assert expert.base.tokenizer.decode(calls[0][0].prompts[0]) == f"参考：{PUNCTUATED[0]}\n原文：{BARE[0]}\n标点"


def test_a_random_model_changes_no_character(model, base):
    lines = [*HARD, "".join(BARE) * 3]
    for answers in (speado.Punctuator(model, experts="plain,weighted")(lines), speado.Punctuator(base)(lines)):
        assert list(map(without_marks, answers)) == list(map(without_marks, lines)) and answers != lines
        assert all(answers[-1].count(opener) == answers[-1].count(closer) for opener, closer in ("“”", "‘’", "《》"))


def test_a_window_that_outgrows_the_context_is_read_in_halves(tmp_path, monkeypatch):
    expert = load(make_model(tmp_path / "model", make_base(tmp_path / "base", context=128), ("plain",)))
    calls = overhear(expert, monkeypatch)
    labels, _ = propose(expert, ["𠮷𫝊" * 16])
    assert labels[:8, 0].any() and labels[-8:, 0].any()
    assert all(len(prompt) + limit <= 128 for asked, _ in calls for prompt, limit in zip(*asked[:2], strict=True))


def test_a_batch_that_exhausts_the_memory_is_halved(model, monkeypatch):
    expert = load(model)
    expected, read = propose(expert, BARE)[0][:, 0], expert.engine.model.read

    def read_two_rows_at_most(tokens, bounds, first_row, starts):
        if len(starts) > 2:
            raise torch.OutOfMemoryError
        return read(tokens, bounds, first_row, starts)

    monkeypatch.setattr(expert.engine.model, "read", read_two_rows_at_most)
    assert propose(expert, BARE)[0][:, 0].tolist() == expected.tolist()


def test_experts_on_a_large_base_share_it(model, monkeypatch):
    apart = [propose(load(model, name), BARE)[0][:, 0].tolist() for name in ("plain", "weighted")]
    monkeypatch.setattr(Base, "is_large", True)
    experts = [load(model, name) for name in ("plain", "weighted")]
    assert experts[0].engine.model._body is experts[1].engine.model._body
    assert [propose(expert, BARE)[0][:, 0].tolist() for expert in experts] == apart and apart[0] != apart[1]


def test_what_the_first_expert_returns_unchanged_goes_to_the_vote(model, monkeypatch):
    runner = LocalRunner(Settings(str(model)))
    lines = [BARE[0] + BARE[1], "子曰善"]

    def unchanged(text, asked, _):
        return Proposal.of(asked, np.zeros((len(text), 1), np.int16), np.ones((len(text), 1), np.float32))

    monkeypatch.setattr(runner.stages[1].expert, "propose", unchanged)
    [batch] = runner.run(Passages.of(lines))
    assert batch.proposals["weighted"].asked.indices().tolist() == list(range(len(lines[0])))
    assert len(batch.proposals["weighted"].where)


def test_both_families_sit_in_one_vote(model):
    [batch] = LocalRunner(Settings(None, ("plain", f"{model}/plain", "weighted"))).run(Passages.of(BARE[:1]))
    assert len(batch.proposals) == 3 and set(batch.outcome.marks.votes.tolist()) <= {2, 3}
    assert batch.passages.with_marks(batch.outcome.marks).texts()[0].startswith("子曰：")


def test_the_default_template_goes_inside_a_chat_template(base):
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.chat_template = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}<assistant>"
    prompts = Template.of(None, tokenizer).prompts(encode("子曰善可"), np.array([0, 3, 4]), np.int16([-1, 4, 2, -1]))
    assert prompts == ["<user>参考：曰：善。\n原文：子曰善</><assistant>标点", "<user>原文：可</><assistant>标点"]


def changed(model, folder, **fields):
    shutil.copytree(model, folder)
    replace(Model.open(model).manifest, **fields).write(folder)
    return folder


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"base": "/no/such/base"}, "base /no/such/base cannot be loaded"),
        ({"window": 600}, "context of .* is 1024"),
        ({"prompt": {"question": "no slot"}}, "prompt is not valid"),
        ({"prompt": {"end": "<none>"}}, "no token '<none>'"),
    ],
)
def test_a_bad_manifest_is_refused_before_any_work(model, tmp_path, fields, message):
    with pytest.raises(SpeadoError, match=message):
        speado.Punctuator(changed(model, tmp_path / "model", **fields))


def test_an_adapter_for_another_base_is_refused(model, base, tmp_path):
    for number, other in enumerate([make_base(tmp_path / base.name, width=32), make_base(tmp_path / "same-shape")]):
        with pytest.raises(SpeadoError, match="does not fit"):
            speado.Punctuator(changed(model, tmp_path / str(number), base=str(other)))


def test_a_damaged_or_unusual_base_is_refused(base, tmp_path):
    cut, coded, capped = (shutil.copytree(base, tmp_path / name) for name in ("cut", "coded", "capped"))
    (cut / "model.safetensors").write_bytes((base / "model.safetensors").read_bytes()[:9999])
    (coded / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "qwen", "architectures": ["QWenForCausalLM"], "auto_map": {"AutoConfig": "own.Config"}}
    (coded / "config.json").write_text(json.dumps(own))
    Gemma2Config(num_hidden_layers=1, architectures=["Gemma2ForCausalLM"]).save_pretrained(capped)
    for folder, message in ((cut, "cannot be loaded"), (coded, "code of its own"), (capped, "--engine vllm")):
        with pytest.raises(SpeadoError, match=message):
            speado.Punctuator(folder, engine="transformers")
    assert not (tmp_path / "ran").exists()


def test_vllm_is_chosen_on_a_gpu_and_missed_clearly(model, monkeypatch):
    monkeypatch.setattr(expert_module, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=r"\.\[vllm\]"):
        speado.Punctuator(model, engine="vllm")
    with pytest.raises(UsageError, match="needs vLLM"):
        speado.Punctuator(model, tensor_parallel=2)
    monkeypatch.setattr(expert_module, "find_spec", lambda _: True)
    for has_gpu in (False, True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        assert expert_module.uses_vllm(Runtime()) == has_gpu


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stand-in", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models_change_no_character(shared, name):
    from huggingface_hub import snapshot_download

    lines = [line[:300] for line in (shared / "samples" / "hard-lines.txt").read_text("utf-8").split("\n")]
    if name == "stand-in":
        answers = speado.Punctuator(shared / "checkpoints" / "causal")(lines)
        assert answers[2].endswith("洪字稚川，丹陽句容人也。少好學，家貧。")
    else:
        lines = lines[:12]
        answers = speado.Punctuator(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))(lines)
    assert list(map(without_marks, answers)) == list(map(without_marks, lines))
