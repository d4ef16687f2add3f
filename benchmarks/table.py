"""The whole product in one table: each feature through each interface, beside BERT-base in the same run.

python benchmarks/table.py [--scale 10] [WORD]    WORD keeps only the rows that hold it

Each row is timed as a whole process, three times: on one line, on a tenth of its input and on all of it. Its speed is
the extra characters over the extra time between the last two, so start-up is left out. It needs redis-server.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from accuracy import SHARED, lines_of
from peers import VALIDATION, Bert, bare_paragraphs

from speado.formats.document import ReadOptions
from speado.formats.inputs import read_file

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from conftest import RedisServer

PYTHON = shlex.quote(sys.executable)
SPEADO = f"{PYTHON} -m speado"
LINE = "亟請於武公，公弗許。"
BOOK = 60_000


def api(call: str) -> str:
    return f'{PYTHON} -c "import sys, speado; {call}(open(sys.argv[1]).read().split())" {{input}}'


def about(characters: int, pieces: list[str]) -> list[str]:
    """As many of the pieces, over and over, as make that many characters."""
    taken = []
    for piece in cycle(pieces):
        taken.append(piece[:characters])
        if (characters := characters - len(piece)) <= 0:
            return taken
    raise ValueError("no text")


def lines(pieces: list[str], suffix: str = ".txt", form: Callable[[list[str]], str] = "\n".join) -> Callable:
    def write(stem: Path, characters: int) -> tuple[Path, int]:
        texts, path = about(characters, pieces), stem.with_suffix(suffix)
        if suffix == ".parquet":
            pq.write_table(pa.table({"text": texts}), path)
        else:
            path.write_text(form(texts), "utf-8")
        return path, sum(map(len, texts))

    return write


def kanripo(stem: Path, characters: int) -> tuple[Path, int]:
    """The start of a real book, as one file."""
    files = sorted((SHARED / "samples/kanripo/KR2a0030").iterdir())[1:]
    rows = "".join(path.read_text("utf-8") for path in files).splitlines(keepends=True)
    path = stem.with_suffix(".txt")
    path.write_text("".join(about(int(1.4 * characters) + 200, rows)[:-1]), "utf-8")
    return path, len(read_file(path, ReadOptions()).passages.codes)


def tei(texts: list[str]) -> str:
    def paragraph(text: str) -> str:
        return "<p>" + '\n<lb n="1"/>'.join(text[start : start + 17] for start in range(0, len(text), 17)) + "</p>"

    return f"<TEI><text><body>{''.join(map(paragraph, texts))}</body></text></TEI>"


class Row(NamedTuple):
    name: str
    write: Callable[[Path, int], tuple[Path, int]]
    characters: int
    command: str
    before: str = "true"  # not timed


def rows(redis: str) -> list[Row]:
    bare, gold = bare_paragraphs(), lines_of(list(VALIDATION.glob("*.txt")))
    whole = "".join(bare)
    paragraphs, punctuated = lines(bare), lines(gold)
    short = lines([whole[start : start + 18 + start % 7] for start in range(0, len(whole), 20)])
    corpus = lines([text for text in pq.read_table(SHARED / "corpus/corpus-0.parquet")["text"].to_pylist() if text])
    formats = {
        "paragraphs": paragraphs,
        "short lines": short,
        "Kanripo": kanripo,
        "TEI": lines(bare, ".xml", tei),
        "JSONL": lines(bare, ".jsonl", lambda texts: "\n".join(json.dumps({"text": text}) for text in texts)),
        "CSV": lines(bare, ".csv", lambda texts: "\n".join(["text", *texts])),
        "Parquet": lines(bare, ".parquet"),
    }
    punctuate, job = f"{SPEADO} punctuate {{input}}", "-o {output} --address local"
    one_expert = api("speado.Punctuator(experts='plain')")
    references, causal = f"--references {VALIDATION}", f"--model {SHARED / 'checkpoints/causal'}"
    index, flush = f"{SPEADO} index {{input}} --redis {redis}", f"redis-cli -u {redis} flushall"
    return [
        Row("one expert, API, paragraphs", paragraphs, BOOK, one_expert),
        Row("one expert, API, short lines", short, BOOK, one_expert),
        *(
            Row(f"one expert, command, {name}", write, BOOK, f"{punctuate} --experts plain")
            for name, write in formats.items()
        ),
        Row("one expert, Ray job", paragraphs, 5 * BOOK, f"{punctuate} --experts plain {job}"),
        Row("default, API", paragraphs, BOOK, api("speado.punctuate")),
        Row("default, command", paragraphs, BOOK, punctuate),
        Row("default, Ray job", paragraphs, 5 * BOOK, f"{punctuate} {job}"),
        Row("references for every line, command", paragraphs, BOOK, f"{punctuate} {references}"),
        Row("generative, command", paragraphs, BOOK // 10, f"{punctuate} {causal}"),
        Row("tag, API", punctuated, BOOK, api("speado.tag")),
        Row("tag, command", punctuated, BOOK, f"{SPEADO} tag {{input}}"),
        Row("evaluate a prediction, command", punctuated, 50 * BOOK, f"{SPEADO} evaluate {{input}} {{input}}"),
        Row(
            "review a job, command",
            paragraphs,
            BOOK,
            f"{SPEADO} review {{output}} -o {{output}}.html",
            before=f"{punctuate} -o {{output}}",
        ),
        Row("index, command", corpus, 200 * BOOK, index, before=flush),
        Row("index, Ray job", corpus, 200 * BOOK, f"{index} --address local", before=flush),
        Row(
            "train one expert for one pass, Ray job",
            lines(["".join(gold)[start : start + 250] for start in range(0, 12_000, 250)]),
            BOOK // 5,
            f"{SPEADO} train experts --experts plain --data {{input}} --batch-size 4 --steps {{steps}} -o {{output}}",
        ),
    ]


def run(command: str) -> tuple[float, int]:
    """Seconds, and the peak memory of all its processes."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as errors:
        process = psutil.Popen(shlex.split(command), stdout=subprocess.DEVNULL, stderr=errors)
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.5 if peak < 2**30 else 3)
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(True)]))
        seconds = time.perf_counter() - start
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command}\n{errors.read().decode()}")
    return seconds, peak


