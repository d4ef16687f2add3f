import numpy as np
import pytest
import torch
from editions import bare, prose
from hypothesis import given
from hypothesis import strategies as st

from speado.references.chapters import Chapter
from speado.references.index import ReferenceIndex
from speado.text.arrays import decode, owners
from speado.text.chunking import Chunking
from speado.text.marks import MARKS, NO_LABEL, parse_label
from speado.training.backbone.streams import pieces_of, stream_of
from speado.training.experts.editions import training_references
from speado.training.experts.examples import examples_of, hold_out
from speado.training.experts.tagging import mark_losses
from speado.training.experts.views import known_bits, parse, random_view, right_outputs, whole_view

TEXTS = st.text("天地玄黃𠀀\ue000a1 \n（）" + MARKS, max_size=80)


def examples(*chapters):
    index = ReferenceIndex()
    index.add(chapters)
    return examples_of(chapters, Chunking(), index)


def test_a_chunk_retrieves_neither_itself_nor_its_neighbours():
    rows = examples(Chapter("one", prose(1, 200)))
    assert len(rows) > 5
    assert set(rows["reference"].to_pylist()) == {""}


def test_a_chunk_retrieves_another_edition():
    text = prose(1, 200)
    rows = examples(Chapter("one", text), Chapter("other", text.replace("，", "；")))
    chunks, _, references = parse(rows.slice(0, 3))
    commas = chunks.labels == parse_label("_，")
    assert (references[commas] == parse_label("_；")).mean() > 0.95
    assert "；" in rows["reference"][0].as_py()


def test_raw_text_and_headings_are_no_examples():
    rows = examples_of([Chapter("one", f"卷第一\n{bare(prose(1, 30))}\n{prose(2, 5)}")], Chunking())
    assert rows["text"].to_pylist() == [prose(2, 5)]


@pytest.mark.parametrize(("count", "held"), [(3, 0), (70, 2)])
def test_held_out_paragraphs_are_not_trained_on(count, held):
    chapters = [Chapter(name, "\n".join(f"{name}{n}" for n in range(count))) for name in "甲乙"]
    training, held_out = ([line for c in part for line in c.text.split("\n")] for part in hold_out(chapters))
    assert len(held_out) == held
    assert sorted(training + held_out) == sorted(line for c in chapters for line in c.text.split("\n"))


def test_only_true_paragraph_edges_are_shown():
    view = whole_view(examples_of([Chapter("one", prose(1, 100))], Chunking()), 512)
    assert np.flatnonzero(view.codes == ord("\n")).tolist() == [0, len(view.codes) - 1]


@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(0, 99))
def test_any_text_gives_windows_with_labels_on_their_characters(texts, seed):
    rows = examples_of([Chapter("one", text) for text in [*texts, "善。"]], Chunking(16, 8))
    view = random_view(rows, 20, 0.5, np.random.default_rng(seed))
    assert len(view.bounds) == len(rows) + 1
    assert 0 < np.diff(view.bounds).min() <= np.diff(view.bounds).max() <= 20
    assert [symbol in MARKS + "\n" for symbol in decode(view.codes)] == (view.labels == NO_LABEL).tolist()


@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(0, 99))
def test_any_text_streams_with_all_its_characters(texts, seed):
    texts = [*texts, "善哉"]
    codes, labels, known = stream_of(pieces_of(Chapter("one", t) for t in texts), 0.3, np.random.default_rng(seed))
    assert decode(codes).count("天") == "".join(texts).count("天")
    assert [symbol in MARKS + "\n" for symbol in decode(codes)] == (known == NO_LABEL).tolist()
    assert (labels[known == NO_LABEL] == NO_LABEL).all()


def test_raw_text_teaches_the_backbone_no_marks():
    _, labels, _ = stream_of(pieces_of([Chapter("raw", f"卷一\n{bare(prose(1, 50))}")]), 0, np.random.default_rng(0))
    assert (labels == NO_LABEL).all()


@pytest.mark.parametrize(
    ("gold", "has_quotes", "has_titles", "right"),
    [
        ("_。", True, True, ["_。"]),
        ("_。", False, True, ["_。", "_。”", "_”。"]),
        ("_。", True, False, ["_。", "_》。"]),
        ("_。”", False, False, ["_。”"]),
    ],
)
def test_marks_that_an_edition_leaves_out_are_no_evidence(gold, has_quotes, has_titles, right):
    names, labels = ["_", "_，", "_。", "_。”", "_”。", "_》。"], np.array([parse_label(gold)], np.int16)
    (flags,) = right_outputs(labels, known_bits(labels, has_quotes, has_titles), names)
    assert np.array(names)[flags].tolist() == right


def test_lambda_raises_the_loss_of_wrong_marks_alone():
    scores, right = torch.tensor([[0.7, 0.3]] * 2).log(), torch.tensor([[True, False], [False, True]])
    assert mark_losses(scores, right, 0.05).tolist() == pytest.approx([-np.log(0.7), -1.05 * np.log(0.3)])


def test_references_in_training_are_absent_partial_good_and_misleading():
    text, _, real = parse(examples_of([Chapter("one", "\n".join(prose(n, 20) for n in range(400)))], Chunking()))
    references = training_references(text.labels, real, text.bounds, np.random.default_rng(0))
    chunk, has = owners(text.bounds), references != NO_LABEL
    covered = np.bincount(chunk, has) / np.diff(text.bounds)
    marked = has & (text.labels > 0)
    agreed = (np.bincount(chunk, marked & (references > 0)) / np.bincount(chunk, marked).clip(min=1))[covered > 0.5]
    assert 0.4 < (covered == 0).mean() < 0.7
    assert ((covered > 0) & (covered < 0.8)).mean() > 0.05
    assert (agreed > 0.8).mean() > 0.8
    assert (agreed < 0.5).any()
