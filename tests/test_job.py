"""The job's logic, in this process: what it writes, and what a rerun does."""

import errno
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from job_rig import POISON, AskRule, RuleExpert, expected, lines, read_rows, rule_stages

from speado.errors import SpeadoError, UsageError
from speado.formats.document import ReadOptions
from speado.pipeline.job import planning, work
from speado.pipeline.job import run as job
from speado.pipeline.job.runners import InProcess, Interrupted
from speado.pipeline.output import sources
from speado.pipeline.output.folder import OutputFolder
from speado.pipeline.settings import Settings

BY_LINE = ReadOptions(lines="passages")


@pytest.fixture(autouse=True)
def in_small_steps(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(job, "SMALL_JOB_BYTES", 10**9)
    monkeypatch.setattr(planning, "BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(work, "COMMIT_SECONDS", 0)


def write(name, texts):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{text}\n" for text in texts), "utf-8")
    return texts


def write_jsonl(name, *records):
    write(name, [json.dumps(record) for record in records])


def run(*inputs, output="out", reading=BY_LINE, **settings):
    return job.run_job(inputs or ["in"], output, Settings(**settings), reading, stages_for=rule_stages)


def assert_holds(files, output="out"):
    wanted = [(name, number, expected(text)) for name in sorted(files) for number, text in enumerate(files[name])]
    assert read_rows(output, "source", "passage", "punctuated") == wanted
    for name, texts in files.items():
        assert Path(output, "files", name).read_text("utf-8") == "".join(f"{expected(text)}\n" for text in texts)


def committed():
    return {
        path: path.stat().st_mtime_ns for folder in ("parquet", "files") for path in Path("out", folder).rglob("*.*")
    }


def summary():
    return json.loads(Path("out/summary.json").read_bytes())


def test_a_large_file_is_cut_but_parsed_once_and_small_ones_are_joined(monkeypatch):
    files = {f"small/{n}.txt": write(f"in/small/{n}.txt", lines(1, n)) for n in range(100)}
    files |= {"large.txt": write("in/large.txt", lines(200)), "empty.txt": write("in/empty.txt", [])}
    parsed, parse = [], sources.read_document
    monkeypatch.setattr(sources, "read_document", lambda name, *rest: parsed.append(name) or parse(name, *rest))
    assert run().is_clean
    assert_holds(files)
    assert len(parsed) == len(files)
    folder = OutputFolder.open("out")
    assert len(folder.parts_of(["large.txt"])) >= 4
    assert len(folder.parts) <= 7
    marks = sum(text.count("也") for texts in files.values() for text in texts)
    assert summary()["counts"] == {"files": 102, "passages": 300, "characters": 12000, "marks": marks}


def test_a_rerun_loads_no_model_and_touches_nothing(monkeypatch):
    write("in/a.txt", lines(100))
    write("in/empty.txt", [])
    Path("in/bad.jsonl").write_text("{")
    run()
    before = committed()
    monkeypatch.setenv("RIG_LOADS", "loads")
    assert run().characters == 0
    assert committed() == before
    assert not Path("loads").exists()


def test_a_changed_file_is_redone_and_its_old_rows_go():
    files = {name: write(f"in/{name}", lines(70, name)) for name in ("a.txt", "b.txt", "c.txt")}
    run()
    files["b.txt"] = write("in/b.txt", lines(3))
    assert run().characters == 120
    assert_holds(files)
    assert len(list(Path("out/.speado/originals").iterdir())) == 3


def test_a_mirror_that_was_edited_by_hand_is_not_lost_when_its_input_changes():
    write("in/a.txt", lines(2))
    run()
    write("out/files/a.txt", ["my work"])
    files = {"a.txt": write("in/a.txt", lines(1))}
    assert not run().is_clean
    assert Path("out/files/a.txt").read_text() == "my work\n"
    Path("out/files/a.txt").unlink()
    assert run().is_clean
    assert_holds(files)


def test_deleted_parts_and_mirrors_come_back():
    files = {name: write(f"in/{name}", lines(100, name)) for name in ("a.txt", "b.txt")}
    run()
    min(Path("out/parquet").iterdir()).unlink()
    Path("out/files/b.txt").unlink()
    write("out/files/a.txt", ["my work"])
    assert 0 < run().characters < 4000
    assert_holds(files)
    assert [path.read_text() for path in Path("out").glob("set-aside/*/a.txt")] == ["my work\n"]


def test_linked_folders_are_followed_once():
    files = {"book/a.txt": write("checkout/a.txt", lines(1)), "b.txt": write("in/b.txt", lines(2))}
    Path("in/book").symlink_to("../checkout")
    Path("checkout/loop").symlink_to("../in")
    assert run().is_clean
    assert_holds(files)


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

    with monkeypatch.context() as full, pytest.raises(SpeadoError, match=r"out: No space left on device\. What is"):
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


def test_changed_settings_are_refused_by_name():
    write("in/a.txt", lines(2))
    run()
    for change, option in [({"quotes": "corner"}, "--quotes"), ({"experts": ("plain",)}, "--experts")]:
        with pytest.raises(UsageError, match=f"{option}.*new folder"):
            run(**change)
    with pytest.raises(UsageError, match="--lines"):
        run(reading=ReadOptions(lines="wrapped"))
    assert summary()["status"] == "complete"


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


def test_the_columns_of_all_tables_share_one_schema():
    write_jsonl("in/a.jsonl", {"text": "天也", "id": 2**60 + 1, "source": "mine", "note": None, "meta": {"x": 1}})
    run()
    write_jsonl("in/b.jsonl", {"text": "地也", "id": 0.5, "note": "n", "meta": {"y": "z"}}, {"text": "", "id": 1.5})
    pq.write_table(pa.table({"text": ["人"], "id": ["c"], "at": pa.array([0], pa.timestamp("s"))}), "in/c.parquet")
    write("in/d.txt", ["日也"])
    assert run().is_clean
    assert len({pq.read_schema(path) for path in Path("out/parquet").iterdir()}) == 1
    assert read_rows("out", "source", "input_source", "id", "input_id", "input_id_2", "note", "meta") == [
        ("a.jsonl", "mine", 2**60 + 1, None, None, None, {"x": 1, "y": None}),
        ("b.jsonl", None, None, 0.5, None, "n", {"x": None, "y": "z"}),
        ("b.jsonl", None, None, 1.5, None, None, None),
        ("c.parquet", None, None, None, "c", None, None),
        ("d.txt", None, None, None, None, None, None),
    ]
    before = committed()
    run()
    assert committed() == before


def test_equal_names_and_equal_contents_stay_apart():
    same, other = write("one/a.txt", lines(2)), write("three/a.txt", lines(3, 1))
    write("two/a.txt", same)
    run("one", "two", "one/a.txt")
    assert_holds({"one/a.txt": same, "two/a.txt": same})
    run("one", output="apart")
    run("three", output="apart")
    assert_holds({"a.txt": same, "three/a.txt": other}, "apart")


def test_inputs_that_have_moved_are_not_redone():
    write("in/a.txt", lines(2))
    run()
    shutil.move("in", "moved")
    assert run("moved").characters == 0
    files = {"a.txt": write("moved/a.txt", lines(1))}
    run("moved")
    assert_holds(files)


def test_output_is_never_taken_for_input_nor_written_over_anything():
    files = {"a.txt": write("in/a.txt", lines(2))}
    for _ in range(2):
        assert run(output="in/out").is_clean
    assert_holds(files, "in/out")
    with pytest.raises(UsageError, match="lies in the output folder"):
        run("in/out/files", output="in/out")
    for taken in ("in", "in/a.txt"):
        with pytest.raises(UsageError, match="new or empty folder"):
            run(output=taken)
    assert sorted(path.name for path in Path("in").iterdir()) == ["a.txt", "out"]


def test_a_second_job_on_the_folder_is_refused():
    write("in/a.txt", lines(1))
    with OutputFolder("out").locked(), pytest.raises(SpeadoError, match="another job"):
        run()
    assert run().is_clean


def test_replaced_rows_reach_the_mirror_without_the_input_and_survive_a_rerun():
    write("in/a.txt", ["天也地", "日也月"])
    run()
    shutil.move("in", "away")
    folder = OutputFolder.open("out")
    row = folder.rows("a.txt").to_pylist()[1]
    row["punctuated"], row["marks"][0]["mark"] = "日也？月", "？"
    with folder.locked():
        folder.replace(pa.Table.from_pylist([row], folder.schema))
    run("away")
    assert read_rows("out", "punctuated") == [("天也。地",), ("日也？月",)]
    assert Path("out/files/a.txt").read_text("utf-8") == "天也。地\n日也？月\n"


def test_a_newer_or_damaged_folder_is_refused():
    write("in/a.txt", lines(1))
    run()
    next(Path("out/parquet").iterdir()).write_bytes(b"PAR1")
    with pytest.raises(SpeadoError, match="is damaged"):
        run()
    Path("out/.speado/job.json").write_text('{"format": 99}')
    with pytest.raises(SpeadoError, match="upgrade Speado"):
        run()
