"""Options that several commands share."""

from typing import Annotated, Literal

from typer import Option

from speado.errors import UsageError

Model = Annotated[
    str | None,
    Option("--model", metavar="DIR", help="A model that `speado train experts` made. Default: the bundled one."),
]
Experts = Annotated[
    str | None,
    Option(
        "--experts",
        metavar="NAMES",
        help="Have each of these variants of the model read the whole text and vote, as in plain,reference,weighted. "
        "That is slower: by default the first reads everything and the others only what is in doubt.",
    ),
]
References = Annotated[
    str | None,
    Option(
        "--references",
        metavar="PATH|URL",
        help="Punctuated texts to consult: a file, a folder, or the redis:// URL of an index from `speado index`.",
    ),
]
Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="The encoding of the input, such as gb18030 or big5. Default: detected."),
]
Lines = Annotated[
    Literal["passages", "wrapped"] | None,
    Option(
        "--lines",
        help="Whether each line of plain text stands alone, or paragraphs run over line breaks. Default: detected.",
    ),
]
Column = Annotated[
    str | None, Option("--column", metavar="NAME", help="The column of a table that holds the text. Default: text.")
]
Repunctuate = Annotated[
    bool, Option("--repunctuate", help="Replace the marks that the text has, instead of keeping them.")
]
Upgrade = Annotated[
    bool, Option("--upgrade", help="For an old edition with 。 or 、 at every pause: put modern marks there.")
]
Marks = Annotated[
    Literal["all", "pauses", "judou"],
    Option(
        "--marks", help="Add all marks, the pauses without quotes and titles, or just the 。 and 、 of judou (句讀)."
    ),
]
Quotes = Annotated[Literal["curly", "corner"], Option("--quotes", help="Quote with “ ” or with 「 」.")]
Words = Annotated[bool, Option("--words", help="Also store each passage's words and parts of speech. Needs -o.")]
Engine = Annotated[
    Literal["auto", "vllm", "transformers"], Option("--engine", help="Only for a generative --model: what runs it.")
]
TensorParallel = Annotated[
    int,
    Option(
        "--tensor-parallel", metavar="N", min=1, help="Only for a generative --model: spread it over this many GPUs."
    ),
]
Address = Annotated[
    str | None,
    Option(
        "--address",
        metavar="HOST:PORT",
        help="Only if you have several machines, joined in a Ray cluster: share the work among them. "
        "Default: this machine alone.",
    ),
]


def expert_names(experts: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in experts.split(",")) if experts else ()


def existing(repunctuate: bool, upgrade: bool) -> Literal["keep", "replace", "upgrade"]:
    if repunctuate and upgrade:
        raise UsageError("Choose --repunctuate or --upgrade, not both")
    return "replace" if repunctuate else "upgrade" if upgrade else "keep"
