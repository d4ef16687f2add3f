"""What a look-up found for a batch."""

from dataclasses import dataclass

from speado.text.arrays import Labels, Spans


@dataclass(frozen=True)
class Matches:
    """References, aligned onto `Characters`."""

    labels: Labels  # for each character, its label in the reference, or NO_LABEL where none covers it
    spans: Spans  # the characters that each reference covers: sorted, apart, and each within a paragraph
    books: list[str]  # where each is from
    texts: list[str]  # its own wording, punctuated
