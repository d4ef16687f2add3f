"""Small jobs with marks at random, and edits of them as a proof sheet would export."""

import json
from pathlib import Path

from fakes import at_random

from speado.model import DEFAULT_MODEL
from speado.pipeline.corrections.edits import CONTEXT, Edit, Export, digest
from speado.pipeline.job.run import run_job
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.settings import Settings
from speado.pipeline.stages import Ask, stages_for

ENCODER = ["--model", DEFAULT_MODEL / "encoder"]  # real, and quicker to start than three experts
EXAMPLES = Path(__file__).parents[1] / "examples"
# Outside the BMP, a variation selector, a described character, foreign matter, and marks of the source's own.
AWKWARD = "太守𠮷翰字休文葛\U000e0100洪字稚川⿰木目貞觀AD 629詔修史\r\n帝曰：「卿欲何言？」對曰臣聞治國。如治病\r\n"


class AskAtRandom(Ask):
    def check(self):
        pass

    load = check

    def __call__(self, batch):
        batch.proposals[self.name] = at_random(len(self.name))(batch.text)


def random_stages(settings):
    return [AskAtRandom(settings, s.spec, True) if isinstance(s, Ask) else s for s in stages_for(settings)]


class Job:
    def __init__(self, root, files=None, **settings):
        """By default its inputs are the examples, an awkward text and a table."""
        (root / "model").mkdir()
        (root / "model/config.json").write_text('{"id2label": {"0": "_。"}}', "utf-8")  # no weights to fingerprint
        self.inputs, self.output, self.settings = root / "in", root / "out", Settings(str(root / "model"), **settings)
        if files is None:
            files = {name: (EXAMPLES / name).read_text("utf-8") for name in ("kanripo.txt", "tei.xml", "zuozhuan.txt")}
            files |= {"awkward.txt": AWKWARD, "rows.jsonl": json.dumps({"id": 7, "text": "學而時習之不亦說乎"})}
        for name, text in files.items():
            (self.inputs / name).parent.mkdir(parents=True, exist_ok=True)
            (self.inputs / name).write_bytes(text.encode())
        self.run()

    def run(self):
        return run_job([self.inputs], self.output, self.settings, stages_for=random_stages)

    def rows(self, source):
        return OutputFolder(self.output).rows(source).to_pylist()

    def punctuated(self, source):
        return "\n".join(row["punctuated"] for row in self.rows(source))

    def mirror(self, source):
        return (self.output / "files" / source).read_bytes().decode()

    def snapshot(self):
        files = (path for path in self.output.rglob("*") if path.is_file() and path.name != "lock")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    def edit(self, source, after_text, marks, time=1, replaces=""):
        """Sets the marks that follow `after_text`."""
        row = next(row for row in self.rows(source) if after_text in row["text"])
        text = row["text"]
        offset = text.index(after_text) + len(after_text)
        context = text[max(offset - CONTEXT, 0) : offset], text[offset : offset + CONTEXT]
        return Edit(source, row["passage"], digest(text), offset, *context, replaces, marks, time)

    def export(self, *edits):
        path = self.inputs.parent / "edits.json"
        path.write_text(Export(list(edits), None).json(), "utf-8")
        return str(path)


def sheet_data(page):
    opening = '<script id="sheet" type="application/json">'
    return json.loads(page.read_text("utf-8").partition(opening)[2].partition("</script>")[0])
