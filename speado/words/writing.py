"""Words written out: as word/tag, as JSON lines and as CoNLL-U."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from speado.text.marks import CLOSERS, FINAL_STOPS
from speado.words.tagged import SPACE

UNIVERSAL_TAGS = {
    **dict.fromkeys(("n", "t", "f"), "NOUN"),
    **dict.fromkeys(("nr", "ns"), "PROPN"),
    **dict.fromkeys(("v", "sv", "yv", "wv"), "VERB"),
    **dict.fromkeys(("u", "y", "j"), "PART"),
    **{"a": "ADJ", "c": "CCONJ", "d": "ADV", "m": "NUM", "p": "ADP", "q": "NOUN", "r": "PRON", "s": "INTJ"},
    "w": "PUNCT",
}
_ENDS_SENTENCE = frozenset(FINAL_STOPS + "?!")
_STAYS_IN_SENTENCE = _ENDS_SENTENCE | frozenset(CLOSERS + "」』）)")
_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n"}


class Word(NamedTuple):
    """`start` and `end` count code points in the text that was given. They are equal for a mark that was added."""

    text: str
    tag: str
    start: int
    end: int

    @property
    def is_added(self) -> bool:
        return self.start == self.end


def as_word_tag(words: Sequence[Word]) -> str:
    """One line, or several where the passage has line breaks."""
    lines: list[list[str]] = [[]]
    for word in words:
        for number, piece in enumerate(word.text.replace("\r\n", "\n").split("\n")):
            if number:
                lines.append([])
            if piece:
                lines[-1].append(f"{piece}/{word.tag}")
    return "".join(" ".join(line) + "\n" for line in lines)


def as_json(words: Sequence[Word], citation: dict[str, Any]) -> str:
    text = "".join(word.text for word in words if not word.is_added)
    items = [{"word": word.text, "tag": word.tag, "start": word.start, "end": word.end} for word in words]
    row = citation | {"text": text, "punctuated": "".join(word.text for word in words), "words": items}
    return json.dumps(row, ensure_ascii=False) + "\n"


def as_conllu(words: Sequence[Word], passage: int) -> str:
    """CoNLL-U has no words of white space: that goes into SpacesBefore and SpacesAfter, as UDPipe has it."""
    lines = [f"# newpar id = {passage}"]
    for number, sentence in enumerate(_sentences(words), 1):
        text = " ".join("".join(word.text for word in sentence).split())
        lines += [f"# sent_id = {passage}-{number}", f"# text = {text}"]
        spaces = [_escaped(word.text) if word.tag == SPACE else "" for word in sentence] + [""]
        for position, at in enumerate((at for at, word in enumerate(sentence) if word.tag != SPACE), 1):
            word, after = sentence[at], spaces[at + 1]
            notes = ["Added=Yes"] if word.is_added else []
            notes += [] if after else ["SpaceAfter=No"]
            notes += [f"SpacesAfter={after}"] if after not in ("", r"\s") else []
            notes += [f"SpacesBefore={spaces[0]}"] if position == 1 and spaces[0] else []
            notes += [] if word.is_added else [f"TokenRange={word.start}:{word.end}"]
            known = str(position), word.text, "_", UNIVERSAL_TAGS.get(word.tag, "X"), word.tag
            lines.append("\t".join([*known, *"____", "|".join(notes)]))
        lines.append("")
    return "\n".join(lines) + "\n" if len(lines) > 1 else ""


def _escaped(spaces: str) -> str:
    return "".join(_ESCAPES.get(space, f"\\u{ord(space):04X}") for space in spaces)


def _sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    first, has_ended, straight_quotes = 0, False, 0
    for at, word in enumerate(words):
        straight_quotes += word.text == '"'
        closes_quote = word.text == '"' and (straight_quotes % 2 == 0 or at == len(words) - 1)
        if has_ended and word.tag != SPACE and word.text not in _STAYS_IN_SENTENCE and not closes_quote:
            yield words[first:at]
            first, has_ended = at, False
        has_ended |= word.text in _ENDS_SENTENCE or (at > 0 and word.tag == SPACE and "\n" in word.text)
    if any(word.tag != SPACE for word in words[first:]):
        yield words[first:]
