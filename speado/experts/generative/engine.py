"""What an engine is asked, and what it answers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from speado.experts.generative.constraint import Sources
from speado.experts.generative.drafts import Drafts
from speado.text.arrays import Floats, Indices, Spans

RANKS = 4  # the token chosen, and its nearest rivals


class Requests(NamedTuple):
    prompts: list[list[int]]
    limits: Indices  # the most tokens that each answer may take
    sources: Sources
    drafts: Callable[[], Drafts]  # made only if the engine has a use for them


class Answers(NamedTuple):
    """For each step of each answer, the best allowed tokens and their shares of the allowed tokens' probability."""

    ranked: Indices  # [step, RANKS]
    chances: Floats
    steps: Spans  # of each answer; one that reached its limit lacks the end token


class Engine(Protocol):
    def answer(self, requests: Requests) -> Answers:
        """Greedy decoding under the copy constraint."""
        ...