def measure(row: Row, characters: int) -> tuple[int, float, int]:
    folder = Path(tempfile.mkdtemp())
    path, characters = row.write(folder / "input", characters)
    steps = max(round(characters / 1000), 1)  # of four lines of 250
    fields = {"input": path, "output": folder / "output", "steps": steps}
    run(row.before.format(**fields))
    seconds, peak = run(row.command.format(**fields))
    shutil.rmtree(folder)
    return characters, seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--scale", type=float, default=1, help="34 makes the short lines 100,000")
    options = parser.parse_args()

    print("| As a whole process | Seconds | × `import torch` |\n|---|---|---|")
    line = Path(tempfile.mkdtemp(), "line.txt")
    line.write_text(LINE.replace("，", "").replace("。", ""), "utf-8")
    starts = {"import torch": f"{PYTHON} -c 'import torch'", "speado --help": f"{SPEADO} --help"}
    starts["speado punctuate, one line"] = f"{SPEADO} punctuate {line}"
    seconds = {name: min(run(command)[0] for _ in range(3)) for name, command in starts.items()}
    for name, value in seconds.items():
        print(f"| {name} | {value:.2f} | {value / seconds['import torch']:.2f} |")

    bert = Bert()
    pipeline, batched = bert.pipeline_speed(bare_paragraphs()), bert.batched_speed(bare_paragraphs())
    del bert
    print("\n| | Characters | Characters/s | × pipeline | × batched | One line, s | Time for 10× | Peak MiB |")
    print("|---" * 8 + "|")
    for name, rate in (("BERT-base, pipeline", pipeline), ("BERT-base, batched bf16", batched)):
        print(f"| {name} | | {rate:,.0f} | {rate / pipeline:.1f} | {rate / batched:.1f} | | | |")
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(folder)
        try:
            for row in (row for row in rows(redis.url) if options.word in row.name):
                size = int(row.characters * options.scale)
                (_, first, _), (few, quick, _), (many, slow, peak) = (measure(row, n) for n in (20, size // 10, size))
                rate = (many - few) / (slow - quick)
                speeds = f"{rate:,.0f} | {rate / pipeline:,.1f} | {rate / batched:,.1f}"
                costs = f"{first:.1f} | {slow / quick:.1f}× | {peak / 2**20:,.0f}"
                print(f"| {row.name} | {many:,} | {speeds} | {costs} |", flush=True)
        finally:
            redis.kill()


if __name__ == "__main__":
    main()
