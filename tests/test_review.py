"""`speado review` and `speado strip`, without a browser."""

import json

import pytest
import typer
from proofs import AWKWARD, ENCODER, EXAMPLES, Job, sheet_data

from speado.cli.apply import apply
from speado.cli.review import review
from speado.cli.strip import strip
from speado.errors import SpeadoError, UsageError
from speado.pipeline.corrections.edits import FORMAT
from speado.review import selection, single

BOOKS = {
    "史/漢書/1.txt": "高祖沛豐邑中陽里人也\n姓劉氏\n",
    "史/漢書/2.txt": "孝惠皇帝\n",
    "子/孟子.txt": "孟子見梁惠王\n",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("library"), BOOKS)


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


@pytest.mark.parametrize(
    ("within", "options", "text"),
    [
        ("", {}, "高祖沛豐邑中陽里人也\n姓劉氏\n孝惠皇帝\n孟子見梁惠王\n"),
        ("", {"books": ["漢書"]}, "高祖沛豐邑中陽里人也\n姓劉氏\n孝惠皇帝\n"),
        ("", {"books": ["孟子", "*/2.txt"]}, "孝惠皇帝\n孟子見梁惠王\n"),
        ("files/子", {}, "孟子見梁惠王\n"),
        ("files/史/漢書/1.txt", {"passages": "1-5"}, "姓劉氏\n"),
    ],
)
def test_choosing_what_goes_on_the_page(library, page, within, options, text):
    review(str(library.output / within), page, **options)
    assert sheet_data(page)["text"] == text


def test_a_parquet_file_is_reviewed_with_the_marks_that_it_has(library, page):
    [part] = (library.output / "parquet").iterdir()
    review(str(part), page)
    marks = [mark["mark"] for name in sorted(BOOKS) for row in library.rows(name) for mark in row["marks"]]
    assert sheet_data(page)["marks"]["mark"] == "".join(marks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"books": ["論語"]}, "no book '論語'. It has 史/漢書/1.txt"),
        ({"passages": "0-1"}, "within one file"),
        ({"passages": "all"}, "such as"),
        ({"repunctuate": True}, "has its marks already"),
    ],
)
def test_wrong_usage(library, page, options, message):
    with pytest.raises(UsageError, match=message):
        review(str(library.output), page, **options)


def test_the_limit_says_how_to_choose_less(library, page, monkeypatch):
    for module in (selection, single):
        monkeypatch.setattr(module, "MAX_CHARACTERS", 12)
    for path, advice in [(library.output, "--book"), (library.output / "files/史/漢書/1.txt", "--passages")]:
        with pytest.raises(UsageError, match=advice):
            review(str(path), page)
    with pytest.raises(UsageError, match="-o DIR"):
        review(str(EXAMPLES / "tei.xml"), page)


def test_an_input_that_failed_is_named(tmp_path, page, capsys):
    job = Job(tmp_path, BOOKS | {"broken.xml": "<TEI><text><body><p>孟子"})
    review(str(job.output), page)
    assert "not punctuated all of these: broken.xml" in capsys.readouterr().err


def test_a_page_overwrites_only_a_page(library, page):
    for _ in range(2):
        review(str(library.output), page)
    for target in (library.inputs / "子/孟子.txt", library.output / "summary.json", library.output):
        with pytest.raises(UsageError, match="no proof sheet"):
            review(str(library.output), target)


def test_a_second_round_knows_what_was_checked(tmp_path, page):
    job = Job(tmp_path, BOOKS)
    with pytest.raises(typer.Exit):
        apply(job.export(job.edit("史/漢書/1.txt", "姓", "", time=77)), str(job.output))
    review(str(job.output / "files/史/漢書/1.txt"), page, passages="1")
    assert (sheet_data(page)["settled"], sheet_data(page)["latest"]) == ([1], 77)


def test_a_single_file_comes_back_in_its_own_format(cli, tmp_path, page):
    source, edits = tmp_path / "a.xml", tmp_path / "edits.json"
    source.write_bytes((EXAMPLES / "tei.xml").read_bytes())
    assert cli("review", source, "-o", page, *ENCODER).returncode == 0
    data = sheet_data(page)
    edit = {"source": "a.xml", "passage": 0, "digest": data["passages"]["digest"][0], "offset": 2, "marks": "！"}
    edit |= {"before": "德行", "after": "第一", "replaces": "", "time": 1}

    def export(**changes):
        edits.write_text(json.dumps({"speado_edits": FORMAT, "file": data["file"] | changes, "edits": [edit]}))
        return str(edits)

    expected = cli("punctuate", source, *ENCODER).stdout.replace("德行第一", "德行！第一")
    assert cli("apply", export(), source).stdout == expected
    marks, anchors = data["file"]["marks"], data["file"]["anchors"]
    for damage in ({"marks": "也" + marks[1:]}, {"removed": [5]}, {"anchors": [*anchors[:-1], 999]}, {"options": 3}):
        with pytest.raises(SpeadoError, match="damaged"):
            apply(export(**damage), str(source))
    with pytest.raises(SpeadoError, match="not the text"):
        apply(export(), str(EXAMPLES / "kanripo.txt"))


@pytest.mark.parametrize("existing", ["keep", "replace", "upgrade"])
def test_strip_gives_back_the_inputs(tmp_path, capsysbinary, existing):
    job = Job(tmp_path, existing=existing)
    (job.inputs / "empty.txt").touch()
    job.run()
    with pytest.raises(typer.Exit):
        apply(job.export(job.edit("awkward.txt", "太守", "！")), str(job.output))
    assert job.mirror("awkward.txt") != AWKWARD
    strip(str(job.output / "files/awkward.txt"))
    assert capsysbinary.readouterr().out == AWKWARD.encode()
    strip(str(job.output), tmp_path / "bare")
    inputs = {path.name: path.read_bytes() for path in job.inputs.iterdir() if path.suffix != ".jsonl"}
    assert {path.name: path.read_bytes() for path in (tmp_path / "bare").iterdir()} == inputs
    assert b"or a table" in capsysbinary.readouterr().err


def test_strip_overwrites_nothing(library):
    for target in (library.inputs, library.output, library.output / "files/new", library.inputs / "子/孟子.txt"):
        with pytest.raises(UsageError, match="in use"):
            strip(str(library.output), target)
    with pytest.raises(UsageError, match="add -o"):
        strip(str(library.output))
    with pytest.raises(SpeadoError, match="only a job knows"):
        strip(str(library.inputs / "子/孟子.txt"))


def test_strip_does_not_drop_a_change_made_by_hand(tmp_path):
    job = Job(tmp_path, BOOKS)
    (job.output / "files/子/孟子.txt").write_text("孟子見齊宣王。\n", "utf-8")
    with pytest.raises(SpeadoError, match="was changed after"):
        strip(str(job.output), tmp_path / "bare")
    assert not (tmp_path / "bare").exists()
