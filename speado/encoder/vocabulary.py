"""Code points to token ids, one token a character, whatever the base's tokenizer would join or split."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from speado.encoder.checkpoint import is_native, read_json, source_of
from speado.errors import SpeadoError

_UNSEEN = -1
_SPECIAL = ("pad", "unk", "sep", "mask", "cls")


class Vocabulary:
    """A table over all of Unicode. The tokenizer is asked about a character once, when it first appears."""

    def __init__(self, tokenizer: Tokenizer, tokens: dict[str, str]) -> None:
        self._tokenizer = tokenizer
        tokenizer.no_padding()
        special: list[Any] = [tokenizer.token_to_id(tokens[f"{name}_token"]) for name in _SPECIAL]
        self.pad_id, self.unk_id, self.sep_id, self.mask_id, cls_id = map(int, special)
        # What the base wants around every window: [CLS] and [SEP] for BERT, nothing for the bundled encoder.
        self.prefix: tuple[int, ...] = () if cls_id == self.sep_id else (cls_id,)
        self.suffix: tuple[int, ...] = () if cls_id == self.sep_id else (self.sep_id,)
        self._table = np.full(0x110000, _UNSEEN, np.int32)
        self._table[0xD800:0xE000] = self.unk_id
        self._table[ord("\n")] = self.sep_id

    @classmethod
    def load(cls, base: str) -> Self:
        folder = Path(source_of(base))
        try:
            if is_native(base):
                tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
                return cls(tokenizer, read_json(folder / "tokenizer_config.json"))
            from transformers import AutoTokenizer

            pretrained = AutoTokenizer.from_pretrained(base)
            return cls(pretrained.backend_tokenizer, pretrained.special_tokens_map)
        except Exception as error:  # tokenizers raises nothing narrower
            cause = str(error).partition("\n")[0]
            raise SpeadoError(f"{base}: no encoder's tokenizer is there ({cause}). Check the name or path.") from error

    def encode(self, codes: NDArray[np.uint32]) -> NDArray[np.int32]:
        """The token id of each code point, in an array of any shape. A line feed is [SEP]."""
        ids = self._table.take(codes)
        if ids.min(initial=0) == _UNSEEN:
            for code in np.unique(codes[ids == _UNSEEN]).tolist():
                pieces = self._tokenizer.encode(chr(code), add_special_tokens=False).ids
                self._table[code] = pieces[0] if len(pieces) == 1 else self.unk_id
            ids = self._table.take(codes)
        return ids
