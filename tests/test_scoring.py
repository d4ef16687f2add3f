import runpy

import pytest
from fakes import at_random, reduce

from speado.errors import SpeadoError
from speado.scoring import Score, score, without_marks


def test_stacked_marks_are_one_gap_and_two_marks():
    scores = score(["曰：“善。”", "是，也。"], ["曰，「善」。", "是也。"])
    assert scores["seg"] == Score(right=3, predicted=3, gold=4)
    assert scores["punc"] == Score(right=4, predicted=5, gold=6)
    assert (scores["punc"].precision, scores["seg"].recall, scores["。"].f1) == (80, 75, 100)


def test_the_end_of_one_passage_is_not_the_start_of_the_next():
    assert score(["甲。", "乙"], ["甲", "。乙"])["seg"].right == 0


def test_line_breaks_and_indents_may_differ():
    assert score(["甲，乙丙。", "“丁。”"], ["　甲乙", "丙。“丁", "。”"])["punc"] == Score(right=4, predicted=4, gold=5)


@pytest.mark.parametrize(("predicted", "found"), [(["甲。"], "甲"), (["甲。", "丙。"], "甲丙")])
def test_texts_with_other_characters_are_refused(predicted, found):
    with pytest.raises(SpeadoError, match=f"character 2: the gold has '甲乙' and the prediction '{found}'"):
        score(["甲。", "乙。"], predicted)


@pytest.mark.slow
def test_it_agrees_with_the_projects_scoring_rule(shared):
    gold = (shared / "validation/notes.txt").read_text("utf-8").splitlines()
    batch = reduce(map(without_marks, gold), at_random(0))
    predicted = batch.passages.with_marks(batch.outcome.marks).texts()
    expected = runpy.run_path(str(shared / "score.py"))["score"](gold, predicted)
    assert {task: score(gold, predicted)[task].f1 for task in expected} == pytest.approx(expected)
