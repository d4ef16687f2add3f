"""A job in this process, with bad inputs, failing experts, dying workers and a full disk."""

import errno
from itertools import islice
from pathlib import Path
from threading import Barrier

import pytest
from job_rig import LETHAL, POISON, AskRule, RuleExpert, expected, lines, read_rows
from small_jobs import assert_holds, run, summary, write, write_jsonl
from small_jobs import in_small_steps as in_small_steps

from speado.errors import SpeadoError
from speado.formats.document import ReadOptions
from speado.pipeline.job.runners import InProcess, Interrupted
from speado.pipeline.job.units import finish, read_units
from speado.pipeline.output.parts import Part


@pytest.mark.parametrize("survived", range(11))
def test_whichever_write_finds_the_disk_full_a_rerun_completes_the_job(monkeypatch, survived):
    files = {name: write(f"in/{name}", lines(60, name)) for name in ("a.txt", "b.txt")}
    run()
    files["a.txt"] = write("in/a.txt", lines(110))
    write_jsonl("in/c.jsonl", {"text": "天也", "book": "new column"})
    allowed, write_bytes = iter(range(survived)), Path.write_bytes

    def fill(path, content):
        if next(allowed, None) is None:
            write_bytes(path, content[:5])
            raise OSError(errno.ENOSPC, "full")
        write_bytes(path, content)

    with monkeypatch.context() as full, pytest.raises(SpeadoError, match=r"out: No space left on device\. Any fin"):
        full.setattr(Path, "write_bytes", fill)
        run()
    keys = read_rows("out", "source", "passage")
    assert len(keys) == len(set(keys))
    assert all(path.suffix == ".parquet" for path in Path("out/parquet").iterdir())
    assert run().is_clean
    assert read_rows("out", "punctuated", "book")[-1] == ("天也。", "new column")
    assert read_rows("out", "text")[:-1] == [(text,) for texts in files.values() for text in texts]
    assert Path("out/files/a.txt").read_text("utf-8").split() == list(map(expected, files["a.txt"]))


def test_lost_workers_cost_only_the_units_under_way(monkeypatch):
    files, proper = {"a.txt": write("in/a.txt", lines(200))}, InProcess.run

    def lossy(self, *arguments):
        if len(units := list(proper(self, *arguments))) > 1:
            yield units[1]
            raise Interrupted("a node died")
        yield from units

    monkeypatch.setattr(InProcess, "run", lossy)
    assert run().characters == 8000
    assert_holds(files)


def test_workers_that_always_die_stop_the_job(monkeypatch):
    def dying(*_):
        raise Interrupted("out of memory")
        yield

    write("in/a.txt", lines(1))
    monkeypatch.setattr(InProcess, "run", dying)
    with pytest.raises(SpeadoError, match=r"keep failing.*out of memory"):
        run()
    assert summary()["status"] == "stopped"


def test_bad_files_get_a_line_each_and_may_be_tried_with_other_options(capsys):
    files = {"good.txt": write("in/good.txt", lines(2))}
    write_jsonl("in/other.jsonl", {"id": 1, "year": 2})
    Path("in/broken.xml").write_text("<TEI><text><body>")
    Path("nothing").mkdir()
    assert not run("in", "missing.txt", "nothing").is_clean
    assert_holds(files)
    told = [line for line in capsys.readouterr().err.splitlines() if line.startswith("speado: ")]
    assert sorted(Path(line.split(": ")[1]).name for line in told) == [
        "broken.xml",
        "missing.txt",
        "nothing",
        "other.jsonl",
    ]
    assert (summary()["status"], len(summary()["failures"])) == ("incomplete", 4)
    write_jsonl("in/other.jsonl", {"a": "天", "b": "地也"})
    assert run("in/other.jsonl", reading=ReadOptions(column="b")).is_clean


def test_a_failing_passage_is_kept_unpunctuated_with_its_cause():
    texts = lines(100)
    texts[70] = f"天也{POISON}也"
    write("in/a.txt", texts)
    assert not run().is_clean
    wanted = [(expected(text), None) for text in texts]
    wanted[70] = (texts[70], "plain: ValueError: poisoned")
    assert read_rows("out", "punctuated", "error") == wanted
    assert [(it["source"], it["passage"]) for it in summary()["failed_passages"]] == [("a.txt", 70)]
    assert not run().is_clean


def test_a_model_that_fails_on_everything_or_cannot_load_stops_the_job(monkeypatch):
    write("in/a.txt", lines(80))
    monkeypatch.setattr(RuleExpert, "propose", lambda *_: 1 / 0)
    with pytest.raises(SpeadoError, match=r"Every passage fails.*ZeroDivisionError"):
        run()
    monkeypatch.setattr(AskRule, "load", lambda _: 1 / 0)
    with pytest.raises(SpeadoError, match="plain cannot be loaded"):
        run()
    assert summary()["counts"]["passages"] == 0


@pytest.fixture
def mortal_workers(monkeypatch):
    """As on Ray, several units are under way, and all are lost when one of them holds a lethal passage."""

    def run(self, shares, schema, pace):
        units = read_units(shares, schema, pace.next_size(1), lambda _: pace.next_size(1))
        while under_way := list(islice(units, 1 if pace.alone else 3)):
            if any(ord(LETHAL) in unit.batch.passages.codes for unit in under_way):
                raise Interrupted("SIGKILL", under_way)
            yield from (finish(self.worker(unit)) for unit in under_way)

    monkeypatch.setattr(InProcess, "run", run)


@pytest.mark.parametrize("lethal", [[0], [70], [199], range(100, 108)])
def test_passages_that_kill_their_workers_are_found_and_all_others_are_done(mortal_workers, lethal):
    texts = [LETHAL + text if number in lethal else text for number, text in enumerate(lines(200))]
    write("in/a.txt", texts)
    others = write("in/b.txt", lines(3))
    assert run().status == "incomplete"
    wanted = [text if LETHAL in text else expected(text) for text in texts + others]
    assert read_rows("out", "punctuated") == [(text,) for text in wanted]
    assert Path("out/files/a.txt").read_text("utf-8").split() == wanted[:200]
    assert sorted(it["passage"] for it in summary()["failed_passages"]) == list(lethal)
    assert "kills the process" in summary()["failed_passages"][0]["cause"]


@pytest.mark.parametrize("count", [1, 200])
def test_no_passage_is_blamed_if_the_workers_die_of_all(mortal_workers, count):
    write("in/a.txt", [LETHAL + text for text in lines(count)])
    with pytest.raises(SpeadoError, match="keep failing"):
        run()
    assert summary()["counts"]["passages"] == 0


def test_the_next_part_does_not_wait_until_the_last_is_written(monkeypatch):
    files, both, proper = {"a.txt": write("in/a.txt", lines(200))}, Barrier(2, timeout=60), Part.write
    turns = iter([both.wait] * 2)
    monkeypatch.setattr(Part, "write", lambda *arguments: (next(turns, int)(), proper(*arguments))[1])
    assert run().is_clean
    assert_holds(files)
