"""`speado tag`: the words of one file, with their parts of speech."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from speado.cli import options

if TYPE_CHECKING:
    from speado.formats.document import Document
    from speado.text.passages import Passages


def tag(
    file: Annotated[str, Argument(metavar="[FILE]", help="A file in any format, or - for standard input.")] = "-",
    form: Annotated[
        Literal["text", "jsonl", "conllu"],
        Option("--format", help="word/tag as EvaHan 2022 has it, JSON lines with offsets, or CoNLL-U."),
    ] = "text",
    model: Annotated[
        str | None, Option(metavar="DIR", help="A model that `speado train words` made. Default: the bundled one.")
    ] = None,
    punctuate: Annotated[
        bool | None,
        Option("--punctuate/--no-punctuate", help="Whether to add marks first. Default: only if the file has none."),
    ] = None,
    punctuation_model: Annotated[str | None, Option(metavar="DIR", help="The model that adds them.")] = None,
    references: options.References = None,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
) -> None:
    """Cut a text into words and tag their parts of speech. For a corpus: speado punctuate -o DIR --words."""
    import numpy as np

    from speado.formats.document import ReadOptions
    from speado.formats.inputs import read_file
    from speado.text.passages import Kind
    from speado.words.writing import as_conllu, as_json, as_word_tag
    from speado.words_api import Tagger, has_marks

    if file == "-" and sys.stdin.isatty():
        print("Type or paste the text, and end it with Ctrl-D.", file=sys.stderr)
    document = read_file(file, ReadOptions(encoding, lines, column))
    for note in document.notes:
        print(note, file=sys.stderr)
    if punctuate is None:
        is_marked = has_marks(document.passages)
        punctuate = not is_marked.any()
        if not punctuate and 2 * np.diff(document.passages.bounds)[is_marked].sum() < len(document.passages.codes):
            print(f"{file}: it has a few marks, so none are added; --punctuate adds the rest", file=sys.stderr)

    passages = _with_blank_lines(document) if form == "text" and document.format == "plain" else document.passages
    tagger = Tagger(model, punctuation_model=punctuation_model, references=references)
    for number, words in enumerate(tagger.words_of(passages, np.full(len(passages), punctuate))):
        if form == "jsonl":
            kind, page, offset = Kind(passages.kinds[number]), document.pages[number], int(document.offsets[number])
            written = as_json(words, {"passage": number, "kind": kind.name.lower(), "page": page, "offset": offset})
        else:
            written = as_conllu(words, number) if form == "conllu" else as_word_tag(words)
        sys.stdout.buffer.write(written.encode("utf-8", "backslashreplace"))
    sys.stdout.buffer.flush()


def _with_blank_lines(document: "Document") -> "Passages":
    """Blank lines are no passages, but without them the lines printed would not match the lines read."""
    from speado.formats.decoding import compression_of
    from speado.formats.lines import SPACES, any_of, lines_of, trim
    from speado.text.arrays import decode, encode
    from speado.text.passages import Marks, Passages

    content = document.render(Marks())
    codes = encode((compression.decompress(content) if (compression := compression_of(content)) else content).decode())
    lines = lines_of(codes)
    is_blank = (trim(lines, any_of(codes, SPACES)).lengths == 0) & (lines.start < len(codes))
    blanks = [(start, decode(codes[start:end])) for start, end in zip(*(e[is_blank] for e in lines), strict=True)]
    ordered = sorted([*blanks, *zip(document.offsets.tolist(), document.passages.texts(), strict=True)])
    passages = Passages.of(text for _, text in ordered)
    return Passages(passages.codes, passages.bounds, passages.kinds, document.passages.corner_quotes)
