"""Reading and splicing alone, in each format, at one size and ten times it: python benchmarks/format_speed.py"""

import gzip
import io
import json
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from speado.formats.reading import read_document
from speado.text.passages import Marks

SHARED = Path(__file__).parents[2] / "shared"


def inputs(times: int) -> dict[str, bytes]:
    prose = "".join(path.read_text(encoding="utf-8") for path in sorted((SHARED / "validation").glob("*.txt")))
    paragraphs = re.sub("[^一-鿿\n]", "", prose).split() * times
    text = "\n".join(paragraphs)
    short = [line for n, paragraph in enumerate(paragraphs) for line in re.findall(f".{{1,{15 + n % 11}}}", paragraph)]
    kanripo = b"".join(path.read_bytes() for path in sorted((SHARED / "samples/kanripo/KR2a0007").iterdir()))
    tei = (SHARED / "samples/tei/T50n2059_001.xml").read_text(encoding="utf-8")
    pq.write_table(pa.table({"id": range(len(paragraphs)), "text": paragraphs}), parquet := io.BytesIO())

    def jsonl(rows: list[str], ensure_ascii: bool = False) -> bytes:
        objects = ({"id": number, "text": row} for number, row in enumerate(rows))
        return "\n".join(json.dumps(row, ensure_ascii=ensure_ascii) for row in objects).encode()

    return {
        "paragraphs.txt": text.encode(),
        "short-lines.txt": "\n".join(short).encode(),
        "wrapped.txt": "\n".join(re.findall(".{1,22}", text)).encode(),
        "gb18030.txt": text.encode("gb18030"),
        "kanripo.txt": kanripo * 2 * times,
        "cbeta.xml": re.sub("(?s)(?<=<body>).*(?=</body>)", lambda body: body[0] * 15 * times, tei).encode(),
        "paragraphs.jsonl": jsonl(paragraphs),
        "short-lines.jsonl": jsonl(short),
        "escaped.jsonl.gz": gzip.compress(jsonl(paragraphs, ensure_ascii=True), 1),
        "paragraphs.csv": ("id,text\n" + "".join(f"{n},{row}\n" for n, row in enumerate(paragraphs))).encode(),
        "paragraphs.parquet": parquet.getvalue(),
    }


def seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once(), once())


def measure(name: str, content: bytes) -> tuple[int, float, float]:
    document = read_document(name, content)
    anchors = np.arange(4, len(document.passages.codes), 5)
    marks = Marks(anchors, np.full(len(anchors), ord("，"), np.uint32))
    reading, splicing = seconds(lambda: read_document(name, content)), seconds(lambda: document.render(marks))
    return len(document.passages.codes), reading, splicing


if __name__ == "__main__":
    small, large = inputs(1), inputs(10)
    print("| Input | Characters | Read, M/s | Splice, M/s | Time for 10 times the input |\n|---|---|---|---|---|")
    for name in small:
        (_, *before), (size, read, spliced) = measure(name, small[name]), measure(name, large[name])
        growth = (read + spliced) / sum(before)
        print(f"| {name} | {size:,} | {size / read / 1e6:.1f} | {size / spliced / 1e6:.1f} | {growth:.1f} |")
