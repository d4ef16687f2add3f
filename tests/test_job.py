"""What a job writes, and under which names."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from job_rig import lines, read_rows
from small_jobs import assert_holds, committed, run, summary, write, write_jsonl
from small_jobs import in_small_steps as in_small_steps

from speado.errors import SpeadoError, UsageError
from speado.pipeline.output import sources
from speado.pipeline.output.folder import OutputFolder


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


def test_linked_folders_are_followed_once():
    files = {"book/a.txt": write("checkout/a.txt", lines(1)), "b.txt": write("in/b.txt", lines(2))}
    Path("in/book").symlink_to("../checkout")
    Path("checkout/loop").symlink_to("../in")
    assert run().is_clean
    assert_holds(files)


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
