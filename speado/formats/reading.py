"""From the bytes of a file to a document, whatever its format."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from speado.errors import SpeadoError
from speado.formats import kanripo
from speado.formats.compression import COMPRESSIONS, compression_of
from speado.formats.decoding import SAMPLE, decode_text
from speado.formats.document import Document, Format, ReadOptions
from speado.formats.limits import HEADER_WITHIN, check_lines, check_size
from speado.formats.plain import read_plain
from speado.text.symbols import is_han

# None: the content tells.
SUFFIXES: dict[str, Format | None] = {
    ".txt": None,
    ".text": None,
    ".xml": "tei",
    ".tei": "tei",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
XML = re.compile(r"\ufeff?\s*<(\?xml\s|(\w+:)?(TEI|teiCorpus)[\s>.]|!DOCTYPE\s+(?i:html|TEI)|(?i:html)[\s>])")
JSON = re.compile(r'\ufeff?\s*(\[\s*)?\{\s*"[^\n]*"\s*:')
DELIMITERS = re.compile(r"[,;\t]")


def read_document(name: str, content: bytes, options: ReadOptions | None = None) -> Document:
    """Errors and notes begin with `name`, whose suffix helps to tell the format."""
    try:
        document = _read_compressed(suffix_of(name), content, options or ReadOptions())
    except SpeadoError as error:
        raise SpeadoError(f"{name}: {error}") from None
    codes, notes = document.passages.codes, list(document.notes)
    if not is_han(codes).any():
        notes.append("it has no Chinese text, so it is left as it is")
    if options and options.column and document.format == "plain":
        notes.append(f"it has no header with a column {options.column!r}, so it is read as plain text")
    passages = replace(
        document.passages,
        corner_quotes=bool(document.passages.corner_lead().sum() > 0),
        in_speech=None if document.is_table else document.passages.middles_of_speeches(),
    )
    return replace(document, passages=passages, notes=[f"{name}: {note}" for note in notes])


def suffix_of(name: str) -> str:
    """The suffix that names the format, under any that names a compression."""
    path = PurePosixPath(name.lower())
    return (PurePosixPath(path.stem) if path.suffix in COMPRESSIONS else path).suffix


def _read_compressed(suffix: str, content: bytes, options: ReadOptions) -> Document:
    check_size(len(content))
    if not (compression := compression_of(content)):
        return _read(suffix, content, options)
    document = _read(suffix, compression.decompress(content), options)
    return replace(document, render=lambda marks: compression.compress(document.render(marks)))


def _read(suffix: str, content: bytes, options: ReadOptions) -> Document:
    if suffix == ".parquet" or content[:4] == content[-4:] == b"PAR1":
        from speado.formats.parquet import read_parquet

        return read_parquet(content, options.column)
    text, encoding = decode_text(content, options.encoding)
    check_lines(text)
    document = _read_text(SUFFIXES.get(suffix) or _recognise(text[:SAMPLE], options), text, options)
    if encoding == "utf-8" or options.encoding:
        return document
    note = f"read as {encoding.upper().replace('CP950', 'Big5')} (--encoding names another); the output is UTF-8"
    return replace(document, notes=[note, *document.notes])


def _recognise(head: str, options: ReadOptions) -> Format:
    if XML.match(head):
        return "tei"
    if JSON.match(head):
        return "jsonl"
    if kanripo.SIGNATURE.search(head):
        return "kanripo"
    for line in head.splitlines()[: HEADER_WITHIN if options.column else 1]:
        header = {cell.strip('\ufeff" ').casefold() for cell in DELIMITERS.split(line)}
        if (options.column or "text").casefold() in header and (options.column or len(header) > 1):
            return "tsv" if "\t" in line else "csv"
    return "plain"


def _read_text(format: Format, text: str, options: ReadOptions) -> Document:
    # The readers of tables import Arrow, which takes a while.
    match format:
        case "jsonl":
            from speado.formats.jsonl import read_jsonl

            return read_jsonl(text, options.column)
        case "csv" | "tsv":
            from speado.formats.delimited import read_delimited

            return read_delimited(text, format, options.column)
        case "tei":
            from speado.formats.tei import read_tei

            return read_tei(text)
        case "kanripo":
            return kanripo.read_kanripo(text)
    return read_plain(text, options.lines)
