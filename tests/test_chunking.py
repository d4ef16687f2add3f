from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speado.errors import UsageError
from speado.text.characters import Characters
from speado.text.chunking import Chunking
from speado.text.passages import Passages


def chunks(lines, size, overlap):
    spans = Chunking(size, overlap).chunks(Characters.of(Passages.of(lines)))
    return list(zip(spans.start.tolist(), spans.end.tolist(), strict=True))


def test_the_next_chunk_starts_where_the_overlap_does():
    assert chunks(["天地玄黃。" * 6], 16, 8) == [(0, 16), (8, 24)]
    assert chunks(["天地玄黃。" * 6], 16, 7) == [(0, 16), (12, 24)]
    assert chunks(["天地玄黃。" * 6], 16, 0) == [(0, 16), (16, 24)]


def test_a_comma_ends_no_sentence_unless_that_is_too_long():
    line = "天地。玄黃宇，宙洪荒。"
    assert chunks([line], 6, 0) == [(0, 2), (2, 8)]
    assert chunks([line], 5, 0) == [(0, 5), (5, 8)]


def test_a_clause_that_is_too_long_is_cut_anywhere():
    assert chunks(["天" * 600 + "。"], 256, 128) == [(0, 256), (256, 512), (512, 600)]


def test_an_overlap_as_long_as_a_chunk_is_refused():
    with pytest.raises(UsageError, match="overlap"):
        Chunking(64, 64)


@given(st.lists(st.text("天地玄黃，。？”\n", max_size=80), max_size=4), st.integers(1, 20), st.integers(0, 19))
def test_chunks_cover_each_paragraph_within_the_limits(lines, size, overlap):
    overlap %= size
    text, found = Characters.of(Passages.of(lines)), chunks(lines, size, overlap)
    assert {at for start, end in found for at in range(start, end)} == set(range(len(text)))
    for start, end in found:
        assert 0 < end - start <= size
        assert not any(start < edge < end for edge in text.bounds)
    for (start, end), (next_start, next_end) in pairwise(found):
        assert start < next_start and end < next_end and end - next_start <= overlap
