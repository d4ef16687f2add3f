import re
from dataclasses import replace

import numpy as np
import pytest
from fakes import LABELS, at_random, punctuated, reading, reduce
from hypothesis import given, settings
from hypothesis import strategies as st

from speado.encoder.reading import tokens_of
from speado.pipeline.results import SCHEMA, passages_and_marks, table_of
from speado.scoring import without_marks
from speado.text.arrays import Spans, bounds_of, decode, encode
from speado.text.characters import Characters
from speado.text.folding import fold
from speado.text.marks import CLOSERS, OPENERS, STOPS, label_name, parse_label, spell
from speado.text.passages import Kind, Passages
from speado.text.windows import windows

HAN = "天地玄黃宇宙𠮷"
seeds = st.integers(0, 2**32)
awkward = st.sampled_from([*HAN * 4, *'，。“”‘’「」《》（）() \u3000\n\r\u2028\ufe00\U000e0100a1,.;"&<>⿰□○①[*]'])
any_texts = st.lists(st.text(awkward | st.characters(exclude_categories=["Cs"]), max_size=40), max_size=4)
balanced_texts = st.recursive(
    st.text(st.sampled_from(HAN + "，。"), min_size=1, max_size=6),
    lambda inner: (
        st.builds("".join, st.lists(inner, min_size=2, max_size=4))
        | st.builds(lambda pair, text: pair[0] + text + pair[1], st.sampled_from(["“”", "‘’", "《》", "（）"]), inner)
    ),
    max_leaves=8,
)


def is_balanced(text):
    closer_of, expected = dict(zip(OPENERS + "（", CLOSERS + "）", strict=True)), []
    for symbol in text:
        if symbol in closer_of:
            expected.append(closer_of[symbol])
        elif symbol in closer_of.values() and (not expected or expected.pop() != symbol):
            return False
    return not expected


@settings(max_examples=300)
@given(any_texts, seeds, st.integers(1, 3))
def test_deleting_the_added_marks_gives_back_the_text(texts, seed, experts):
    batch = reduce(texts, *(at_random(seed + n) for n in range(experts)))
    rows = table_of(batch)
    assert rows.schema == SCHEMA
    assert rows["text"].to_pylist() == texts
    for row in rows.to_pylist():
        symbols = list(row["punctuated"])
        for number, mark in reversed(list(enumerate(row["marks"]))):
            assert symbols.pop(mark["offset"] + number) == mark["mark"]
            assert 0 <= mark["confidence"] <= 1
        assert "".join(symbols) == row["text"]
    passages, marks = passages_and_marks(rows)
    assert passages.with_marks(marks).texts() == rows["punctuated"].to_pylist()


@settings(max_examples=400)
@given(balanced_texts, seeds, st.integers(1, 3))
def test_pairs_stay_balanced_and_no_stop_is_doubled(text, seed, experts):
    result = punctuated(text, *(at_random(seed + n) for n in range(experts)))
    assert is_balanced(result)
    for before, after in zip(re.split(f"[{HAN}]", text), re.split(f"[{HAN}]", result), strict=True):
        assert sum(map(after.count, STOPS)) <= max(1, sum(map(before.count, STOPS)))


def test_a_long_passage_is_balanced_by_the_compiled_search():
    result = punctuated(HAN * 2000, at_random(0))
    assert is_balanced(result)
    assert result.count("“") > 100


@pytest.mark.parametrize(
    "whole",
    [
        "葛\U000e0100",
        "神\ufe00",
        "&KR0694;",
        "<b>",
        "AD 629",
        "3.14",
        "⿰木⿱日月",
        "é",
        "[口*尼]",
        "[(日/月)+木]",
        "</b>",
        "(p. 3)",
    ],
)
def test_no_mark_lands_inside(whole):
    for seed in range(10):
        assert whole in punctuated(f"天地{whole}玄黃", at_random(seed))


@pytest.mark.parametrize("text", ["", "  ", "plain English, untouched", "123", "，。"])
def test_text_without_chinese_passes_through(text):
    assert punctuated(text, at_random(0)) == text


@pytest.mark.parametrize("ornament", ["😀", "&", " & ", "❤\ufe0f", "👨\u200d👩\u200d👧", "○\ufe0f", "§→"])
def test_an_ornament_draws_no_stop_of_its_own(ornament):
    for seed in range(10):
        result = punctuated(f"天地，{ornament}玄黃。{ornament}", at_random(seed))
        assert result.count(ornament) == 2
        assert not re.search(f"{ornament}[”’》]*[{STOPS}]", result)


def test_a_symbol_for_a_lost_character_is_read_and_angles_are_brackets():
    assert decode(Characters.of(Passages.of(["天■地〓玄😀,😀黃"])).codes) == "天□地□玄黃"
    assert punctuated("<篇名>本草", reading("篇名：本草")) == "<篇名>：本草"


def test_a_formula_does_not_run_into_the_next_passage():
    assert decode(Characters.of(Passages.of(["天[口*", "地玄]黃", "[口*尼]"])).codes) == "天口地玄黃["


def test_a_number_after_the_last_stop_gets_no_other():
    assert punctuated("天地。12", reading("天地。12。")) == "天地。12"
    assert punctuated("天地：12", reading("天地：12。")) == "天地：12。"


def test_the_middle_of_a_speech_is_not_quoted_again():
    expert, lines = reading("曰：“天。\n“地。”\n玄。”\n“黃。”"), ["曰：“天。", "地", "玄。”", "黃"]
    expected = ["曰：“天。", "地。", "玄。”", "“黃。”"]
    assert punctuated("\n".join(lines), expert) == "\n".join(expected)

    apart = Passages.of(lines)
    in_file = replace(apart, in_speech=apart.middles_of_speeches())
    for passages, existing, middle in [
        (Passages.join([apart[:1], in_file[1:]]), "keep", "地。"),
        (apart, "keep", "“地。”"),
        (in_file, "replace", "“地。”"),
    ]:
        assert passages.with_marks(reduce(passages, expert, existing=existing).outcome.marks).texts()[1] == middle


