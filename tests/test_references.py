import gzip
import random
from functools import reduce
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasketch import MinHash, MinHashLSH
from editions import FORMULA, bare, library, parse, plain, prose
from hypothesis import given
from hypothesis import strategies as st

from speado.errors import SpeadoError, UsageError
from speado.references import index as index_module
from speado.references.chapters import Chapter, Paragraphs, read_chapters
from speado.references.index import ReferenceIndex, open_index
from speado.references.sketches import BANDS, RADIX, SCHEME, SEED, SHINGLE, WINDOW, sketch
from speado.references.store import BUCKET_SIZE
from speado.references.urls import PASSWORD_VARIABLE, password_in, redact, with_password
from speado.text.arrays import encode
from speado.text.folding import fold
from speado.text.marks import NO_LABEL, label_name

ANALECTS = "子曰：“學而時習之，不亦說乎？有朋自遠方來，不亦樂乎？人不知而不慍，不亦君子乎？”"


def index_of(*chapters):
    index = ReferenceIndex()
    index.add(Chapter("book", chapter) if isinstance(chapter, str) else chapter for chapter in chapters)
    return index


def copied(index, line):
    """The line with its references' marks, and ? after each character that gets no label."""
    labels = index.look_up(parse(line)).labels.tolist()
    names = ["_?" if label == NO_LABEL else label_name(label) for label in labels]
    return "".join(name.replace("_", character) for name, character in zip(names, line, strict=True))


def minhashes(text):
    """What datasketch makes of each window."""

    def polynomial(shingle):
        return reduce(lambda value, symbol: (value * RADIX + ord(symbol)) % 2**64, shingle.ljust(SHINGLE, "\0"), 0)

    def pieces(text, size):
        return [text[at : at + size] for at in range(max(len(text) - size, 0) + 1)]

    shingles = [pieces(window, SHINGLE) for window in pieces(text, WINDOW)]
    return MinHash.bulk(shingles, num_perm=BANDS, seed=SEED, scheme=SCHEME, hashfunc=polynomial)


def buckets(text):
    return set(sketch(encode(text), np.array([0, len(text)])).keys.tolist())


@given(st.text("天地玄黃𠀀", min_size=1, max_size=50))
def test_buckets_are_datasketch_minhash_values(text):
    assert buckets(text) == {value for minhash in minhashes(text) for value in minhash.hashvalues.tolist()}


def test_candidates_are_those_of_datasketch_lsh():
    rng = random.Random(0)
    texts = ["".join(rng.choices("天地玄", k=rng.randint(5, 40))) for _ in range(60)]
    lsh = MinHashLSH(num_perm=BANDS, params=(BANDS, 1))
    for number, text in enumerate(texts):
        for window, minhash in enumerate(minhashes(text)):
            lsh.insert((number, window), minhash)
    theirs = [{number for minhash in minhashes(text) for number, _ in lsh.query(minhash)} for text in texts]
    ours = list(map(buckets, texts))
    assert theirs == [{number for number, other in enumerate(ours) if keys & other} for keys in ours]
    assert 2 * len(texts) < sum(map(len, theirs)) < len(texts) ** 2 / 2


def test_either_script_finds_the_reference_in_its_own_wording():
    index = index_of(Chapter("論語", ANALECTS))
    simplified = "子曰：“学而时习之，不亦说乎？有朋自远方来，不亦乐乎？人不知而不愠，不亦君子乎？”"
    assert copied(index, bare(simplified)) == simplified
    assert plain(index.look_up(parse(bare(simplified))))[1:] == ([0], [32], ["論語"], [ANALECTS])


def test_a_differing_glyph_takes_its_label_and_the_gap_at_an_insertion_takes_none():
    index = index_of(ANALECTS)
    for old, new, expected in [
        ("說乎", "說歟", ANALECTS.replace("說乎", "說歟")),
        ("君子乎", "君子哉", ANALECTS.replace("君子乎", "君子哉")),
        ("方來", "方來者也", ANALECTS.replace("來，", "來?者?也?")),
        ("遠方", "遠", ANALECTS.replace("遠方", "遠?")),
    ]:
        assert copied(index, bare(ANALECTS).replace(old, new)) == expected


