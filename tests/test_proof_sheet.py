"""The page, in a real browser."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
import typer
from fakes import at_random, reading, reduce
from proofs import AWKWARD, ENCODER, EXAMPLES, Job

from speado.cli.apply import apply
from speado.cli.review import review
from speado.pipeline.corrections.galley import Galley
from speado.pipeline.results import table_of
from speado.references.matches import Matches
from speado.review.sheet import Sheet

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    from browser import chromium

    with chromium() as browser:
        yield browser


class Editor:
    """Someone at a browser tab. The page must raise no error, break no policy and request nothing."""

    def __init__(self, context, folder):
        self.tab, self.folder, self.faults = context.new_page(), folder, []
        self.tab.on("pageerror", lambda error: self.faults.append(error))
        self.tab.on("console", lambda message: self.faults.append(message.text))
        self.tab.on("request", lambda request: request.is_navigation_request() or self.faults.append(request.url))

    def open(self, page):
        self.tab.goto("about:blank")
        self.tab.goto(page.as_uri())
        self.wait()

    def wait(self):
        self.tab.wait_for_selector("#text .chosen", state="attached")

    def reload(self):
        self.tab.reload()
        self.wait()

    def show(self, batch, name="page.html", title="a", **columns):
        rows = table_of(batch)
        columns = {"source": [title] * len(rows), "passage": range(len(rows)), "page": [title] * len(rows)} | columns
        rows = pa.table({name: rows[name] for name in rows.column_names} | columns)
        Sheet(title, Galley(rows)).write(self.folder / name)
        self.open(self.folder / name)

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)

    def click_after(self, character):
        span = self.tab.locator("#text span", has_text=character).first
        box = span.bounding_box()
        span.click(position={"x": box["width"] * 0.8, "y": box["height"] * 0.8})

    def download(self, button="#export"):
        with self.tab.expect_download() as download:
            self.tab.click(button)
        download.value.save_as(self.folder / "download")
        return self.folder / "download"

    def edits(self, button="#export"):
        return [(edit["offset"], edit["marks"]) for edit in json.loads(self.download(button).read_bytes())["edits"]]

    @property
    def text(self):
        return "\n".join(self.tab.locator("#text p").all_text_contents())

    @property
    def place(self):
        """The character before the chosen gap."""
        return self.tab.evaluate("document.querySelector('#text .chosen').previousSibling?.textContent")


@pytest.fixture
def editor(browser, tmp_path):
    with browser.new_context() as context:
        editor = Editor(context, tmp_path)
        yield editor
        assert not editor.faults


def analects(confidence=0.7):
    return reduce(["子曰學而時習之不亦說乎"], reading("子曰：“學而時習之，不亦說乎？”", confidence))


def apply_to(job, export):
    with pytest.raises(typer.Exit) as exit:
        apply(str(export), str(job.output))
    assert exit.value.exit_code == 0


@pytest.mark.parametrize("existing", ["keep", "replace"])
def test_what_the_editor_sees_is_what_apply_writes(editor, tmp_path, existing):
    job = Job(tmp_path, {"a.txt": AWKWARD}, existing=existing)
    review(str(job.output), tmp_path / "page.html")
    editor.open(tmp_path / "page.html")
    assert editor.text == job.punctuated("a.txt")
    editor.press(*["ArrowLeft"] * 40)
    for key in np.random.default_rng(0).choice([*",.;[]{}<>=", "Delete", "Backspace", "Escape", "x"], 60):
        editor.press(key, "ArrowRight")
    seen = editor.text
    assert seen != job.punctuated("a.txt")
    assert editor.download("#save-text").read_text("utf-8") == f"{seen}\n"
    apply_to(job, editor.download())
    assert job.mirror("a.txt") == f"{seen}\n".replace("\n", "\r\n")

    review(str(job.output), tmp_path / "page.html")
    editor.open(tmp_path / "page.html")
    assert editor.text == seen and not editor.tab.locator("#alerts button").count()
    editor.click_after("𠮷")
    editor.press("Delete", "!")
    apply_to(job, editor.download())
    assert "𠮷！翰" in job.mirror("a.txt") and job.punctuated("a.txt") == editor.text


def test_a_single_file_has_a_way_back(editor, tmp_path, cli):
    assert cli("review", EXAMPLES / "kanripo.txt", "-o", tmp_path / "page.html", *ENCODER).returncode == 0
    editor.open(tmp_path / "page.html")
    editor.click_after("遠")
    editor.press("!")
    expected = cli("punctuate", EXAMPLES / "kanripo.txt", *ENCODER).stdout.replace("不遠", "不遠！")
    assert cli("apply", editor.download(), EXAMPLES / "kanripo.txt").stdout == expected


@pytest.mark.parametrize(("direction", "on", "back"), [("Horizontal", "Down", "Up"), ("Vertical", "Left", "Right")])
def test_stepping_through_the_doubtful_gaps(editor, direction, on, back):
    batch = reduce(["甲乙丙丁戊己"], reading("甲，乙，丙丁，戊己。"))
    batch.outcome.marks.confidence[:] = [0.7, 0.99, 0.5, 0.6]
    editor.show(batch)
    editor.tab.get_by_text(direction).click()
    assert editor.tab.locator("#text .gap:not(:empty)").evaluate_all("gaps => gaps.map(gap => gap.classList[1])") == [
        "doubtful",
        "sure",
        "guess",
        "doubtful",
    ]

    def visits(*keys):
        return "".join(editor.press(key) or editor.place for key in keys)

    assert editor.place == "甲"
    assert visits(f"Arrow{on}", f"Arrow{on}", f"Arrow{on}", f"Arrow{back}") == "丁己甲己"
    editor.tab.select_option("#order", "confidence")
    assert editor.place == "丁"
    assert visits("Enter", "Shift+Enter", "Space", "Space", "Space") == "己丁己甲己"
    assert editor.tab.text_content("#count") == "1 of 3 checked · 0 changed"
    editor.reload()
    assert editor.place == "己"
    mode = editor.tab.evaluate("getComputedStyle(document.getElementById('text')).writingMode")
    assert mode.startswith(direction.lower())
    editor.press("Enter", "Enter")
    assert "No doubtful gap is left" in editor.tab.text_content("#toast")


def test_stacked_marks_undo_and_redo(editor):
    editor.show(analects())
    editor.click_after("之")
    steps = {".": "。", "]": "。”", "[": "。”“", ">": "》。”“", "=": "》”。“", "!": "》”！“", "Backspace": "》”！"}
    for key, marks in steps.items():
        editor.press(key)
        assert f"之{marks}不" in editor.text
    editor.press(*["Control+z"] * 6, "Control+Shift+z")
    assert "之。”不" in editor.text
    editor.tab.click("#palette button[value='”']")
    editor.press(";")  # the keys still work after a click
    assert "之；不" in editor.text
    editor.press("Escape")
    assert "之，不" in editor.text


def test_an_input_method_types_marks_and_never_characters(editor):
    editor.show(analects())
    editor.click_after("學")
    keyboard = editor.tab.context.new_cdp_session(editor.tab)

    def compose(spelling, committed):
        keyboard.send("Input.imeSetComposition", {"text": spelling, "selectionStart": 0, "selectionEnd": 0})
        keyboard.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
        keyboard.send("Input.insertText", {"text": committed})

    before = editor.text
    compose("xi'an", "西安")
    editor.press("a", "1")
    assert (editor.text, editor.place) == (before, "學")
    compose("、", "、")
    editor.tab.keyboard.insert_text("“”")  # one key, both ends: a quote is open, so this closes it
    assert "學、”而" in editor.text


def test_quotes_follow_the_style_of_the_text(editor):
    editor.show(reduce(["帝曰「善」", "對曰諾"], reading("帝曰：善對曰：諾。", 0.7)))
    editor.click_after("對")
    editor.press('"')
    assert "對「曰" in editor.text


def test_edits_outlast_a_reload_and_stay_with_their_page(editor):
    editor.show(analects())
    editor.click_after("之")
    editor.press("!")
    editor.reload()
    assert "之！不" in editor.text
    editor.show(analects(0.6), "other.html")
    assert "之，不" in editor.text and not editor.tab.locator("#alerts button").count()
    editor.show(analects(0.6))  # written over the first page
    assert "之，不" in editor.text
    assert editor.edits("#alerts button") == [(7, "！")]


def test_two_tabs_lose_nothing_of_each_other(editor):
    editor.show(analects())
    other = Editor(editor.tab.context, editor.folder)
    other.open(editor.folder / "page.html")
    for tab, character in ((editor, "學"), (other, "之")):
        tab.click_after(character)
        tab.press("!")
    assert editor.edits() == [(3, "！"), (7, "！")]


def test_an_edit_that_is_withdrawn_after_its_export_is_overruled_by_the_next(editor):
    editor.show(analects())
    editor.click_after("學")
    editor.press("!", "Control+z")
    editor.click_after("之")
    editor.press("!")
    assert editor.edits() == [(7, "！")]
    editor.press("Control+z")
    assert editor.edits() == [(7, "，")]


def test_a_browser_that_stores_nothing_says_so_and_still_exports(editor):
    editor.tab.add_init_script("Object.defineProperty(window, 'indexedDB', { value: undefined })")
    editor.show(analects())
    assert "cannot keep your edits" in editor.tab.inner_text("#alerts")
    editor.press("Enter")
    assert editor.edits() == [(2, "：“")]


def test_readings_and_references_are_shown_and_all_text_stays_text(editor):
    markup = "</script><img src=x onerror=alert(1)><!--<script>$sheet&amp;"
    readings = ["民可使由之，不可使知之。", "民可，使由之；不可，使知之。", "民可使由之，不可使知之。"]
    batch = reduce(["民可使由之不可使知之"], *(reading(text, 0.9) for text in readings))
    span = batch.outcome.verdict.disputed()
    batch.references = Matches(labels=batch.text.labels, spans=span, books=[markup], texts=[markup + readings[0]])
    editor.show(batch, title=markup)
    editor.click_after("之")
    assert editor.tab.locator("#readings dt").all_text_contents() == ["plain", "reference", "weighted"]
    assert editor.tab.locator("#readings .gap").all_text_contents() == ["，", "；", "，"]
    assert editor.tab.locator("#references dl > *").all_text_contents() == [markup, markup + readings[0]]
    assert editor.tab.text_content("h1") == markup and markup in editor.tab.text_content("#place")

    editor.show(reduce([f"注意{markup}此本脫三字", "又"], at_random(0)), source=[markup, "b"])
    assert markup in editor.text and editor.tab.text_content("#text .source") == markup
    assert not editor.tab.locator("img").count() and editor.tab.locator("script").count() == 2


def test_the_policy_forbids_requests(editor):
    editor.show(analects())
    # A data: URL needs no network, so only the policy can make it fail.
    assert editor.tab.evaluate("fetch('data:,a').then(() => 'fetched', () => 'refused')") == "refused"
    assert any("Content Security Policy" in fault for fault in editor.faults)
    editor.faults.clear()


def test_a_book_in_one_passage_is_laid_out_a_leaf_at_a_time(editor):
    text = "天地玄黃𠮷宇宙洪荒也" * 50_000 + "焉哉乎"
    batch = reduce([text], at_random(0))
    editor.show(batch)
    leaves = []
    for _ in range(3):
        leaves.append(editor.text)
        editor.press("PageDown")
    assert table_of(batch)["punctuated"][0].as_py().startswith("".join(leaves))
    assert all(leaf.endswith("。") for leaf in leaves)
    editor.press("Control+f")
    editor.tab.keyboard.insert_text("哉乎")
    editor.press("Enter", "Escape", "Delete", "!")
    assert "焉！哉" in editor.text and editor.tab.locator("*").count() < 10_000
    assert editor.edits() == [(500_001, "！")]
