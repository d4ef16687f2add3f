"""Reading files and splicing marks back: what holds for every format, then plain text and its encodings."""

import bz2
import gzip
import lzma
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from documents import KANRIPO, TEI, TEXT, bracketed, read, texts, unbracketed
from hypothesis import given
from hypothesis import strategies as st

from speado.errors import SpeadoError, UsageError
from speado.formats import limits
from speado.formats.document import ReadOptions
from speado.formats.inputs import list_inputs, read_file
from speado.text.arrays import encode
from speado.text.passages import Marks

EXAMPLES = Path(__file__).parents[1] / "examples"
PROSE = (EXAMPLES / "zuozhuan.txt").read_text(encoding="utf-8").split()
QUATRAINS = [
    "白日依山盡黃河入海流欲窮千里目更上一層樓",
    "床前明月光疑是地上霜舉頭望明月低頭思故鄉",
    "春眠不覺曉處處聞啼鳥夜來風雨聲花落知多少",
    "千山鳥飛絕萬徑人蹤滅孤舟蓑笠翁獨釣寒江雪",
]


def wrap(paragraphs, width, indent=""):
    paragraphs = [indent + paragraph for paragraph in paragraphs]
    return "".join(text[at : at + width] + "\n" for text in paragraphs for at in range(0, len(text), width))


@given(TEXT, st.sampled_from([None, "passages", "wrapped"]))
def test_plain_text_comes_back(text, lines):
    assert unbracketed(bracketed(read("文" + text, lines=lines, encoding="utf-8"))) == "文" + text


@pytest.mark.parametrize(
    ("source", "format"),
    [
        ("<b>注意</b>此本脫三字", "plain"),
        ("text\n學而時習之", "plain"),
        (KANRIPO + "學而¶\n", "kanripo"),
        (TEI.format("<p>學而</p>"), "tei"),
        ('{"text": "學而"}', "jsonl"),
        ("id,text\n1,學而", "csv"),
        ("id\ttext\n1\t學而", "tsv"),
    ],
)
def test_the_content_tells_the_format(source, format):
    assert read(source, "-").format == format


def test_a_column_that_is_not_found_is_reported():
    assert "no header with a column 'txet'" in read("id\ttext\n1\t學而", column="txet").notes[0]


def test_a_passage_a_line():
    document = read("\ufeff學而\r\n\r\n　　時習\u2028之\r　\n不亦")
    assert texts(document) == ["學而", "　　時習\u2028之", "不亦"]
    assert document.offsets.tolist() == [1, 7, 16]


@pytest.mark.parametrize("width", [12, 20, 22])
@pytest.mark.parametrize("indent", ["", "　　"])
def test_wrapped_text_is_read_across_its_lines(width, indent):
    paragraphs = PROSE[:1] if width == 12 and not indent else [PROSE[0], PROSE[2]]
    document = read("左傳\n\n" + wrap(paragraphs * 2, width, indent))
    assert texts(document) == ["左傳", *(indent + paragraph for paragraph in paragraphs * 2)]
    assert f"wrapped at {width}" in document.notes[0]


@pytest.mark.parametrize(
    "lines",
    [
        QUATRAINS,
        ["唐詩", *QUATRAINS, "右四首"],
        ["唐詩", *("　　" + poem for poem in QUATRAINS), "右四首"],
        [
            line
            for title, poem in zip(["登樓", "靜夜思", "春曉", "江雪"], QUATRAINS, strict=True)
            for line in (title, poem)
        ],
        [poem[at : at + 10] for poem in QUATRAINS for at in (0, 10)],
        [*(poem + poem[:8] for poem in QUATRAINS), QUATRAINS[0]],
        ["元年之春　鄭伯克段於鄢　公羊曰"] * 4 + ["二年　無事"],
        ["學而時習之不亦說乎有朋。"] * 4 + ["子曰。"],
        PROSE,
    ],
)
def test_verses_rows_and_sentences_stay_apart(lines):
    assert texts(read("\n".join(lines))) == lines


@pytest.mark.parametrize("width", [17, 21])
def test_wrapped_text_reads_back_as_the_same_paragraphs_once_it_has_marks(width):
    document = read(wrap([PROSE[0], PROSE[2]] * 3, width))
    anchors = np.flatnonzero(np.random.default_rng(0).random(len(document.passages.codes)) < 0.25)
    marks = Marks(anchors, encode("，" * len(anchors)))
    assert texts(read(document.render(marks))) == document.passages.with_marks(marks).texts()
    assert len(document.passages) == 6


