import shutil

import pytest
import typer
from fakes import at_random, reduce
from hypothesis import given, settings
from hypothesis import strategies as st
from proofs import AWKWARD, Job

from speado.cli.apply import apply as apply_command
from speado.errors import SpeadoError
from speado.pipeline.corrections.edits import Edit
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.output.mirrors import Mirrors
from speado.pipeline.results import passages_and_marks, table_of
from speado.pipeline.words_stage import word_columns
from speado.references.chapters import read_chapters
from speado.references.index import ReferenceIndex
from speado.text.characters import Characters
from speado.text.passages import Passages


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def apply(job, *edits, revised=False):
    with pytest.raises(typer.Exit) as exit:
        apply_command(job.export(*edits), str(job.output), revised)
    return exit.value.exit_code


def test_edits_reach_every_format_and_fall_on_the_right_side_of_markup(job):
    edits = [
        job.edit("kanripo.txt", "孟子見梁惠王", "！“"),
        job.edit("kanripo.txt", "不遠千里", "；"),
        job.edit("tei.xml", "見地有片", "；《"),
        job.edit("tei.xml", "德行", "！"),
        job.edit("awkward.txt", "葛\U000e0100", "》！’”“‘《"),
        job.edit("rows.jsonl", "學而時習之", "；"),
        job.edit("rows.jsonl", "學", ""),
    ]
    assert apply(job, *edits) == 0
    assert "王！(" in job.mirror("kanripo.txt") and ")“王" in job.mirror("kanripo.txt")
    assert "里；¶\n而" in job.mirror("kanripo.txt")
    assert "片；\n<lb/>《金" in job.mirror("tei.xml") and "<head>德行！第一</head>" in job.mirror("tei.xml")
    assert "葛\U000e0100》！’”“‘《洪" in job.mirror("awkward.txt")
    [row] = job.rows("rows.jsonl")
    assert "學而" in row["punctuated"] and "之；不" in row["punctuated"] and row["id"] == 7
    assert [mark for mark in row["marks"] if mark["offset"] == 5] == [
        {"offset": 5, "mark": "；", "confidence": 1.0, "votes": 0}
    ]
    assert not {1, 5} & {doubt["offset"] for doubt in row["doubts"]}


def test_applying_again_and_rerunning_change_nothing(job):
    edit = job.edit("tei.xml", "見地有片", "；")
    apply(job, edit)

    def results():
        return {path: file for path, file in job.snapshot().items() if {"files", "parquet"} & set(path.parts)}

    before = results()
    assert apply(job, edit) == 0
    assert job.run().is_clean
    assert results() == before


def test_the_inputs_are_not_needed(job):
    edit = job.edit("tei.xml", "見地有片", "；")
    shutil.rmtree(job.inputs)
    apply(job, edit)
    assert "片；" in job.mirror("tei.xml")


def test_the_later_edit_of_a_gap_holds_whatever_the_order_of_applying(job, capsys):
    first, other = job.edit("zuozhuan.txt", "生莊公", "；", time=1), job.edit("zuozhuan.txt", "一鼓作", "！", time=2)
    apply(job, first, other)
    apply(job, first._replace(marks="：", time=9))
    assert "overrule: 1" in capsys.readouterr().err
    apply(job, first._replace(marks="！", time=5))
    assert "Left out" in capsys.readouterr().err
    assert "公：及" in job.mirror("zuozhuan.txt")
    assert "作！氣" in job.mirror("zuozhuan.txt")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"marks": "也"}, "only set marks"),
        ({"marks": "<b>"}, "only set marks"),
        ({"marks": "“，"}, "only set marks"),
        ({"offset": "3"}, "damaged"),
        ({"offset": 8}, "cannot stand"),  # before the variation selector
        ({"offset": 14}, "cannot stand"),  # within ⿰木目
        ({"offset": 19}, "cannot stand"),  # within AD
        ({"offset": 0}, "cannot stand"),
        ({"offset": 27, "marks": "“"}, "cannot stand"),
        ({"offset": -1}, "cannot stand"),
        ({"offset": 10**30}, "cannot stand"),
        ({"replaces": "字"}, "cannot stand"),
        ({"digest": "0" * 16}, "another text"),
        ({"passage": 1}, "another text"),
        ({"source": "../other.txt"}, "another job"),
    ],
)
def test_one_bad_edit_and_nothing_is_written(job, change, message):
    good, bad = job.edit("tei.xml", "見地有片", "；"), job.edit("awkward.txt", "太守", "；")._replace(**change)
    before = job.snapshot()
    with pytest.raises(SpeadoError, match=message):
        apply(job, good, bad)
    assert job.snapshot() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<!doctype html>", "not a file of edits"),
        ("[]", "not a file of edits"),
        ("[" * 100_000, "not a file of edits"),
        ('{"speado_edits": 1, "file": null, "edits": [{"source": "a"}]}', "not a file of edits"),
        ('{"speado_edits": 2}', "upgrade Speado"),
    ],
    ids=["html", "list", "deep", "fields", "newer"],
)
def test_other_files_are_refused(tmp_path, content, message):
    (tmp_path / "edits.json").write_text(content)
    with pytest.raises(SpeadoError, match=message):
        apply_command(str(tmp_path / "edits.json"), str(tmp_path))


def test_a_mirror_that_was_changed_by_hand_is_not_overwritten(job):
    mirror = job.output / "files/zuozhuan.txt"
    mirror.write_bytes(mirror.read_bytes().replace("于".encode(), "於".encode()))
    before = job.snapshot()
    with pytest.raises(SpeadoError, match="was changed after"):
        apply(job, job.edit("zuozhuan.txt", "生莊公", "；"))
    assert job.snapshot() == before


