import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import speado
from speado.errors import SpeadoError
from speado.text.arrays import bounds_of
from speado.text.passages import Kind, Passages
from speado.words.labels import begins_word, best_words, label_names, labels_of, vote, well_formed
from speado.words.model import BUNDLED_WORDS, WordModel
from speado.words.scoring import score_words
from speado.words.tagged import Words, is_tagged, parse_line, read_tagged
from speado.words.tagger import Member, WordTagger
from speado.words.writing import Word, as_conllu, as_word_tag

TAGS = ("n", "v")
NAMES = label_names(TAGS)
AWKWARD = "王曰𠮷□⿰，。“”《「（)\"'.,—…·/aZ3 \t\u3000\n\r\u2028\ufe00\u0301\x00\ufeff😀\ud800"
texts = st.text(st.sampled_from(AWKWARD) | st.characters(), max_size=25)


class RandomEngine:
    """Its candidates seldom spell a word."""

    labels, max_tokens = tuple(NAMES), 512

    def top(self, codes, bounds, k, hints=None):
        random = np.random.default_rng(len(codes))
        return random.integers(0, 8, (len(codes), 2), np.int16), random.random((len(codes), 2), np.float32)


def random_tagger(members=1):
    model = WordModel(BUNDLED_WORDS, TAGS, (), window=12, context=2)
    return WordTagger(model, members=[Member(RandomEngine(), well_formed(8))] * members)


def words(*lines):
    return Words.of([parse_line(line) for line in lines])


def labels(names):
    return np.array([NAMES.index(name) for name in names.split()], np.int16)


@settings(max_examples=300)
@given(st.lists(texts, max_size=3), st.sampled_from([1, 3]))
def test_words_join_to_the_input_and_read_back(lines, members):
    found = random_tagger(members).tag(Passages.of(lines)).lines()
    assert ["".join(word for word, _ in line) for line in found] == lines
    for line, text in zip(found, lines, strict=True):
        assert all(word and (tag == "sp") == word.isspace() for word, tag in line)
        assert all(len(word.rstrip("\ufe00\u0301")) == 1 for word, _ in line if word[0] in "，。“”《「（")
        assert not any(set(word[1:]) & set("，。“”《「（") for word, _ in line)
        if "\n" not in text:
            assert parse_line(as_word_tag([Word(*pair, 0, 1) for pair in line]).removesuffix("\n")) == line


def test_what_is_not_han_is_cut_by_rule_even_in_a_heading():
    (line,) = random_tagger().tag(Passages.of(["　葛\ufe00——3.5（AD x）！！'洪"], [Kind.HEADING])).lines()
    assert "|".join(word for word, _ in line) == "　|葛\ufe00|——|3.5|（|AD| |x|）|！|！|'|洪"
    assert " ".join(tag for _, tag in line[2:-1]) == "w m w x sp x w w w w"