def test_stops_tell_wrapped_text_from_verse_and_doubt_is_reported():
    record = "貞觀三年，西行至高昌，國王麴文泰留住月餘。復西，度雪山，歷十六國，凡十七年，得經六百五十七部。" * 2
    assert texts(read(wrap([record], 20))) == [record]
    verses = [*(f"{poem[:5]}，{poem[5:10]}。{poem[10:15]}，{poem[15:17]}" for poem in QUATRAINS), "右四首"]
    document = read("\n".join(verses))
    assert texts(document) == verses
    assert "pass --lines wrapped if it is wrapped at 20" in document.notes[0]


@pytest.mark.parametrize(("width", "length", "line_end"), [(19, 45, "\n"), (13, 39, "\n"), (13, 45, "\r\r\n")])
def test_a_margin_that_may_be_chance_is_left_to_the_user(width, length, line_end):
    source = wrap([PROSE[0][:length]], width).replace("\n", line_end)
    assert texts(read(source)) == source.split()
    assert f"pass --lines wrapped if it is wrapped at {width}" in read(source).notes[0]
    assert texts(read(source, lines="wrapped")) == [PROSE[0][:length]]


@pytest.mark.parametrize("line", ["# 學而", "卷之上", "　資治通鑑卷第一", "卷三 本紀", "第3回 宴桃園豪傑三結義"])
def test_a_numbered_line_is_a_heading(line):
    assert texts(read(f"{PROSE[0]}\n{line}\n{PROSE[1]}"), "heading") == [line]


@pytest.mark.parametrize("line", ["夏四月", "林甫第十", "子堅別有傳", "注見卷三", "說在卷上", "第三回合即敗", "卷一。"])
def test_a_short_sentence_is_no_heading(line):
    assert texts(read(f"{PROSE[0]}\n\n{line}\n\n{PROSE[1]}"), "heading") == []


def test_a_short_chapter_on_the_line_of_its_number_is_no_heading():
    couplet, chapter = "第一回 甄士隱夢幻識通靈賈雨村風塵懷閨秀", "第四十章 反者道之動弱者道之用天下萬物生於有有生於無"
    assert texts(read(f"{couplet}\n{chapter}\n卷一 {PROSE[0][:16]}\n第二章 養身"), "heading") == [
        couplet,
        "第二章 養身",
    ]


def test_the_name_of_a_work_is_a_heading_only_above_its_text():
    assert texts(read_file(EXAMPLES / "wrapped.txt"), "heading") == ["桃花源記"]
    assert texts(read("曹操南征劉表\n表病卒"), "heading") == []
    for sentence in ("夏四月", "秦王大說", "公不說", "其餘不可勝記"):
        assert texts(read(f"{sentence}\n{PROSE[0]}"), "heading") == []


def test_the_user_overrides_the_lines():
    assert len(read(wrap(PROSE * 2, 22), lines="passages").passages) == wrap(PROSE * 2, 22).count("\n")
    assert texts(read("初鄭武公娶于申\n曰武姜生莊\n公及共叔段\n\n十年春", lines="wrapped")) == [PROSE[0][:17], "十年春"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "big5"])
@pytest.mark.parametrize("lines", [PROSE, ["亟請於武公公弗許"], ["子曰：「學而時習之。」"]])
def test_encodings(encoding, lines):
    text = "\r\n".join(lines)
    document = read(text.encode(encoding))
    assert texts(document) == lines
    assert document.render(Marks()) == text.encode(encoding if encoding.startswith("utf-8") else "utf-8")
    assert bool(document.notes) != encoding.startswith("utf-8")


def test_a_few_characters_that_either_encoding_could_hold_are_refused():
    with pytest.raises(SpeadoError, match="pass --encoding gb18030 or"):
        read("论语".encode("gb18030"))


def test_the_user_overrides_the_encoding():
    assert texts(read("學而\n時習".encode("utf-16-be"), encoding="utf-16-be")) == ["學而", "時習"]
    with pytest.raises(SpeadoError, match="line 1 is not valid UTF-8"):
        read(PROSE[0].encode("big5"), encoding="utf-8")
    with pytest.raises(UsageError, match="no encoding"):
        ReadOptions(encoding="base64")


