"""Whether a format costs accuracy: python benchmarks/format_accuracy.py [MODEL [EXPERTS]]"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

from speado.formats.reading import read_document
from speado.pipeline.local import LocalRunner
from speado.pipeline.settings import Settings
from speado.text.marks import CORNER_QUOTES, MARKS

SHARED = Path(__file__).parents[2] / "shared"
sys.path.append(str(SHARED))
from score import score  # noqa: E402
from score_kanripo import HAN, main_text, score_files  # noqa: E402

ALL_MARKS = f"[{MARKS}{''.join(CORNER_QUOTES.values())}]"
CURLY = str.maketrans({corner: curly for curly, corner in CORNER_QUOTES.items()})
runner = LocalRunner(Settings(model=(sys.argv[1:] or [None])[0], experts=tuple(sys.argv[2:])))


def punctuate(text: str) -> str:
    document = read_document("input", text.encode())
    return document.render(runner.marks(document.passages)).decode()


def bare(text: str) -> str:
    return re.sub(ALL_MARKS, "", text)


def report(what: str, scores: dict[str, float]) -> None:
    print(f"| {what} | {scores['seg']:.2f} | {scores['punc']:.2f} |", flush=True)


def kanripo() -> None:
    gold = (SHARED / "eval/siku.txt").read_text(encoding="utf-8").splitlines()
    files = [path.read_text(encoding="utf-8") for path in sorted((SHARED / "samples/kanripo/KR2a0030").iterdir())]
    files = [file for file in files if any(map(main_text(file).__contains__, map(bare, gold)))]
    report("KR2a0030, in place", score_files(gold, list(map(punctuate, files))))


def paragraphs_of(xml: str) -> list[str]:
    """The text of each <p>, found without Speado's reader."""

    def text(element: ElementTree.Element) -> str:
        if element.tag.endswith(("}note", "}rdg", "}sic", "}tt")) or "dharani" in element.attrib.values():
            return ""
        return (element.text or "") + "".join(text(child) + (child.tail or "") for child in element)

    found = ElementTree.fromstring(xml).iterfind(".//{*}body//{*}p")
    texts = [re.sub(f"[^{HAN}{MARKS}]", "", text(paragraph).translate(CURLY)) for paragraph in found]
    return [paragraph for paragraph in texts if bare(paragraph)]


def tei() -> None:
    for path in sorted((SHARED / "samples/tei").iterdir()):
        source = path.read_text(encoding="utf-8")
        gold, marked = paragraphs_of(source), punctuate(bare(source))
        assert bare(marked) == bare(source)
        report(f"{path.stem}, in place", score(gold, paragraphs_of(marked)))
        report(f"{path.stem}, as plain text", score(gold, punctuate(bare("\n".join(gold))).split("\n")))


def wrapped() -> None:
    gold = (SHARED / "validation/history.txt").read_text(encoding="utf-8").splitlines()[:150]
    text = bare("\n".join(gold))
    report("A paragraph a line", score(gold, punctuate(text).split("\n")))
    marked = punctuate("\n".join(re.findall(".{1,22}", text)))
    units = iter(re.findall(f"[“‘《]*[{HAN}][，。、：；？！”’》]*", marked))
    report("The same, wrapped at 22", score(gold, ["".join(next(units) for _ in line) for line in text.split("\n")]))


if __name__ == "__main__":
    print("| Input | Seg F1 | Punc F1 |\n|---|---|---|")
    wrapped()
    tei()
    kanripo()
