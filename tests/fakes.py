"""Experts without a model, for testing what is done with proposals."""

import numpy as np

from speado.pipeline.settings import Settings
from speado.pipeline.stages import Batch, Chunk, Reduce
from speado.text.arrays import Spans
from speado.text.characters import Characters
from speado.text.marks import parse_label
from speado.text.passages import Passages
from speado.text.proposal import Proposal

_NAMES = "_ _， _。 _、 _： _？ “_ ‘_ 《_ _” _’ _》 _。” _”。 _。’” _’。” _》， “《_ “‘_ 《_》 “_。” _》。” ‘_’，"
LABELS = _NAMES.split()


def at_random(seed):
    def propose(text):
        random = np.random.default_rng(seed)
        labels = random.choice([parse_label(name) for name in LABELS], (len(text), 4)).astype(np.int16)
        chances = -np.sort(-random.dirichlet([0.3] * 4, len(text))).astype(np.float32)
        return Proposal.of(Spans.between(text.bounds), labels, chances)

    return propose


def reading(punctuated, confidence=0.9):
    """An expert that reads the text so, and gives the rest of its probability to no mark."""

    def propose(text):
        labels = Characters.of(Passages.of([punctuated])).labels
        chances = np.tile(np.float32([confidence, 1 - confidence]), (len(labels), 1))
        return Proposal.of(Spans.between(text.bounds), np.stack([labels, 0 * labels], 1), chances)

    return propose


def reduce(texts, *experts, references=None, **options):
    """Takes passages through the real stages, with these experts as plain, reference and weighted."""
    settings = Settings(**options)
    specs = settings.expert_specs()[: len(experts)]
    batch = Batch(texts if isinstance(texts, Passages) else Passages.of(texts), references)
    Chunk(settings)(batch)
    batch.proposals = {spec.name: propose(batch.text) for spec, propose in zip(specs, experts, strict=True)}
    Reduce(settings, specs)(batch)
    return batch


def punctuated(text, *experts, **options):
    batch = reduce([text], *experts, **options)
    return batch.passages.with_marks(batch.outcome.marks).texts()[0]