@given(st.integers(0, 700), st.integers(0, 40))
def test_a_quotation_is_found_anywhere_and_its_last_gap_is_left_open(start, before):
    reference = prose(1, 150)
    gold = parse(reference)
    start = min(start, len(gold) - 33)
    labels = index_of(reference).look_up(parse("龍" * before + bare(reference)[start : start + 32] + "龍" * 9)).labels
    assert labels[before : before + 31].tolist() == gold.labels[start : start + 31].tolist()
    assert set(labels[:before]) | set(labels[before + 32 :]) == {NO_LABEL}
    assert labels[before + 31] in (NO_LABEL, gold.labels[start + 31])


def test_several_references_cover_one_paragraph():
    parts = [prose(1, 200), prose(2, 4), prose(3, 30)]
    index = index_of(*(Chapter(str(n), f"{prose(-n - 10, 5)}\n{part}") for n, part in enumerate(parts)))
    assert copied(index, bare("".join(parts))) == "".join(parts)
    assert list(dict.fromkeys(index.look_up(parse(bare("".join(parts)))).books)) == ["0", "1", "2"]


def test_a_short_match_counts_only_where_it_is_a_whole_line():
    index = index_of(ANALECTS, "曹伯班卒。", "□" * 20 + "，□□。")
    assert copied(index, "曹伯班卒") == "曹伯班卒。"
    assert copied(index, "學而時習之不亦說乎有朋自遠方") == "“學而時習之，不亦說乎？有朋自遠方?"
    for line in ("是年曹伯班卒", "龍學而時習之不亦說乎有朋自遠方龍", "□" * 22):
        assert not index.look_up(parse(line)).books


def test_the_edition_with_quotes_is_preferred():
    unquoted = Chapter("plain", ANALECTS.replace("“", "").replace("”", ""), has_quotes=False)
    for name in "abcdef":
        assert index_of(unquoted, Chapter(name, ANALECTS)).look_up(parse(bare(ANALECTS))).books == [name]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_latest_correction_of_a_paragraph_is_used_whatever_the_order_of_adding(order):
    first = prose(1, 100)  # each version is cut into other chunks
    texts = [first, first.replace("。", "，", 7), first.replace("，", "。", 9)]
    index = index_of(*(Chapter("book", texts[version], edited=version) for version in order))
    assert index.look_up(parse(bare(first))).labels.tolist() == parse(texts[2]).labels.tolist()


def test_unpunctuated_text_is_no_reference():
    assert index_of(bare(prose(1, 30)), "學而第一").store.totals().chunks == 0


def test_training_text_finds_another_edition_but_never_itself():
    own = Chapter("book", prose(1, 200))
    other = own._replace(text=own.text.replace("，", "；"))
    paragraphs = Paragraphs.of([own])
    assert not index_of(own).look_up(paragraphs.text, exclude=paragraphs.origins()).books
    labels = index_of(own, other).look_up(paragraphs.text, exclude=paragraphs.origins()).labels
    assert labels.tolist() == parse(other.text).labels.tolist()


def test_results_depend_on_neither_the_order_of_adding_nor_the_batch(monkeypatch):
    chapters = library()
    lines = [FORMULA, *bare("\n".join(chapter.text for chapter in chapters)).split("\n")]
    index, backwards = index_of(*chapters), ReferenceIndex()
    for chapter in chapters[::-1] * 2:
        backwards.add([chapter])
        backwards.look_up(parse(FORMULA))
    assert backwards.fingerprint() == index.fingerprint() != index_of(*chapters[1:]).fingerprint()
    together = index.look_up(parse(*lines))
    assert plain(together) == plain(backwards.look_up(parse(*lines)))
    assert together.labels.tolist() == [label for line in lines for label in index.look_up(parse(line)).labels]
    monkeypatch.setattr(index_module, "BATCH", 100)
    assert plain(together) == plain(index.look_up(parse(*lines)))


