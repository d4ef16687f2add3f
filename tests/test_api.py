"""The bundled model, through the Python API."""

import json
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import speado
from speado.errors import UsageError
from speado.pipeline import local
from speado.scoring import score, without_marks
from speado.text.arrays import owners
from speado.text.marks import MARKS
from speado.text.passages import Passages

GOLD = [
    "孟子見梁惠王。王曰：“叟不遠千里而來，亦將有以利吾國乎？”",
    "晉太元中，武陵人捕魚為業。緣溪行，忘路之遠近。忽逢桃花林，夾岸數百步，中無雜樹，芳草鮮美，落英繽紛。",
    "陳勝者，陽城人也，字涉。吳廣者，陽夏人也，字叔。",
    "《詩》云：“如切如磋，如琢如磨。”其斯之謂與？",
]
BARE = list(map(without_marks, GOLD))


def test_it_punctuates():
    scores = score(GOLD, speado.punctuate(BARE))
    assert scores["seg"].f1 > 90
    assert scores["punc"].f1 > 75


def test_a_string_gives_a_string_and_lines_are_paragraphs():
    assert speado.punctuate("\r\n".join(BARE)) == "\r\n".join(speado.punctuate(BARE))
    assert speado.punctuate("") == ""
    assert speado.punctuate([]) == []
    assert speado.punctuate(iter(["", "abc"])) == ["", "abc"]


def test_neighbours_change_nothing():
    shuffled = random.Random(0).sample(BARE * 3, 12)
    assert speado.punctuate(shuffled) == [speado.punctuate(text) for text in shuffled]


def test_punctuated_text_gets_nothing_more():
    assert speado.punctuate(GOLD) == GOLD


def test_full_stops_alone_do_not_hold_back_the_commas():
    sentences = "".join(GOLD[1:3]).replace("，", "")
    assert speado.punctuate(sentences).count("，") >= speado.punctuate(without_marks(sentences)).count("，") - 1 > 7


@pytest.mark.parametrize("kept", ["。", "“”《》", "，"])
def test_half_punctuated_text_is_not_taken_for_finished(kept):
    half = [re.sub(f"(?![{kept}])[{MARKS}]", "", text) for text in GOLD]
    half[1] = half[1].replace("，", "", 3)
    assert score(GOLD, speado.punctuate(half))["seg"].right >= score(GOLD, speado.punctuate(BARE))["seg"].right


def test_a_line_longer_than_a_window_is_punctuated_throughout():
    result = speado.punctuate("".join(BARE) * 12)
    assert without_marks(result) == "".join(BARE) * 12
    assert all("，" in result[start : start + 60] for start in range(0, len(result) - 60, 60))


def test_a_reference_is_followed_and_named(tmp_path):
    edition = "晉太元中，武陵人捕魚為業，緣溪行，忘路之遠近，忽逢桃花林。夾岸數百步，中無雜樹，芳草鮮美，落英繽紛。"
    (tmp_path / "桃花源記.txt").write_text(edition, "utf-8")
    (row,) = speado.Punctuator(references=tmp_path).explain(BARE[1]).to_pylist()
    assert "桃花源記" in row["references"][0]["book"]
    assert row["punctuated"] == edition != speado.punctuate(BARE[1])


def test_a_paragraph_with_a_reference_is_read_once_and_the_others_as_usual(tmp_path):
    (tmp_path / "edition.txt").write_text(GOLD[1], "utf-8")
    settings = speado.Punctuator(references=tmp_path).settings
    (batch,) = local.LocalRunner(settings).run(Passages.of(BARE))
    plain, reference, weighted = batch.outcome.verdict.was_asked
    known = owners(batch.text.bounds) == 1
    assert (plain == ~known).all() and reference[known].all() and not weighted[known].any()
    texts = batch.passages.with_marks(batch.outcome.marks).texts()
    assert texts == [GOLD[1] if number == 1 else text for number, text in enumerate(speado.punctuate(BARE))]


def test_overlapping_batches_and_threads_give_the_same_marks(monkeypatch):
    runner, passages = local.LocalRunner(speado.Punctuator().settings), Passages.of(BARE * 2)
    monkeypatch.setattr(local, "has_gpu", lambda: True)
    texts = [
        text for batch in runner.run(passages, 20) for text in batch.passages.with_marks(batch.outcome.marks).texts()
    ]
    with ThreadPoolExecutor(4) as pool:
        assert texts == list(pool.map(speado.punctuate, BARE * 2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"experts": "plain,oracle"}, UsageError, "no expert 'oracle'"),
        ({"experts": "plain, plain"}, UsageError, "twice"),
        ({"references": ""}, UsageError, "--references is empty"),
        ({"marks": "some"}, UsageError, "choose from all"),
        ({"experts": "plain", "references": "."}, UsageError, "Only the `reference` expert"),
        ({"model": "no-such-folder"}, speado.SpeadoError, "not a model"),
    ],
)
def test_bad_settings_are_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        speado.Punctuator(**options)


def test_a_model_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "speado.json").write_text('{"format": 2, "novelty": 1}')
    with pytest.raises(speado.SpeadoError, match="format 2"):
        speado.Punctuator(tmp_path)


@pytest.mark.parametrize("text", [None, b"bytes", [1]])
def test_only_strings_are_taken(text):
    with pytest.raises(TypeError):
        speado.punctuate(text)


def test_one_line_imports_nothing_heavy():
    code = "import sys, speado; speado.punctuate('亟請於武公公弗許'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"transformers", "ray", "numba", "pyarrow", "redis"} & set(modules)


def test_evaluate_scores_a_prediction_or_the_model(cli, tmp_path):
    gold, bare = tmp_path / "gold.txt", tmp_path / "bare.txt"
    gold.write_text("\r\n".join(GOLD), "utf-8-sig")
    bare.write_text("\n".join(BARE), "utf-8")
    assert "100.00" in cli("evaluate", gold, gold).stdout
    assert json.loads(cli("evaluate", gold, "--json").stdout)["seg"]["f1"] > 90
    swapped = cli("evaluate", bare, gold)
    assert swapped.returncode == 1
    assert "no marks" in swapped.stderr


def test_evaluate_pairs_up_files_that_are_read_as_other_paragraphs(cli, tmp_path):
    gold, predicted = tmp_path / "gold.txt", tmp_path / "predicted.txt"
    gold.write_text("#+PROPERTY: JUAN 1\n甲乙，(丙。)丁戊。¶\n己庚。(辛。)¶\n", "utf-8")
    predicted.write_text("#+PROPERTY: JUAN 1\n甲乙，(丙。)丁戊。¶\n\n己庚(辛。)¶\n", "utf-8")
    seg = json.loads(cli("evaluate", gold, predicted, "--json").stdout)["seg"]
    assert (seg["right"], seg["predicted"], seg["gold"]) == (4, 4, 5)
