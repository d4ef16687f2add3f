import re

import numpy as np
import pytest
from causal import PUNCTUATED, byte_level_tokenizer, sentencepiece_tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st

from speado.experts.generative.answers import candidates
from speado.experts.generative.constraint import Copier, Sources
from speado.experts.generative.tokens import Tokens
from speado.scoring import without_marks
from speado.text.arrays import Spans, decode, encode
from speado.text.characters import Characters
from speado.text.decoding import choose_stops, with_pairs
from speado.text.marks import label_name, spell
from speado.text.passages import Passages
from speado.text.proposal import Proposal
from speado.text.room import Room

BYTE_LEVEL, SENTENCEPIECE = Tokens(byte_level_tokenizer(), 0), Tokens(sentencepiece_tokenizer(), 0)
either_tokenizer = pytest.mark.parametrize("tokens", [BYTE_LEVEL, SENTENCEPIECE], ids=["bytes", "sentencepiece"])
# The last five begin with the same byte as some mark, or take four bytes.
CHARACTERS = "子曰以為天下學々□㐀﨎𠮷"
AT_START = np.array([True])


def parse(line):
    return Characters.of(Passages.of([line]))


def copier(tokens, line, starts=True, ends=True):
    text = parse(line)
    sources = Sources.of(text.codes, text.labels, text.bounds, "：", np.array([starts]), np.array([ends]))
    return Copier(tokens.trie, sources.symbols, sources.states[0])


def admits(answer, source=None, tokens=BYTE_LEVEL, **edges):
    walker = copier(tokens, source or without_marks(answer), **edges)
    for token in tokens.of_answers([f"：{answer}"])[0]:
        if token not in walker.allowed:
            return False
        walker.take(token)
    return True


def wander(tokens, line, seed, **edges):
    """A random answer, with random rivals at each step."""
    walker, random, steps = copier(tokens, line, **edges), np.random.default_rng(seed), []
    while not steps or steps[-1][0] != tokens.trie.end:
        assert len(set(walker.allowed)) == len(walker.allowed) > 0
        steps.append(np.resize(random.permutation(walker.allowed), 4))
        walker.take(steps[-1][0])
    return b"".join(tokens.spellings[step[0]] for step in steps).decode()[1:-1], np.array(steps)


@either_tokenizer
@pytest.mark.parametrize("answer", [*PUNCTUATED, "𠮷，以為々。", "“善”，“可”。"])
def test_the_tokenizers_own_tokens_are_admitted(tokens, answer):
    assert admits(answer, tokens=tokens)


def test_the_tokenizer_has_the_traps():
    spellings = [BYTE_LEVEL.spellings[token] for token in BYTE_LEVEL.of_answers(["可，以為𠮷"])[0]]
    assert "，以為".encode() in spellings and b"\xf0" in spellings


@pytest.mark.parametrize(
    "answer", ["子曰。。", "，子曰", "子曰：“善", "“子”曰”", "子曰’", "“子《曰”》", "子“”曰", "子曰“", "““子””"]
)
def test_marks_out_of_order_are_refused(answer):
    assert not admits(answer)


@pytest.mark.parametrize("answer", ["子曰", "子曰善善", "子云善", "子善"])
def test_other_text_is_refused(answer):
    assert not admits(answer, source="子曰善")


def test_a_window_may_begin_or_end_inside_a_quote():
    assert admits("善。’”王曰", starts=False) and not admits("善。’”王曰", ends=False)
    assert admits("王曰：“善", ends=False) and not admits("王曰：“善", starts=False)
    assert not admits("善。”王”曰", starts=False)


def test_the_marks_that_a_text_has_are_copied():
    assert admits("王曰：“善。”", source="王曰：善") and admits("“其一，曰正。", source="“其一曰正")
    assert not admits("王曰，善", source="王曰：善")


@either_tokenizer
@settings(max_examples=60)
@given(st.text(CHARACTERS + "，。“”‘’《》", max_size=12), st.integers(0, 999), st.booleans(), st.booleans())
def test_every_path_copies_the_source(tokens, line, seed, starts, ends):
    answer, _ = wander(tokens, f"{line}子", seed, starts=starts, ends=ends)
    assert without_marks(answer) == without_marks(f"{line}子")


@settings(max_examples=100)
@given(st.text(CHARACTERS, min_size=1, max_size=12), st.integers(0, 999))
def test_what_was_written_survives_the_shared_decoder(line, seed):
    answer, ranked = wander(BYTE_LEVEL, line, seed)
    assert max(map(len, re.split(f"[{CHARACTERS}]", answer))) <= 7
    labels, chances = candidates(
        BYTE_LEVEL, ranked, np.tile(np.float32([0.28, 0.26, 0.24, 0.22]), (len(ranked), 1)), AT_START
    )
    assert np.allclose(chances.sum(1), 1)
    text = parse(line)
    proposal, room = Proposal.of(Spans.between(text.bounds), labels, chances), Room.of(Passages.of([line]), text)
    kept = with_pairs(choose_stops(proposal, room), proposal, room)
    answer = f"“{answer}" if re.match("[^“]*”", answer) else answer
    # The decoder always closes a title before a stop.
    assert decode(spell(text.codes, kept)[0]) == re.sub("([，。、：；？！])》", r"》\1", answer)


def test_a_rival_token_becomes_an_alternative_label():
    token = {data.decode(errors="replace"): token for token, data in SENTENCEPIECE.spellings.items()}
    steps = [("子", "，"), ("，以為", "以為"), ("。", "，"), ("以為", "以"), ("\n", "。")]
    ranked = np.array([[token[chosen], token[rival]] for chosen, rival in steps])
    chances = np.float32([[1, 0], [0.7, 0.3], [0.8, 0.2], [0.6, 0.4], [0.9, 0.1]])
    labels, probabilities = candidates(SENTENCEPIECE, ranked, chances, AT_START)
    assert [[label_name(label) for label in row] for row in labels[:, :2].tolist()] == [
        ["_，", "_"],
        ["_", "_"],
        ["_。", "_，"],
        ["_", "_"],
        ["_", "_。"],
    ]
    assert np.allclose(probabilities[:, 0], [0.7, 1, 0.8, 1, 0.9])


def test_a_quotation_that_is_noticed_at_its_end_opens_with_the_paragraph():
    assert admits("善。”王曰")
    ranked = np.array(BYTE_LEVEL.of_answers(["：善。”王曰"])).T
    for at_start, first in ((True, "“_。”"), (False, "_。”")):
        labels, _ = candidates(BYTE_LEVEL, ranked, np.ones(ranked.shape, np.float32), np.array([at_start]))
        assert label_name(int(labels[0, 0])) == first


def test_the_model_reads_one_character_for_each():
    assert decode(BYTE_LEVEL.readable(encode("\uf900⿰𠮷子"))) == "\u8c48□𠮷子"