@pytest.mark.parametrize("finish", ["apply", "rerun"])
def test_an_interrupted_apply_is_finished(job, monkeypatch, finish):
    edit = job.edit("tei.xml", "見地有片", "；")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Mirrors, "write", lambda *_: 1 / 0)
        apply(job, edit)
    apply(job, edit) if finish == "apply" else job.run()
    assert "片；" in job.mirror("tei.xml")


def revise(job):
    """Adds a paragraph, and changes a character of another."""
    source = job.inputs / "zuozhuan.txt"
    source.write_text("隱公元年春王正月\n" + source.read_text("utf-8").replace("娶于申", "娶於申"), "utf-8")


def edits_near_and_far(job):
    places = {"武公娶": "；", "愛共叔段欲": "！", "一鼓作": "：", "公弗許": "！"}
    return [job.edit("zuozhuan.txt", text, marks) for text, marks in places.items()]


def test_edits_follow_a_revised_source_and_the_rest_are_reported(job):
    apply(job, *edits_near_and_far(job))
    original = (job.inputs / "zuozhuan.txt").read_bytes()
    revise(job)
    summary = job.run()
    assert all(text in job.mirror("zuozhuan.txt") for text in ("欲！立", "作：氣", "許！\n"))
    assert "娶；" not in job.mirror("zuozhuan.txt")
    assert any("around 1 of the edits" in note for note in summary.notes)
    assert "武公娶[；]于申" in (job.output / "edits/unplaced.log").read_text("utf-8")

    (job.inputs / "zuozhuan.txt").write_bytes(original)
    job.run()
    assert "娶；于" in job.mirror("zuozhuan.txt")
    assert not (job.output / "edits/unplaced.log").exists()


def test_an_export_from_before_a_revision_needs_revised(job):
    edits = edits_near_and_far(job)
    revise(job)
    job.run()
    with pytest.raises(SpeadoError, match="--revised"):
        apply(job, *edits)
    assert apply(job, *edits, revised=True) == 1
    assert "欲！立" in job.mirror("zuozhuan.txt")


def test_an_edit_is_not_guessed_between_two_places(tmp_path):
    job = Job(tmp_path, {"a.txt": "關關雎鳩在河之洲\n"})
    apply(job, job.edit("a.txt", "關關雎", "！"))
    (job.inputs / "a.txt").write_text("周南\n關關雎鳩在河之洲\n關關雎鳩在河之洲\n", "utf-8")
    assert job.run().notes
    assert "！" not in job.mirror("a.txt")


def test_an_edit_takes_the_place_of_a_replaced_mark(tmp_path):
    job = Job(tmp_path, {"a.txt": AWKWARD}, existing="replace")
    apply(job, job.edit("a.txt", "卿欲何言", "！《", replaces="？」"))
    assert "言！《對" in job.mirror("a.txt")


def test_words_are_found_again(tmp_path):
    job = Job(tmp_path, {"a.txt": "十年春齊師伐我\n初鄭武公娶于申曰武姜\n"}, words=True)
    apply(job, job.edit("a.txt", "鄭武", "；"))
    rows = OutputFolder(job.output).rows("a.txt")
    assert rows["words"].to_pylist() == word_columns(*passages_and_marks(rows), job.settings)["words"].to_pylist()
    assert {"start": 3, "end": 3, "word": "；", "tag": "w"} in rows["words"][1].as_py()


def test_index_and_training_read_the_corrected_text_once(job):
    apply(job, job.edit("zuozhuan.txt", "一鼓作", "！"))
    text = "\n".join(chapter.text for chapter in read_chapters([job.output]))
    assert text.count("作！氣") == 1 and text.count("鼓") == 1


def test_a_correction_that_is_indexed_outranks_the_versions_before_it(job):
    index = ReferenceIndex()
    for time, marks in enumerate(["！", "", "？"], 1):
        index.add(read_chapters([job.output]))
        apply(job, job.edit("zuozhuan.txt", "一鼓作", marks, time))
        *others, row = job.rows("zuozhuan.txt")
        assert [row["edited"], *(other["edited"] for other in others)] == [time, None, None]
        index.add(read_chapters([job.output]))
        [wording] = index.look_up(Characters.of(Passages.of([row["text"]]))).texts
        assert wording == row["punctuated"]


@settings(max_examples=40)
@given(
    st.lists(st.text("之乎𠮷\U000e0100\ufe00⿰a1 \n。「」（", max_size=12), min_size=1, max_size=3),
    st.sampled_from(["keep", "replace"]),
)
def test_every_mark_is_at_a_gap_and_confirming_them_all_changes_nothing(texts, existing):
    rows = table_of(reduce(texts, at_random(0), existing=existing))
    rows = rows.append_column("source", [["a"] * len(texts)]).append_column("passage", [list(range(len(texts)))])
    galley = Galley(rows)
    assert not galley.splits_a_character()
    edits = []
    for gap, marks in galley.marks_by_gap().items():
        passage, offset = galley.position(gap)
        replaces = galley.text[gap : gap + galley.is_removed[gap:].argmin()]
        edits.append(Edit("a", passage, galley.digests[passage], offset, "", "", replaces, marks, 1))
    placed, unplaced = galley.place(edits)
    assert not unplaced
    assert galley.edited(placed)["punctuated"] == rows["punctuated"]