@given(st.integers(2, 40), st.data())
def test_damaged_utf8_is_never_read_as_something_else(length, data):
    content = PROSE[0][:length].encode()
    at = data.draw(st.integers(0, len(content) - 1))
    with pytest.raises(SpeadoError, match="not valid UTF-8"):
        read(content[:at] + content[at + 1 :])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"%PDF-1.7\n", "a PDF"),
        (b"PK\x03\x04\x14\x00", "DOCX"),
        (random.Random(0).randbytes(4000), "binary"),
        ("Résumés".encode("latin-1"), "not valid UTF-8"),
        ("學而時習之".encode() + "".join(PROSE).encode("gb18030") + b"\n", "line 1 is not valid UTF-8"),
        (gzip.compress("學而".encode() * 99)[:-9], "cut short"),
        (b"<!DOCTYPE html><html></html>", "not TEI"),
    ],
    ids=range(7),
)
def test_what_is_not_text_is_refused(content, cause):
    with pytest.raises(SpeadoError, match=f"^book.txt: .*{cause}"):
        read(content)


@pytest.mark.parametrize(
    ("compress", "decompress"),
    [
        (gzip.compress, gzip.decompress),
        (bz2.compress, bz2.decompress),
        (lzma.compress, lzma.decompress),
        (
            lambda content: pa.compress(content, "zstd", asbytes=True),
            lambda content: pa.input_stream(pa.py_buffer(content), compression="zstd").read(),
        ),
    ],
)
def test_compressed_files(compress, decompress, monkeypatch):
    content = '{"text": "學而"}\n'.encode()
    document = read(compress(content) + compress(content), "-")
    assert texts(document) == ["學而", "學而"]
    assert decompress(document.render(Marks())) == 2 * content
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    with pytest.raises(SpeadoError, match="unpacked, it is over the limit of 1 MiB"):
        read(compress(b"\n" * (2**20 + 1)))


@pytest.mark.parametrize(("name", "source"), [("a.txt", "Hello.\n"), ("a.txt", ""), ("a.csv", ""), ("a.jsonl", "\n")])
def test_no_chinese_passes_with_a_note(name, source):
    document = read(source, name)
    assert document.render(Marks()) == source.encode()
    assert "no Chinese" in document.notes[0]


def test_the_style_of_quotes_is_the_files():
    assert read("曰「可」\n曰不可").passages.corner_quotes
    assert not read("曰“可”\n曰“不「可”").passages.corner_quotes


def test_a_speech_is_followed_through_a_file_but_not_through_notes_or_rows():
    lines = "曰「甲\n乙\n丙」\n丁\n曰「戊\n己\n曰「庚」"
    assert read(lines).passages.in_speech.tolist() == [False, True] + [False] * 5
    tei = read(TEI.format("<p>曰“甲<note>“注”</note></p><p>乙</p><p>丙”</p>"))
    assert tei.passages.only(tei.passages.in_speech).texts() == ["乙"]
    assert read("text\n" + lines, "rows.csv").passages.in_speech is None


def test_listing(tmp_path):
    for name in ("a/1.txt", "a/b/2.JSONL.gz", "a/.git/3.txt", "a/README.md", "c/1.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def names(*paths):
        return [file.relative_to(tmp_path).as_posix() for file in list_inputs(tmp_path / path for path in paths)]

    assert names("a", "a/1.txt", "a/README.md") == ["a/1.txt", "a/b/2.JSONL.gz", "a/README.md"]
    (tmp_path / "c/linked").symlink_to(tmp_path / "a/b")
    (tmp_path / "c/loop").symlink_to(tmp_path / "c")
    assert names("c") == ["c/1.txt", "c/linked/2.JSONL.gz"]
    with pytest.raises(SpeadoError, match=r"gone\.txt: No such file"):
        read_file(tmp_path / "gone.txt")


def test_every_sample_comes_back(shared):
    for path in list_inputs([shared / "samples"]):
        source = path.read_bytes().decode("gb18030" if "gb18030" in path.name else "utf-8")
        assert bracketed(read_file(path), "「", "\x01").replace("「", "").replace("\x01", "") == source.replace(
            "「", ""
        )