@given(st.integers(0, 1000), st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_any_candidates_give_whole_words(seed, lengths):
    random, clauses = np.random.default_rng(seed), bounds_of(lengths)
    readings = [
        best_words(random.integers(0, 8, (clauses[-1], 3)), random.random((clauses[-1], 3)), clauses, well_formed(8))
        for _ in range(3)
    ]
    for chosen in (*readings, vote(readings)):
        starts = np.flatnonzero(begins_word(chosen))
        assert set(clauses[:-1]) <= set(starts)
        assert labels_of(np.append(starts, len(chosen)), chosen[starts] // 4).tolist() == chosen.tolist()


def test_each_word_is_voted_on_by_itself():
    readings = ["S-n S-n S-v B-n E-n", "B-n E-n S-n B-n E-n", "B-n E-n S-v S-v S-v"]
    assert vote(list(map(labels, readings))).tolist() == labels("B-n E-n S-v B-n E-n").tolist()


def test_transitions_decide_between_close_candidates():
    candidates, chances = np.array([labels("S-n S-v")] * 2), np.array([[0.9, 0.1], [0.6, 0.4]])
    transitions = np.zeros((9, 8), np.float32)
    transitions[1 + NAMES.index("S-n"), NAMES.index("S-v")] = 1
    assert best_words(candidates, chances, np.array([0, 2]), well_formed(8)).tolist() == [0, 0]
    assert best_words(candidates, chances, np.array([0, 2]), well_formed(8, transitions)).tolist() == [0, 4]


def test_scores_count_spans_then_tags_and_ignore_spaces_and_lines():
    scores = score_words(words("惠公/nr 元妃/n 孟子/nr 。/w"), words("惠公/n 元/a  /sp 妃/n", "孟子/nr 。/w"))
    assert [(score.right, score.predicted, score.gold) for score in scores] == [(3, 5, 4), (2, 5, 4)]
    with pytest.raises(SpeadoError, match="differ at character 3"):
        score_words(words("惠公/nr 。/w"), words("惠公/nr"))


@pytest.mark.parametrize("bad", ["卒".encode(), "卒/".encode(), b"/v", b"\xff/v"])
def test_a_malformed_line_is_reported_with_its_file_and_number(tmp_path, bad):
    (tmp_path / "gold.txt").write_bytes("\ufeff孟子/nr\r\n\r\n".encode() + bad)
    with pytest.raises(SpeadoError, match=r"gold\.txt(:3:|: line 3) "):
        read_tagged(tmp_path / "gold.txt")


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_word_tag_text_is_decoded_like_any_other(tmp_path, encoding):
    (tmp_path / "gold.txt").write_text("孟子/nr\r卒/v\r", encoding)
    assert read_tagged(tmp_path / "gold.txt", encoding=encoding).lines() == [[("孟子", "nr")], [("卒", "v")]]


def test_word_tag_text_is_told_from_plain_text():
    assert is_tagged("孟子/nr 卒/v 。")
    assert not any(map(is_tagged, ["", "孟子卒。", "(臣/謹) 按 and/or"]))


def test_a_newer_model_is_refused(tmp_path):
    (tmp_path / "words.json").write_text('{"format": 2}')
    with pytest.raises(SpeadoError, match="upgrade"):
        WordModel.open(tmp_path)


def test_conllu_keeps_spaces_out_of_its_words():
    parts = [("\u3000", "sp"), ("「", "w"), ("卒", "v"), ("。", "w"), ("」", "w"), ("\t", "sp"), ("葬", "v")]
    first, second, _ = as_conllu([Word(*part, at, at + 1) for at, part in enumerate(parts)], 7).split("\n\n")
    rows = [line.split("\t") for line in first.splitlines()[3:]]
    assert [row[:5] for row in rows[1::2]] == [["2", "卒", "_", "VERB", "v"], ["4", "」", "_", "PUNCT", "w"]]
    assert {len(row) for row in rows} == {10}
    assert r"SpacesBefore=\u3000" in rows[0][9]
    assert r"SpacesAfter=\t" in rows[3][9]
    assert second.startswith("# sent_id = 7-2\n# text = 葬\n1\t葬")


def test_the_bundled_tagger_reads_names_of_any_age_in_either_script():
    for text in ("漢王使韓信擊魏。", "汉王使韩信击魏。"):
        found = speado.tag(text)
        assert [len(word.text) for word in found] == [2, 1, 2, 1, 1, 1]
        assert [word.tag for word in found[1:]] == ["v", "nr", "v", "ns", "w"]


def test_only_a_bare_text_gets_marks_and_offsets_are_in_the_input():
    given_texts = ["", "𠮷曰諾遂行\n王大怒", "王曰：善遂行", "no Han"]
    found = speado.tag(given_texts)
    assert [any(word.is_added for word in line) for line in found] == [False, True, False, False]
    for text, line in zip(given_texts, found, strict=True):
        assert "".join(word.text for word in line if not word.is_added) == text
        assert all(text[word.start : word.end] == ("" if word.is_added else word.text) for word in line)


def test_the_command_keeps_the_lines_and_adds_nothing_to_a_punctuated_file(cli, tmp_path):
    lines = ["孟子卒。", "", "　　宋武公生仲子仲子生而有文在其手"]
    printed = cli("tag", stdin="\r\n".join(lines)).stdout
    assert ["".join(word for word, _ in parse_line(line)) for line in printed.splitlines()] == lines
    (tmp_path / "tagged.txt").write_text(printed, "utf-8")
    assert json.loads(cli("evaluate", tmp_path / "tagged.txt", "--json").stdout)["POS"]["f1"] == 100
    assert cli("evaluate", "-", stdin=printed).returncode == 2


def test_the_job_and_the_command_give_the_same_words(cli, tmp_path):
    import pyarrow.parquet as pq

    (tmp_path / "scan.txt").write_text("亟請於武公公弗許\n𠮷曰諾\n", "utf-8")
    rows = list(map(json.loads, cli("tag", tmp_path / "scan.txt", "--format", "jsonl").stdout.splitlines()))
    assert cli("punctuate", tmp_path / "scan.txt", "-o", tmp_path / "out", "--words").returncode == 0
    columns = ["passage", "text", "punctuated", "words"]
    stored = pq.read_table(tmp_path / "out" / "parquet", columns=columns).to_pylist()
    assert stored == [{name: row[name] for name in columns} for row in rows]
    assert all("".join(word["word"] for word in row["words"]) == row["punctuated"] != row["text"] for row in rows)
