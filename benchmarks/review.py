"""A proof sheet of a whole book, in headless Chromium: review.py [--characters N]

The text is from ../shared/corpus. No model runs: a fifth of the gaps get a stop, with confidence at random.
The peer is the same punctuated text as a static page, with no script and nothing to click.
Times are CPU times: of this process, or of the page's main thread.
"""

import argparse
import html
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from playwright.sync_api import Page

from speado.pipeline.corrections.edits import Export
from speado.pipeline.job import run as corpus_job
from speado.pipeline.output.folder import OutputFolder
from speado.review.applying import apply_edits
from speado.review.selection import sheet_of_job
from speado.text.arrays import Spans
from speado.text.characters import Characters
from speado.text.marks import MARKS
from speado.text.proposal import Proposal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import proofs
from browser import chromium

SHARED = Path(__file__).parents[2] / "shared"
EDITS = 500
# Handles a key and lays the page out, without waiting for the screen's next frame.
PRESS = """([key, times]) => {
  for (let n = 0; n < times; n++) {
    document.getElementById("typing").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    document.body.getBoundingClientRect();
  }
}"""


def some_stops(text: Characters) -> Proposal:
    random = np.random.default_rng(0)
    stops = random.integers(1, 3, len(text)) * (random.random(len(text)) < 0.2)
    chance = np.where(stops, random.uniform(0.55, 1, len(text)), 1)
    labels, chances = np.stack([stops, 0 * stops], 1), np.stack([chance, 1 - chance], 1)
    return Proposal.of(Spans.between(text.bounds), labels.astype(np.int16), chances.astype(np.float32))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def stopwatch(tab: Page) -> Callable[[], float]:
    """Each call gives the seconds that the tab has worked since the last, once it has drawn what is due."""
    session, last = tab.context.new_cdp_session(tab), 0.0
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def lap() -> float:
        nonlocal last
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        before, last = last, metrics["ThreadTime"]
        return last - before

    return lap


def measure(root: Path, text: str) -> dict[str, str]:
    job, page, static = proofs.Job(root, {"book.txt": text}), root / "page.html", root / "static.html"
    making = seconds(lambda: sheet_of_job(OutputFolder(job.output), "").write(page))
    paragraphs = "".join(f"<p>{html.escape(line)}" for line in job.mirror("book.txt").split("\n"))
    static.write_text(f'<!doctype html><meta charset="utf-8"><body lang="zh-Hant">{paragraphs}', "utf-8")
    with chromium() as browser:
        static_tab, tab = browser.new_page(), browser.new_page()
        static_lap, lap = stopwatch(static_tab), stopwatch(tab)
        static_tab.goto(static.as_uri(), timeout=0)
        peer = static_lap()
        tab.goto(page.as_uri())
        tab.wait_for_selector("#text .chosen", state="attached")
        opening = lap()
        tab.evaluate(PRESS, ["PageDown", 10])
        turning = lap() / 10
        tab.evaluate(PRESS, ["Enter", EDITS])
        accepting = lap() / EDITS
        with tab.expect_download() as download:
            tab.click("#export")
        edits = [edit._replace(marks=edit.marks and "；") for edit in Export.read(str(download.value.path())).edits]
    applying = seconds(lambda: apply_edits("edits", edits, OutputFolder(job.output)))
    return {
        "Make the page": f"{making:.2f} s, {page.stat().st_size / 1e6:.1f} MB",
        "Open it": f"{opening:.2f} s, {opening / peer:.2f} of the static page's time",
        "Turn a leaf": f"{1000 * turning:.0f} ms",
        "Accept a gap and go on": f"{1000 * accepting:.1f} ms",
        f"Apply {len(edits):,} edits": f"{applying:.2f} s",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=500_000)
    size = parser.parse_args().characters
    chapters = pq.read_table(min((SHARED / "corpus").glob("*.parquet")), columns=["text"])["text"][:2000].to_pylist()
    text = "\n".join(chapters)[: 2 * size].translate(dict.fromkeys(map(ord, MARKS + "「」『』")))
    corpus_job.SMALL_JOB_BYTES = sys.maxsize  # Ray is not what is measured
    proofs.at_random = lambda _: some_stops
    for name, book in (("In paragraphs", text[:size]), ("As one passage", text.replace("\n", "")[:size])):
        with tempfile.TemporaryDirectory() as root:
            figures = measure(Path(root), book)
        print(f"{name}, {len(book):,} characters", *(f"  {step}: {it}" for step, it in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
