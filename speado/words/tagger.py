"""Segmenting and tagging with the encoder, in one forward pass for each tagger of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speado.encoder.checkpoint import read_tensors
from speado.encoder.engine import Engine, load_engine
from speado.encoder.reading import read
from speado.text.arrays import Floats, Labels, Spans
from speado.text.passages import Passages
from speado.text.viterbi import Automaton
from speado.words.labels import begins_word, best_words, tags_of, vote, well_formed
from speado.words.layout import Layout
from speado.words.model import TRANSITIONS, WordModel
from speado.words.tagged import Words

CANDIDATES = 6


@dataclass(frozen=True)
class Member:
    engine: Engine
    automaton: Automaton

    @classmethod
    def load(cls, model: WordModel, name: str, threads: int | None = None) -> "Member":
        engine = load_engine(*model.base_and_adapter(name), threads=threads)
        path = model.folder / name / TRANSITIONS
        transitions = read_tensors(path)["transitions"] if path.exists() else None
        return cls(engine, well_formed(len(engine.labels), transitions))


class WordTagger:
    def __init__(self, model: WordModel, threads: int | None = None, members: Sequence[Member] = ()) -> None:
        """`members` take the place of those in the model's folder, which one in training does not have yet."""
        self.model = model
        self.members = members or [Member.load(model, name, threads) for name in model.members]

    def candidates(self, layout: Layout) -> list[tuple[Labels, Floats]]:
        """Each member's likeliest labels for each Han character, with their probabilities."""
        text, model = layout.text, self.model
        k = min(CANDIDATES, 4 * len(model.tags))
        answers = (
            read(member.engine, text, Spans.between(text.bounds), window=model.window, context=model.context, k=k)
            for member in self.members
        )
        return [(labels[layout.is_han], probabilities[layout.is_han]) for labels, probabilities in answers]

    def decide(self, layout: Layout, candidates: Sequence[tuple[Labels, Floats]]) -> Labels:
        readings = []
        for member, (labels, probabilities) in zip(self.members, candidates, strict=True):
            weights = np.where(begins_word(labels), probabilities * self.model.boundary_odds, probabilities)
            readings.append(best_words(labels, weights, layout.clauses, member.automaton))
        return vote(readings)

    def tag(self, passages: Passages) -> Words:
        layout = Layout.of(passages)
        labels = self.decide(layout, self.candidates(layout))
        return layout.words(begins_word(labels), tags_of(labels), self.model.tags, self.model.mark_tag)
