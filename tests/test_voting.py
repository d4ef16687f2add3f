import numpy as np
from fakes import punctuated, reading, reduce

from speado.pipeline.results import table_of
from speado.references.matches import Matches
from speado.text.arrays import Spans
from speado.text.characters import Characters
from speado.text.passages import Passages
from speado.voting import UNCHANGED_LENGTH, doubtful


def test_each_sentence_goes_to_its_own_majority():
    readings = ["甲，乙丙。丁戊己。", "甲，乙丙。丁，戊己。", "甲乙，丙。丁，戊己。"]
    assert punctuated("甲乙丙丁戊己", *map(reading, readings)) == "甲，乙丙。丁，戊己。"


def test_a_sentence_ends_only_where_all_agree_and_a_tie_goes_to_confidence():
    experts = reading("甲。乙丙丁。", 0.6), reading("甲乙。丙丁。", 0.99), reading("甲乙丙。丁。", 0.6)
    assert punctuated("甲乙丙丁", *experts) == "甲乙。丙丁。"


def test_a_quote_that_wins_one_sentence_and_loses_the_next_is_not_left_open():
    readings = ["“甲。乙。”丙。", "“甲。乙。丙。”", "甲。乙。丙。"]
    result = punctuated("甲乙丙", *map(reading, readings))
    assert result.count("“") == result.count("”")


def test_the_expert_with_a_reference_is_not_outvoted_by_those_without():
    blind, informed = reading("甲，乙丙。"), reading("甲乙，丙。")
    found = Matches(np.zeros(3, np.int16), Spans.between(np.array([0, 3])), ["書"], ["甲乙，丙。"])
    assert punctuated("甲乙丙", blind, informed, blind) == "甲，乙丙。"
    assert punctuated("甲乙丙", blind, informed, blind, references=found) == "甲乙，丙。"


def test_rows_report_votes_and_each_reading_of_a_disputed_sentence():
    readings = ["天。甲，乙丙。", "天。甲，乙丙。", "天。甲乙，丙。"]
    (row,) = table_of(reduce(["天甲乙丙"], *map(reading, readings))).to_pylist()
    assert [(mark["offset"], mark["votes"]) for mark in row["marks"]] == [(1, 3), (2, 2), (4, 3)]
    assert [(each["start"], each["end"], each["text"]) for each in row["readings"]] == [
        (1, 4, text[2:]) for text in readings
    ]
    assert [doubt["offset"] for doubt in row["doubts"]] == [3]


def test_close_calls_and_unchanged_stretches_go_to_the_vote():
    def asked(gold, confidence):
        text = Characters.of(Passages.of([gold]), "replace")
        return np.flatnonzero(doubtful(reading(gold, confidence)(text), text)).tolist()

    assert asked("甲乙，丙。", 0.99) == []
    assert asked("甲乙，丙", 0.501)[-2] == 1
    assert asked("甲，" + "乙" * UNCHANGED_LENGTH, 0.99) == list(range(1, UNCHANGED_LENGTH + 1))