def test_a_formula_fills_its_bucket_no_further_than_the_limit():
    keys = sketch(fold(encode(FORMULA)), np.array([0, len(FORMULA)])).keys
    assert set(np.diff(index_of(*library()).store.buckets(keys)[1])) == {BUCKET_SIZE}


def test_one_changed_mark_changes_the_fingerprint():
    assert index_of(ANALECTS).fingerprint() != index_of(ANALECTS.replace("？”", "！”")).fingerprint()


@given(*[st.lists(st.text("天地□天地，。“\n", max_size=90), max_size=4)] * 2)
def test_spans_are_apart_and_within_paragraphs(references, lines):
    text = parse(*lines, *references)
    labels, starts, ends, books, wordings = plain(index_of(*references).look_up(text))
    assert len(labels) == len(text) and len(starts) == len(books) == len(wordings) and all(wordings)
    assert all(end <= start for end, start in zip(ends, starts[1:], strict=False))
    assert not any(start < edge < end for start, end in zip(starts, ends, strict=True) for edge in text.bounds)
    covered = {at for start, end in zip(starts, ends, strict=True) for at in range(start, end)}
    assert {at for at, label in enumerate(labels) if label != NO_LABEL} <= covered


def test_a_file_is_a_book_whose_marks_tell_its_flags(tmp_path):
    (tmp_path / "論語.txt.gz").write_bytes(gzip.compress(ANALECTS.encode("utf-16")))
    assert list(read_chapters([tmp_path])) == [Chapter("論語", ANALECTS, has_quotes=True, has_titles=False)]


def test_a_corpus_table_names_its_books_and_flags(tmp_path):
    chapters = [Chapter("甲", "天地。\n玄黃。", False, True), Chapter("乙", "宇宙。", True, False)]
    pq.write_table(pa.Table.from_pylist([chapter._asdict() for chapter in chapters]), tmp_path / "corpus.parquet")
    assert list(read_chapters([tmp_path / "corpus.parquet"])) == chapters


def test_a_job_folder_gives_its_punctuated_column_once(tmp_path):
    for folder in ("parquet", "files"):
        (tmp_path / folder).mkdir()
    rows = {"source": ["經/論語.txt"] * 2, "kind": ["heading", "main"], "punctuated": ["學而", ANALECTS]}
    pq.write_table(pa.table(rows | {"text": ["學而", bare(ANALECTS)]}), tmp_path / "parquet/0.parquet")
    (tmp_path / "summary.json").write_text("{}")
    (tmp_path / "files/論語.txt").write_text(ANALECTS, "utf-8")
    assert list(read_chapters([tmp_path])) == [Chapter("論語", ANALECTS, True, False)]


def test_missing_or_unpunctuated_references_are_refused(tmp_path):
    with pytest.raises(SpeadoError, match="No such file"):
        open_index(tmp_path / "missing.txt")
    (tmp_path / "raw.txt").write_text(bare(ANALECTS), "utf-8")
    with pytest.raises(SpeadoError, match="no punctuated text"):
        open_index(tmp_path)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hush/hush@127.0.0.1:1",
        "redis://:1/hush@127.0.0.1:1",
        "redis://user:hush#hush?hush@127.0.0.1:1",
        "redis://127.0.0.1:1?password=hush@hush",
        "redis://:hush@127.0.0.1:port",
        "redis://:hush@127.0.0.1:1/books",
        "reddis://:hush@127.0.0.1:1",
        "redis:/:hush@127.0.0.1:1",
        ":hush@127.0.0.1:1",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError, match=r"127\.0\.0\.1") as refusal:
        open_index(url)
    assert "hush" not in str(refusal.value)


def test_the_password_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "p@ss/w&rd +")
    url = with_password("redis://127.0.0.1:1/2")
    assert (password_in(url), redact(url)) == ("p@ss/w&rd +", "redis://127.0.0.1:1/2")
    assert password_in(with_password("redis://:own@127.0.0.1")) == "own"
    assert with_password("books/a@b.txt") == redact("books/a@b.txt") == "books/a@b.txt"
