"""What the pipeline asks of an expert. An expert never writes text: it only proposes marks."""

from typing import Protocol

from speado.references.matches import Matches
from speado.text.arrays import Spans
from speado.text.characters import Characters
from speado.text.proposal import Proposal


class Expert(Protocol):
    def propose(self, text: Characters, asked: Spans, references: Matches | None) -> Proposal:
        """Reads the `asked` characters, each span of which lies in one paragraph, with what context it needs.

        The label for a character includes the marks that it has already. Only `reference` gets references.
        """
        ...
