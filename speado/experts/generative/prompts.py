"""The prompt template, which training and punctuating share."""

from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from speado.errors import SpeadoError
from speado.experts.generative.base import Base
from speado.text.arrays import Codes, Indices, Labels, bounds_of, decode
from speado.text.marks import NO_LABEL, STOPS, spell

SLOT = "{text}"


@dataclass(frozen=True)
class Template:
    """A prompt is `opening`, `reference` if there is one, and `question`. An answer is `lead`, the text, and `end`."""

    opening: str = ""
    reference: str = f"参考：{SLOT}\n"
    question: str = f"原文：{SLOT}\n标点"
    lead: str = "："  # a tokenizer joins it to what follows, so the model must be the one to write it
    end: str = "<|endoftext|>"

    @classmethod
    def of(cls, stored: dict[str, str] | None, tokenizer: Any) -> "Template":
        """A model's stored template, or else the default, inside the base's chat template if it has one."""
        if stored is not None:
            return cls._checked(stored)
        plain = cls(end=tokenizer.eos_token or "")
        if not tokenizer.chat_template:
            has_bos = tokenizer.bos_token and tokenizer.encode("。")[0] == tokenizer.bos_token_id
            return replace(plain, opening=tokenizer.bos_token if has_bos else "")
        asking, cue = plain.question.split("\n")
        message = [{"role": "user", "content": asking}]
        opening, closing = tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True).split(
            asking
        )
        return replace(plain, opening=opening, question=asking + closing + cue)

    @classmethod
    def _checked(cls, stored: dict[str, str]) -> "Template":
        names = asdict(cls())
        if isinstance(stored, dict) and all(name in names and isinstance(part, str) for name, part in stored.items()):
            template = cls(**stored)
            if template.reference.count(SLOT) == template.question.count(SLOT) == 1 and template.lead in ("", *STOPS):
                return template
        raise SpeadoError(
            f"The model's prompt is not valid: its parts are {', '.join(names)}; "
            f"reference and question each hold {SLOT} once, and lead is one stop or nothing"
        )

    def check_fit(self, base: Base, window: int, with_reference: bool) -> None:
        """At a token a character, the text must fit as question, as answer, and as reference if there is one."""
        [frame] = base.tokens(self.end).of_prompts([self.opening + self.reference + self.question])
        needed = len(frame) + window * (3 if with_reference else 2)
        if needed > base.context:
            raise SpeadoError(
                f"A prompt and answer of {window} characters take about {needed} tokens, and the context of "
                f"{base.name} is {base.context}: lower --chunk-size or, in a trained model's speado.json, the window"
            )

    def prompts(self, codes: Codes, bounds: Indices, references: Labels | None = None) -> list[str]:
        """A prompt for each window. Its reference is the part that one covers, with that edition's marks."""
        questions = [self.question.replace(SLOT, text) for text in spelt(codes, np.zeros(len(codes), np.int16), bounds)]
        if references is None:
            return [self.opening + question for question in questions]
        is_covered = references != NO_LABEL
        examples = spelt(codes[is_covered], references[is_covered], bounds_of(is_covered)[bounds])
        return [
            self.opening + (example and self.reference.replace(SLOT, example)) + question
            for example, question in zip(examples, questions, strict=True)
        ]


def spelt(codes: Codes, labels: Labels, bounds: Indices) -> list[str]:
    """Each run of characters, with its marks."""
    symbols, symbol_bounds, _ = spell(codes, labels)
    text = decode(symbols)
    return [text[start:end] for start, end in pairwise(symbol_bounds[bounds].tolist())]
