"""`speado tag`: the words of one file, with their parts of speech."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from speado.cli import options
from speado.cli.streams import print_bytes, read_input, tell
from speado.errors import UsageError


def tag(
    file: Annotated[
        str, Argument(metavar="FILE", help="A file that `speado punctuate` can read, or - for standard input.")
    ] = "-",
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
    punctuation_model: Annotated[
        str | None, Option(metavar="DIR", help="The model that adds them. Default: the bundled one.")
    ] = None,
    references: options.References = None,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
) -> None:
    """Cut a text into words and tag their parts of speech.

    For a whole corpus, use `speado punctuate INPUT... -o DIR --words`.
    """
    import numpy as np

    from speado.formats.document import ReadOptions
    from speado.formats.inputs import name_of
    from speado.formats.plain import with_blank_lines
    from speado.text.passages import Kind
    from speado.words.writing import as_conllu, as_json, as_word_tag
    from speado.words_api import Tagger, has_marks

    if Path(file).is_dir():
        raise UsageError(f"{file} is a folder: name one file, or tag them all with `speado punctuate -o DIR --words`")
    document = read_input(file, ReadOptions(encoding, lines, column))
    if punctuate is None:
        is_marked = has_marks(document.passages)
        punctuate = not is_marked.any()
        if not punctuate and 2 * np.diff(document.passages.bounds)[is_marked].sum() < len(document.passages.codes):
            tell(f"{name_of(file)}: it has a few marks, so none are added; --punctuate adds the rest")

    passages = with_blank_lines(document) if form == "text" and document.format == "plain" else document.passages
    tagger = Tagger(model, punctuation_model=punctuation_model, references=references)
    for number, words in enumerate(tagger.words_of(passages, np.full(len(passages), punctuate))):
        if form == "jsonl":
            kind, page, offset = Kind(passages.kinds[number]), document.pages[number], int(document.offsets[number])
            written = as_json(words, {"passage": number, "kind": kind.name.lower(), "page": page, "offset": offset})
        else:
            written = as_conllu(words, number) if form == "conllu" else as_word_tag(words)
        print_bytes(written.encode("utf-8", "backslashreplace"))
