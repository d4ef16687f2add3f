"""Recall, speed and size of the reference index, on a Redis of its own: references.py [--characters N]

It indexes a sample of ../shared/corpus. The peer is datasketch's MinHashLSH, with its own Redis storage and one sketch
for each chunk.
"""

import argparse
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import redis
from datasketch import MinHash, MinHashLSH

from speado.references.chapters import Chapter, Paragraphs, in_parts, read_chapters
from speado.references.index import ReferenceIndex, open_for_adding, open_index
from speado.scoring import score
from speado.text.arrays import Labels, Spans, bounds_of, decode
from speado.text.characters import Characters
from speado.text.chunking import Chunking
from speado.text.folding import fold
from speado.text.marks import NO_LABEL, spell
from speado.text.passages import Passages

SHARED = Path(__file__).parents[2] / "shared"
TRIALS = 2000
BATCH = 50_000
rng = np.random.default_rng(0)


@contextmanager
def redis_server() -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield port
        finally:
            server.kill()


def timed(name: str, characters: int, work: Callable[[], object], server: redis.Redis) -> float:
    """Prints characters a second. Client and server take turns, so the sum of their CPU times is what a user waits."""

    def clocks() -> np.ndarray:
        cpu = server.info("cpu")
        return np.array([time.process_time(), cpu["used_cpu_sys"] + cpu["used_cpu_user"], time.perf_counter()])

    before = clocks()
    work()
    client, store, wall = clocks() - before
    rates = (f"{characters / seconds:>11,.0f}" for seconds in (client, store, client + store, wall))
    print(f"{name:<36}", *rates, flush=True)
    return client + store


def lines(text: Characters, labels: Labels) -> list[str]:
    codes, bounds, _ = spell(text.codes, labels)
    spelt = decode(codes)
    return [spelt[start:end] for start, end in pairwise(bounds[text.bounds].tolist())]


def other_script(text: str) -> str:
    """Each character in another of its forms, if it has one."""
    return text.translate(OTHER_FORMS)


_variants = np.flatnonzero(fold(np.arange(0x110000)) != np.arange(0x110000))
OTHER_FORMS = dict(zip(fold(_variants).tolist(), _variants.tolist(), strict=True))
OTHER_FORMS |= dict(zip(_variants.tolist(), fold(_variants).tolist(), strict=True))


def recall(index: ReferenceIndex, wanted: list[str], setting: str = "") -> float:
    """The share of `wanted` of which references cover 90%, each alone or between two stretches of `setting`."""
    margin = 100 if setting else 0
    places = rng.integers(0, len(setting) - 2 * margin + 1, len(wanted)).tolist()
    queries = [
        setting[at : at + margin] + other_script(quotation) + setting[at + margin : at + 2 * margin]
        for quotation, at in zip(wanted, places, strict=True)
    ]
    text = Characters.of(Passages.of(queries))
    covered = bounds_of(index.look_up(text).spans.flags(len(text)))
    spans = Spans(text.bounds[:-1] + margin, text.bounds[1:] - margin)
    return np.mean(covered[spans.end] - covered[spans.start] >= 0.9 * spans.lengths)


def quotations(paragraphs: list[str], length: int) -> list[str]:
    room = np.maximum([len(paragraph) - length + 1 for paragraph in paragraphs], 0)
    chosen = rng.choice(len(paragraphs), TRIALS, p=room / room.sum())
    return [paragraphs[n][at : at + length] for n, at in zip(chosen, rng.integers(room[chosen]), strict=True)]


def edited(quotation: str) -> str:
    """With one character changed and one inserted."""
    changed, inserted = rng.integers(3, len(quotation) - 3, 2)
    quotation = quotation[:changed] + "龘" + quotation[changed + 1 :]
    return quotation[:inserted] + "靐" + quotation[inserted:]