def test_headings_stay_bare():
    assert not len(reduce(Passages.of([HAN], [Kind.HEADING]), at_random(0)).outcome.marks.codes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("子曰詩云學而", "子曰：“《詩》云：‘學而。’”"),
        ("子曰《詩》云學而", "子曰：“《詩》云：‘學而。’”"),
        ("子曰“詩云學而”", "子曰：“《詩》云：‘學而。’”"),
        ("子曰：詩云：學而。", "子曰：“《詩》云：‘學而。’”"),
        ("子曰「詩云學而」", "子曰：「《詩》云：『學而。』」"),
        ("　子曰:詩云學而. ", "　子曰:“《詩》云：‘學而.’” "),
        ("子曰：“詩云學而", "子曰：“《詩》云：‘學而。’"),
        ("子曰：'詩云學而'", "子曰：'《詩》云：學而。'"),
        ("子曰--詩云學而", "子曰：--“《詩》云：‘學而。’”"),
        ("子曰＂詩云學而＂", "子曰：＂《詩》云：‘學而。’＂"),
        ("(1)子曰[2]詩云/學而①<br>", "(1)子曰[2]：“《詩》云：/‘學而①。’”<br>"),
    ],
)
def test_only_what_is_missing_is_added(text, expected):
    assert punctuated(text, reading("子曰：“《詩》云：‘學而。’”")) == expected


@pytest.mark.parametrize("text", ["所謂“仁”也", "謂之仁。", "謂之“仁”", "謂之仁"])
def test_a_stop_outside_a_quote_stays_outside(text):
    expected = "所謂“仁”，也。" if "所" in text else "謂之“仁”。"
    assert punctuated(text, reading(expected)) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("王曰善哉何如", {"marks": "pauses"}, "王曰：善哉，何如？"),
        ("王曰善哉何如", {"marks": "judou"}, "王曰、善哉、何如。"),
        ("王曰善哉何如", {"quotes": "corner"}, "王曰：「善哉，何如？」"),
        ("王，曰善。哉「何」如", {"existing": "replace"}, "王曰：「善哉，何如？」"),
        ("王曰：“善哉何如”", {"existing": "replace", "quotes": "corner"}, "王曰：「善哉，何如？」"),
        ("王曰善哉……何如(?)", {"existing": "replace"}, "王曰：“善哉……何如(?)？”"),
        ("王曰。善哉何如。", {"existing": "upgrade"}, "王曰：“善哉何如？”"),
        ("王曰。善哉。何如", {"existing": "upgrade"}, "王曰：“善哉，何如？”"),
        ("王曰。善。哉何如。", {"existing": "upgrade"}, "王曰：“善，哉何如？”"),
    ],
)
def test_styles(text, options, expected):
    assert punctuated(text, reading("王曰：“善哉，何如？”"), **options) == expected


def test_added_quotes_follow_the_style_that_a_passage_has_most():
    assert punctuated("“天”“地”「玄」曰黃", reading("天地玄曰：“黃。”")).endswith("曰：“黃。”")


@pytest.mark.parametrize("existing", ["replace", "upgrade"])
@pytest.mark.parametrize("whole", ["1.", "Legge said:", '"Analects", p. 12.', "……"])
def test_new_marks_replace_none_of_foreign_matter_and_no_ellipsis(whole, existing):
    assert without_marks(punctuated(f"{whole}天地。玄黃", at_random(0), existing=existing)) == f"{whole}天地玄黃"


def test_straight_quotes_open_anew_in_each_paragraph():
    text = Characters.of(Passages.of(['曰"天\n"地"']))
    assert list(map(label_name, text.labels.tolist())) == ["_", "“_", "“_”"]


@pytest.mark.parametrize("name", LABELS)
def test_labels_are_read_and_written_alike(name):
    text = Characters.of(Passages.of([name.replace("_", "天")]))
    assert text.labels.tolist() == [parse_label(name)]
    assert label_name(parse_label(name)) == name
    assert decode(spell(text.codes, text.labels)[0]) == name.replace("_", "天")


def test_an_encoder_sees_edges_and_marks_but_no_spaces_or_selectors():
    text = Characters.of(Passages.of(["　曰:「葛\U000e0100」\n天 abc 地", "no Chinese"]))
    tokens, bounds, positions = tokens_of(text.codes, text.labels, text.bounds)
    assert decode(tokens) == "\n曰：“葛”\n\n天□地\n"
    assert bounds.tolist() == [0, 7, 12]
    assert (tokens[positions] == text.codes).all()


@given(st.lists(st.integers(1, 300), min_size=1, max_size=4), seeds, st.integers(0, 20), st.integers(1, 40))
def test_windows_tile_what_was_asked(lengths, seed, context, stride):
    bounds = bounds_of(lengths)
    flags = np.repeat(np.random.default_rng(seed).random(bounds[-1]) < 0.7, 50)[: bounds[-1]]
    asked = Spans.where(flags, bounds)
    seen, kept = windows(asked, bounds, 2 * context + stride, context)
    assert kept.indices().tolist() == np.flatnonzero(flags).tolist()
    assert (seen.lengths <= 2 * context + stride).all()
    assert ((seen.start <= kept.start) & (kept.end <= seen.end)).all()
    assert (np.searchsorted(bounds, seen.start, "right") == np.searchsorted(bounds, seen.end, "left")).all()


def test_scripts_and_variants_fold_together():
    assert decode(fold(encode("髙國"))) == decode(fold(encode("高国")))
