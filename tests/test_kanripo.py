import pytest
from documents import KANRIPO, TEXT, bracketed, read, texts, unbracketed, without
from hypothesis import given
from hypothesis import strategies as st

FULL = "王曰何以利吾國大夫曰何以利吾家士庶人曰何以"  # 21 characters
SYNTAX = [
    "(",
    ")",
    "/",
    "¶\n",
    "¶",
    "\n",
    "　",
    "<pb:1a>",
    "<",
    "&KR1;",
    "* ",
    "#",
    ":END:",
    "\t",
    "臣",
    "[口*尼]",
    FULL,
]


def book(*columns):
    return read(KANRIPO + "".join(column + "¶\n" for column in columns))


@given(st.lists(st.sampled_from(SYNTAX) | TEXT, max_size=25))
def test_any_file_comes_back_and_no_mark_lands_in_markup(parts):
    source = KANRIPO + "".join(parts)
    marked = bracketed(read(source, encoding="utf-8"))
    assert unbracketed(marked) == source
    assert all(marked.count(markup) == source.count(markup) for markup in ("<pb:1a>", "&KR1;", KANRIPO))


def test_paragraphs_run_over_columns_and_pages():
    document = book("<pb:1a>", FULL, "<pb:1b>", FULL[:9] + "<md:7>¶" + FULL[9:], "利吾身", "<pb:2a>", "上下交征利")
    assert texts(document) == [2 * FULL + "利吾身", "上下交征利"]
    assert document.pages == ["1a", "2a"]
    assert "《身》¶" in bracketed(document, around="身")


def test_a_column_that_lost_a_character_runs_on_but_a_poem_ends():
    poem = "白日依山盡黃河入海流欲窮千里目更上一層樓"
    columns = [FULL, FULL, FULL, FULL[1:], "利吾身", poem, FULL[3:] + "危矣", "上下"]
    assert texts(book(*columns)) == ["".join(columns[:5]), poem, *columns[6:]]


@pytest.mark.parametrize(
    "columns",
    [
        ["(甲乙/丙丁)", "<pb:1b>", "(戊己/庚)"],
        ["(甲乙丙丁)", "", "", "(戊己庚)"],
        ["(甲乙丙丁", "<pb:1b>", "戊己庚)"],
    ],
)
def test_a_note_runs_on_and_the_sentence_runs_round_it(columns):
    document = book(FULL, FULL, FULL[:19] + columns[0], *columns[1:-1], columns[-1] + "利吾身")
    assert texts(document, "main") == [2 * FULL + FULL[:19] + "利吾身"]
    assert texts(document, "note") == ["甲乙丙丁戊己庚"]


def test_marks_fall_on_their_own_side_of_a_note():
    assert "《王》(《甲》/《乙》)《曰》¶" in bracketed(book("王(甲/乙)曰"))


def test_small_type_is_part_of_the_sentence():
    document = book("考(臣召南/)按(臣瓚曰非/也)")
    assert texts(document) == ["考臣召南按", "臣瓚曰非也"]
    assert "《考》《(臣》《召》《南/)》《按》" in bracketed(document)


def test_a_missing_character_is_one():
    document = book("王&KR0694;曰[口*尼]")
    assert texts(document) == ["王□曰□"]
    assert "王《&KR0694;》曰《[口*尼]》" in bracketed(document, around="□")


def test_what_is_not_text():
    source = KANRIPO + "** 梁惠王\n:zhu:\n注文\n:END:\n#注\n王曰\t譯文\n叟)不</TEI¶\n:open:\n遠\n"
    assert texts(read(source), "heading") == ["梁惠王"]
    assert texts(read(source), "main") == ["王曰", "叟不", "遠"]
    assert texts(read(KANRIPO)) == []


def test_headings_bylines_and_contents():
    headings = ["欽定四庫全書", "孟子卷一", "漢　　趙岐　注", "易類　　書類　　詩類", "梁惠王章句"]
    columns = [headings[0], *("　" * indent + text for indent, text in enumerate(headings[1:], 1))]
    assert texts(book(*columns, FULL, FULL, "利吾身"), "heading") == headings


def test_spaces_in_running_text_make_no_heading():
    columns = [FULL, FULL, FULL[:8] + "　" * 6 + FULL[:7], "上下交征　　而國危", "舉進士第一"]
    assert texts(book(*columns), "main") == ["".join(columns[:4]), columns[4]]


def test_a_byline_that_fills_its_column():
    headings = ["前漢書卷一上", "唐正議大夫行祕書少監琅邪縣開國子顏師古注", "高帝紀第一上"]
    columns = ["　" * indent + text for indent, text in zip((1, 2, 1), headings, strict=True)]
    assert texts(book(*columns, FULL, FULL, "利吾身"), "heading") == headings


def test_short_text_is_no_heading():
    entry = ["周易注六卷", "　　" + FULL[:19], "　　" + FULL[:19], "　　" + FULL[:9], "楚辭考異一卷", "　　洪興祖撰"]
    document = book(*entry, *entry, FULL, FULL, FULL, "夏四月", "事見卷三", "諸行無常　是生滅法　生滅滅已")
    assert texts(document, "heading") == 2 * ["周易注六卷", "楚辭考異一卷"]
    couplets = ["　　　白日依山盡黃河入海流", "　　　欲窮千里目更上一層樓"]
    assert texts(book(FULL, "其詩", *couplets, FULL, FULL, "詩云", couplets[0], FULL, "終"), "heading") == []


def test_a_change_of_indent_ends_a_paragraph_but_for_a_hanging_one():
    assert texts(book(FULL, FULL, "　" + FULL[1:], "　利吾身")) == [2 * FULL, FULL[1:] + "利吾身"]
    assert texts(book(FULL, "　" + FULL[1:], "　利吾身", FULL)) == [FULL + FULL[1:] + "利吾身", FULL]


def test_a_punctuated_file_keeps_its_paragraphs():
    columns = [FULL[:9] + "，" + FULL[9:], "「" + FULL + "？」", "利吾身。", "上下。"]
    document = book(*columns)
    assert texts(document) == ["".join(columns[:3]), "上下。"]
    assert without(document, "，。").endswith("利吾身¶\n上下¶\n")