def report_recall(index: ReferenceIndex, sample: list[Chapter], unseen: Characters) -> None:
    parsed = Paragraphs.of(sample[:: max(len(sample) // 400, 1)])
    bare = lines(parsed.text, 0 * parsed.text.labels)
    paragraphs = [line for line, kept in zip(bare, parsed.is_punctuated(), strict=True) if kept]
    setting = decode(unseen.codes)
    print(f"whole passages: {recall(index, [paragraphs[n] for n in rng.integers(len(paragraphs), size=TRIALS)]):.2%}")
    for length in (32, 16):
        print(f"quotations of {length} within other text: {recall(index, quotations(paragraphs, length), setting):.2%}")
    print(f"quotations of 32, edited: {recall(index, list(map(edited, quotations(paragraphs, 32))), setting):.2%}")
    print(f"unseen books: {agreement(index, unseen)}")
    for length in (16, 12, 10):
        print(f"lines of {length}, cut from longer ones: {recall(index, quotations(paragraphs, length)):.2%}")


def agreement(index: ReferenceIndex, gold: Characters) -> str:
    """Scores the references' labels, copied as they are."""
    labels = index.look_up(gold).labels
    given, copied = labels != NO_LABEL, np.maximum(labels, 0)

    def f1(expected: Labels) -> str:
        scores = score(lines(gold, expected), lines(gold, copied))
        return f"{scores['seg'].f1:.2f} / {scores['punc'].f1:.2f}"

    return f"{given.mean():.2%} labelled; Seg / Punc F1 {f1(gold.labels * given)} there, {f1(gold.labels)} in all"


def peer(chunks: list[str], port: int, server: redis.Redis) -> tuple[float, float]:
    """Seconds a character, to index and to look up."""
    storage = {"type": "redis", "basename": b"peer", "redis": {"host": "127.0.0.1", "port": port, "db": 1}}
    lsh = MinHashLSH(threshold=0.5, storage_config=storage)

    def sketches() -> Iterator[MinHash]:
        return MinHash.generator([chunk[at : at + 3].encode() for at in range(len(chunk) - 2)] for chunk in chunks)

    def insert() -> None:
        with lsh.insertion_session() as session:
            for number, sketch in enumerate(sketches()):
                session.insert(number, sketch, check_duplication=False)

    size = sum(map(len, chunks))
    adding = timed("datasketch: indexing", size, insert, server)
    finding = timed("datasketch: look-up, no alignment", size, lambda: list(map(lsh.query, sketches())), server)
    return adding / size, finding / size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=float, default=10e6, help="to index, marks apart; inf for all")
    wanted = parser.parse_args().characters
    corpus = list(read_chapters([SHARED / "corpus"]))
    sample, size = [], 0
    for part in in_parts((corpus[n] for n in rng.permutation(len(corpus))), BATCH):
        sample += part
        if (size := size + len(Paragraphs.of(part).text)) >= wanted:
            break
    unseen = Paragraphs.of(list(read_chapters([SHARED / "validation"]))).text
    seen = [Paragraphs.of(part).text for part in in_parts(sample[:300], BATCH)]
    seen_size = sum(map(len, seen))
    warm = ReferenceIndex()
    warm.add(sample[:9])
    warm.look_up(seen[0])  # loads the compiled loops

    with redis_server() as port:
        server = redis.Redis("127.0.0.1", port)
        empty = server.info("memory")["used_memory"]
        index = open_for_adding(f"redis://127.0.0.1:{port}", Chunking())
        print(f"{'characters/s by the time of:':<36}", *(f"{name:>11}" for name in ("client", "Redis", "both", "wall")))
        adding = timed("indexing", size, lambda: index.add(sample), server) / size
        memory = server.info("memory")
        timed("look-up, unseen books", len(unseen), lambda: index.look_up(unseen), server)
        finding = timed("look-up, indexed books", seen_size, lambda: list(map(index.look_up, seen)), server) / seen_size
        characters, spans = decode(seen[0].codes), Chunking().chunks(seen[0])
        peer_adding, peer_finding = peer(
            [characters[start:end] for start, end in zip(*spans, strict=True)], port, server
        )
        print(f"against datasketch: indexing {peer_adding / adding:.1f}x, look-up {peer_finding / finding:.1f}x")
        print(
            f"{size:,} characters in {index.store.totals().chunks:,} chunks: "
            f"{(memory['used_memory'] - empty) / size:.1f} bytes a character, {memory['used_memory_rss'] / 1e9:.2f} GB"
        )
        report_recall(index, sample, unseen)

    gold = Paragraphs.of(list(read_chapters([SHARED / "eval/zuozhuan.txt"]))).text
    print(f"another edition: {agreement(open_index(SHARED / 'references'), gold)}")


if __name__ == "__main__":
    main()
