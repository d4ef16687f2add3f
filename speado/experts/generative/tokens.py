"""A tokenizer seen as bytes: what each token spells, and a trie of the tokens that an answer could hold."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from speado.text.arrays import Codes, Indices, encode
from speado.text.characters import UNREADABLE
from speado.text.symbols import is_han

END = "\n"  # how the end token is spelt: it ends a paragraph, and nothing else in an answer is ASCII
Bytes = NDArray[np.uint8]


class Trie(NamedTuple):
    children: NDArray[np.int32]  # [node, the low seven bits of a byte]; 0, the root, where there is none
    tokens: NDArray[np.int32]  # the token that ends at each node, or -1
    end: int


def utf8(text: str) -> tuple[Bytes, Indices]:
    """The bytes of a text, and where in them each of its code points starts."""
    data = np.frombuffer(text.encode(), np.uint8)
    return data, np.flatnonzero(data & 0xC0 != 0x80)


def _spellings(tokenizer: Tokenizer) -> dict[int, bytes]:
    pieces = tokenizer.get_vocab(with_added_tokens=False)
    if "ByteLevel" not in str(tokenizer.decoder):  # SentencePiece: text, and <0xE4> for a byte
        return {
            token: bytes.fromhex(piece[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", piece) else piece.encode()
            for piece, token in pieces.items()
            if "▁" not in piece
        }
    # Byte-level BPE writes a printable byte as itself, and numbers the others from U+0100.
    moved = {0x100 + number: byte for number, byte in enumerate([*range(0x21), *range(0x7F, 0xA1), 0xAD])}
    return {token: piece.translate(moved).encode("latin-1", "replace") for piece, token in pieces.items()}


class Tokens:
    def __init__(self, tokenizer: Tokenizer, end: int) -> None:
        self.tokenizer = tokenizer
        self.spellings = {token: data for token, data in _spellings(tokenizer).items() if data and min(data) >= 0x80}
        self._bytes = {data[0] for data in self.spellings.values() if len(data) == 1}

        nodes = {b"": 0}
        for data in self.spellings.values():
            for length in range(1, len(data) + 1):
                nodes.setdefault(data[:length], len(nodes))
        self.trie = Trie(np.zeros((len(nodes), 128), np.int32), np.full(len(nodes), -1, np.int32), end)
        prefixes = list(nodes)[1:]
        parents, last_bytes = [nodes[data[:-1]] for data in prefixes], [data[-1] & 0x7F for data in prefixes]
        self.trie.children[parents, last_bytes] = range(1, len(nodes))
        self.trie.tokens[[nodes[data] for data in self.spellings.values()]] = list(self.spellings)

        self.spellings[end] = END.encode()
        table = np.array([self.spellings.get(token, b"") for token in range(max(self.spellings) + 1)])
        self.table: Bytes = table.view(np.uint8).reshape(len(table), -1)  # [token, byte], padded with zeros
        self.sizes: Indices = np.count_nonzero(self.table, axis=1)

    def normalised(self, symbol: str) -> str:
        """What the model reads in place of a symbol, or nothing if it cannot write that back byte by byte."""
        normalizer = self.tokenizer.normalizer
        read = normalizer.normalize_str(symbol).lstrip("▁") if normalizer else symbol
        return read if len(read) == 1 and self._bytes.issuperset(read.encode()) else ""

    def readable(self, codes: Codes) -> Codes:
        """Characters as the model sees them, one for one. Only marks leave the expert, so the source keeps its own."""
        present, which = np.unique(codes, return_inverse=True)
        read = encode("".join(self.normalised(chr(code)) or chr(UNREADABLE) for code in present.tolist()))
        return np.where(is_han(read), read, np.uint32(UNREADABLE))[which]

    def of_prompts(self, prompts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(prompts, add_special_tokens=False)]

    def of_answers(self, answers: list[str]) -> list[list[int]]:
        """The tokens of each as it goes on from a prompt, so without SentencePiece's leading space, and the end."""
        encoded = self.of_prompts([f"\n{answer}" for answer in answers])
        return [[*filter(self.spellings.__contains__, tokens), self.trie.end] for tokens in encoded]
