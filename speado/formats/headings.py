"""What a heading says, as against a sentence."""

import re

import numpy as np

from speado.text.arrays import Codes, Flags, Indices, decode, owners_at, positions_of

_NUMBER = "[一二三四五六七八九十百千廿卅]"
TITLE = re.compile(
    rf"^欽定四庫全書|(?:[卷巻]之?[上中下首末]|(?:[卷巻][第之]?|(?<![為爲士及])第){_NUMBER})"
    rf"(?:{_NUMBER}|[之上中下])*(?:[考攷][證証]|目[錄録])?$"
)
CATALOGUE_ENTRY = re.compile(rf"[^有凡共].*{_NUMBER}[卷巻]$")
BYLINE = re.compile("[撰注註疏編輯著纂]$")
SENTENCE = re.compile("[也矣焉曰，。；]|見[卷巻第]")

# Plain text has no layout to go by, and 林甫第十 or 子堅別有傳 may be a sentence. These are sure.
_ORDINAL = rf"第(?:{_NUMBER}|[〇零0-9])+"
_NO_TEXT = r"(?!.*\S{13})"  # A short chapter may share the line of its number. Only a 回 has a title so long.
NUMBERED = re.compile(
    rf"#{{1,6}} |{_ORDINAL}回(?:\s|$)|(?:{_ORDINAL}[章節节篇卷巻]|[卷巻][第之]?{_NUMBER}+)(?:\s|$){_NO_TEXT}"
    rf"|[^有見见在]{{0,12}}[卷巻](?:之?[上中下首末]|[第之]?{_NUMBER}+[上中下]?)$"
)
# And this is, on the first line and above a longer text.
NAME_OF_WORK = re.compile(
    rf"[^有見见在]{{1,11}}(?<![不勝胜])(?:[記记序傳传賦赋表論论銘铭]|(?<!大)[說说]|第{_NUMBER}+)$"
)
LONGEST_HEADING = 30


def find_headings(codes: Codes, bounds: Indices) -> Flags:
    """Which passages of plain text are surely headings."""
    lengths = np.diff(bounds)

    def is_like(pattern: re.Pattern[str], number: int) -> bool:
        text = decode(codes[bounds[number] : bounds[number + 1]]).strip()
        return bool(pattern.match(text)) and not SENTENCE.search(text)

    is_heading = np.zeros(len(lengths), bool)
    likely = np.unique(owners_at(bounds, positions_of(codes, "#第卷巻")))
    likely = likely[lengths[likely] <= LONGEST_HEADING]
    is_heading[likely] = [is_like(NUMBERED, number) for number in likely.tolist()]
    if len(lengths) > 1 and 2 * lengths[0] <= lengths[1:4].max():
        is_heading[0] |= is_like(NAME_OF_WORK, 0)
    return is_heading
