"""What a job does with a folder that an earlier run has written."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from job_rig import lines, read_rows
from small_jobs import assert_holds, committed, run, summary, write
from small_jobs import in_small_steps as in_small_steps

from speado.errors import SpeadoError, UsageError
from speado.formats.document import ReadOptions
from speado.pipeline.corrections.edits import Edit, digest
from speado.pipeline.output.folder import OutputFolder
from speado.review.applying import apply_edits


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


def test_changed_settings_are_refused_by_name():
    write("in/a.txt", lines(2))
    run()
    for change, option in [({"quotes": "corner"}, "with --quotes curly"), ({"experts": ("plain",)}, "--experts")]:
        with pytest.raises(UsageError, match=f"{option}.*new folder"):
            run(**change)
    with pytest.raises(UsageError, match="with --lines passages"):
        run(reading=ReadOptions(lines="wrapped"))
    assert summary()["status"] == "complete"


def test_inputs_that_have_moved_are_not_redone():
    write("in/a.txt", lines(2))
    run()
    shutil.move("in", "moved")
    assert run("moved").characters == 0
    files = {"a.txt": write("moved/a.txt", lines(1))}
    run("moved")
    assert_holds(files)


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


def test_an_input_that_has_moved_and_changed_replaces_its_old_rows():
    files = {name: write(f"in/{name}", lines(9, name)) for name in ("one/a.txt", "two/a.txt", "b.txt")}
    run()
    shutil.move("in", "moved")
    Path("moved/deeper").mkdir()
    shutil.move("moved/b.txt", "moved/deeper")
    for name in ("one/a.txt", "two/a.txt"):
        files[name] = write(f"moved/{name}", ["天也", *files[name][2:]])
    assert run("moved").characters == 2 * 282
    assert_holds(files)
    assert run("moved").characters == 0


def test_another_book_of_the_same_name_or_a_changed_copy_replaces_nothing():
    files = {"a.txt": write("in/a.txt", lines(9))}
    run()
    files["copy/a.txt"] = write("copy/a.txt", lines(8))
    run("copy")
    shutil.rmtree("in")
    files["next/a.txt"] = write("next/a.txt", lines(9, 1))
    run("next")
    assert_holds(files)


def test_an_edition_that_is_taken_for_a_revision_leaves_the_earlier_one_aside():
    texts = write("in/a.txt", lines(9))
    run()
    earlier = Path("out/files/a.txt").read_bytes()
    shutil.rmtree("in")
    files = {"a.txt": write("other/a.txt", ["天也", *texts[1:]])}
    (note,) = run("other").notes
    assert_holds(files)
    (kept,) = Path("out").glob("set-aside/*/a.txt")
    assert kept.read_bytes() == earlier and str(kept) in note and "in/a.txt" in note
    assert not run("other").notes


def test_corrections_follow_an_input_that_has_moved_and_changed():
    texts = write("in/a.txt", ["日也月", *lines(5)])
    write("in/b.txt", lines(5, 1))
    run()
    apply_edits("edits", [Edit("a.txt", 0, digest(texts[0]), 2, "日也", "月", "", "？", 1)], OutputFolder("out"))
    write("out/files/b.txt", ["my work"])
    shutil.move("in", "moved")
    write("moved/a.txt", ["天也", *texts])
    write("moved/b.txt", lines(6, 1))
    assert [Path(origin).name for origin in run("moved").failures] == ["b.txt"]
    assert Path("out/files/a.txt").read_text("utf-8").split()[:2] == ["天也。", "日也？月"]
    assert Path("out/files/b.txt").read_text() == "my work\n"
    assert len(read_rows("out", "source")) == 7 + 5
