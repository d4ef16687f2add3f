"""`speado train experts`, `backbone` and `shortcuts`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from speado.cli import options
from speado.cli.streams import tell
from speado.errors import UsageError

if TYPE_CHECKING:
    from speado.references.chapters import Chapter

Data = Annotated[
    list[str], Option("--data", metavar="INPUT...", help="Files or folders that `speado punctuate` can read.")
]
# An option takes one value, so the rest of `--data a.txt b.txt` arrives as arguments.
MoreData = Annotated[list[str] | None, Argument(hidden=True, metavar="INPUT")]
Output = Annotated[str, Option("-o", "--output", metavar="DIR", help="A new folder for the result.")]
Steps = Annotated[int | None, Option(metavar="N", min=1, help="How long to train. Default: to suit the data.")]
Accumulation = Annotated[
    int, Option(metavar="N", min=1, help="Batches in a step: for when a large batch does not fit in memory.")
]
LearningRate = Annotated[
    float | None, Option(metavar="RATE", help="How far a step moves the model, at most. Default: to suit the base.")
]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Processes that train together. Default: one a GPU, or else one.")
]
Gpu = Annotated[bool | None, Option("--gpu/--cpu", help="Where to train. Default: on the GPUs, if there are any.")]
CheckpointSeconds = Annotated[
    float, Option(metavar="S", min=0, help="Save progress this often: the most that an interruption can cost.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed, data and settings give the same result.")]


def experts(
    data: Data,
    output: Output,
    more_data: MoreData = None,
    base: Annotated[
        str | None,
        Option(
            metavar="NAME|DIR",
            help="Where to start: a model that this command made, or a language model (an encoder such as BERT, or "
            "a generative one such as Qwen) as a folder or a Hugging Face name. Default: the bundled model.",
        ),
    ] = None,
    experts: Annotated[
        str, Option(metavar="NAMES", help="The variants of the model to train. The new model has only these.")
    ] = "plain,reference,weighted",
    references: Annotated[
        str | None,
        Option(
            metavar="PATH|URL",
            help="Punctuated texts on which the reference expert practises: a file, a folder, or the redis:// URL of "
            "an index. Default: the data itself.",
        ),
    ] = None,
    steps: Steps = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Chunks that each worker learns from at once.")
    ] = None,
    accumulation: Accumulation = 1,
    learning_rate: LearningRate = None,
    preset: Annotated[Literal["paper"] | None, Option(help="Take the SPEADO paper's rate and batch.")] = None,
    rank: Annotated[int, Option(metavar="N", min=1, help="The size of a new expert: its LoRA rank.")] = 16,
    weight: Annotated[
        float, Option("--lambda", metavar="X", help="The weighted expert's extra loss on errors.")
    ] = 0.05,
    chunk_size: Annotated[
        int | None, Option(metavar="N", min=8, help="Characters in a chunk, at most. Default: 256, or the model's.")
    ] = None,
    chunk_overlap: Annotated[
        int | None, Option(metavar="N", help="Characters that neighbouring chunks share. Default: 128, or the model's.")
    ] = None,
    workers: Workers = None,
    gpu: Gpu = None,
    checkpoint_seconds: CheckpointSeconds = 60,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
    address: options.Address = None,
) -> None:
    """Teach a model to punctuate as your texts do.

    The data is text with its marks, and a few corrected lines will do. If training is interrupted, run the same
    command again: it goes on from where it was.
    """
    from speado.pipeline.locations import local_copy
    from speado.training.destination import Destination

    destination = Destination.new(output)
    chapters = list(_chapters([*data, *(more_data or ())], encoding, lines, column))

    from speado.training.experts.train import Plan, train_experts
    from speado.training.ray_runs import on_ray

    plan = Plan(
        base=base and local_copy(base),
        experts=options.expert_names(experts),
        references=references and local_copy(references),
        chunk_size=chunk_size,
        chunk_overlap=chunk_overlap,
        weight=weight,
        rank=rank,
        steps=steps,
        batch_size=batch_size,
        accumulation=accumulation,
        learning_rate=learning_rate,
        preset=preset,
        checkpoint_seconds=checkpoint_seconds,
        seed=seed,
    )
    with on_ray(destination, workers, gpu, address) as run:
        train_experts(chapters, destination.folder, plan, run)
    print(f"The model is in {output}: use it with `speado punctuate --model`")


def backbone(
    data: Data,
    output: Output,
    more_data: MoreData = None,
    base: Annotated[
        str | None, Option(metavar="NAME|DIR", help="The encoder to go on from. Default: the bundled one.")
    ] = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Build a new encoder, whose vocabulary and labels come from the text.")
    ] = False,
    layers: Annotated[int | None, Option(metavar="N", help="The depth of a new encoder. Default: 12.")] = None,
    width: Annotated[int | None, Option(metavar="N", help="Its width, a multiple of 64. Default: 384.")] = None,
    steps: Steps = None,
    batch_size: Annotated[
        int, Option(metavar="N", min=1, help="Thousands of characters that each worker learns from at once.")
    ] = 2,
    accumulation: Accumulation = 1,
    learning_rate: LearningRate = None,
    workers: Workers = None,
    gpu: Gpu = None,
    checkpoint_seconds: CheckpointSeconds = 60,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
    address: options.Address = None,
) -> None:
    """Accustom an encoder to the language of your texts.

    It learns by guessing hidden characters, so the data may be raw or punctuated. Give the result to `speado train
    experts` or `speado train words` as --base. If training is interrupted, run the same command again.
    """
    from speado.pipeline.locations import local_copy
    from speado.training.destination import Destination

    if from_scratch and base:
        raise UsageError("--from-scratch takes no --base: give one or the other")
    shape = {name: size for name, size in (("layers", layers), ("width", width)) if size is not None}
    if shape and not from_scratch:
        raise UsageError("--layers and --width shape a new encoder: add --from-scratch, or leave them out")
    destination = Destination.new(output)
    chapters = list(_chapters([*data, *(more_data or ())], encoding, lines, column))

    from speado.training.backbone.blueprint import Blueprint
    from speado.training.backbone.train import CONTINUED_RATE, NEW_RATE, default_steps, train_backbone
    from speado.training.bases import starting_encoder
    from speado.training.ray_runs import on_ray
    from speado.training.task import Config

    start = Blueprint.of(chapters, **shape) if from_scratch else starting_encoder(base and local_copy(base))
    config = Config(
        steps=steps or default_steps(chapters, batch_size * accumulation),
        batch_size=batch_size,
        accumulation=accumulation,
        learning_rate=(NEW_RATE if from_scratch else CONTINUED_RATE) if learning_rate is None else learning_rate,
        checkpoint_seconds=checkpoint_seconds,
        seed=seed,
    )
    with on_ray(destination, workers, gpu, address) as run:
        train_backbone(start, chapters, config, destination.folder, run)
    print(f"The encoder is in {output}: give it to `speado train experts` or `speado train words` as --base")


def shortcuts(
    data: Data,
    output: Output,
    model: Annotated[str, Option(metavar="DIR", help="A model, or a word model, that `speado train` made.")],
    more_data: MoreData = None,
    price: Annotated[
        float,
        Option(metavar="X", help="How much accuracy to give for speed: more is faster."),
    ] = 1.0,
    steps: Annotated[int, Option(metavar="N", min=1, help="How long to train.")] = 1200,
    seed: Seed = 0,
    encoding: options.Encoding = None,
    lines: options.Lines = None,
    column: options.Column = None,
) -> None:
    """Make a model of your own faster on CPUs.

    It writes a copy that skips the work which matters least, as the bundled model does. The data is 100,000 characters
    or more, like those which the model will read, with or without marks. If training is interrupted, run the same
    command again.
    """
    from speado.pipeline.locations import local_copy
    from speado.training.destination import Destination

    destination = Destination.new(output)

    from speado.training.shortcuts.train import Plan, train_shortcuts

    chapters = _chapters([*data, *(more_data or ())], encoding, lines, column)
    train_shortcuts(Path(local_copy(model)), chapters, destination.folder, Plan(price, steps, seed))
    destination.publish()
    print(f"The faster model is in {output}: compare the two with `speado evaluate`")


def _chapters(
    inputs: list[str], encoding: str | None, lines: Literal["passages", "wrapped"] | None, column: str | None
) -> "Iterator[Chapter]":
    from speado.formats.document import ReadOptions
    from speado.pipeline.locations import local_copy
    from speado.references.chapters import read_chapters

    return read_chapters(map(local_copy, inputs), ReadOptions(encoding, lines, column), tell)
