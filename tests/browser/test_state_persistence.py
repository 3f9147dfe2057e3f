"""A user's text, uploads and results persist from one action to the next."""

import json
import os
from urllib.parse import parse_qsl, urlsplit

from benchmarks.harness import ROOT, serve
from components import lessons
from tests.browser.app_driver import AppDriver, open_tab
from tests.browser.test_interruptions import TABLE
from tests.checkpoints import BASE, PAIR, TINY

STORED_DIRECTORY = ROOT / "tests" / "stored"
# Each with what version 1 showed for it
RELEASED_LINKS = json.loads((STORED_DIRECTORY / "links-1.json").read_text("utf-8"))
VISIBLE_TEXT_SCRIPT = """() => {
    const nodes = [...document.querySelectorAll('.st-key-page-body *:not(.st-key-words *)')];
    const widgets = nodes.flatMap((node) => node.shadowRoot ?? []);
    const inside = (selector) => widgets.flatMap((root) => [...root.querySelectorAll(selector)]);
    const painted = inside('canvas').flatMap((canvas) => (canvas.texts ?? []).map((entry) => entry.text));
    const written = [...document.querySelectorAll('td'), ...inside('.name, [aria-pressed=true]')];
    return [...painted, ...written.map((node) => node.textContent)].join('|');
}"""
# Simulates a full disk while the file "full" exists.
FULL_DISK_SCRIPT = """
import errno, pathlib, tempfile
full, real = pathlib.Path(__file__).with_name("full"), tempfile.TemporaryFile
def temporary_file(*args, **kwargs):
    if full.exists():
        raise OSError(errno.ENOSPC, "No space left on device")
    return real(*args, **kwargs)
tempfile.TemporaryFile = temporary_file
"""


def test_a_version_1_link_to_the_root_opens_the_embeddings(open_app):
    query = dict(parse_qsl(urlsplit(RELEASED_LINKS[0]["link"]).query))
    driver = open_app("", **query)
    assert urlsplit(driver.page.url).path == "/embeddings" and driver.query == query | {"v": "2"}


def test_a_version_1_link_to_the_tour_opens_its_step_with_its_sentence(open_app):
    driver = open_app("lesson", **dict(parse_qsl(urlsplit(RELEASED_LINKS[-1]["link"]).query)))
    assert driver.get_labels("attention-view", ".heatmap")[2:7] == ["[CLS]", "my", "own", "words", "[SEP]"]
    assert (driver.query["step"], driver.query["layer"], driver.query["head"]) == ("9", "1", "1")


def test_a_released_lesson_loads_completely(open_app):
    driver = open_app("lesson")
    driver.upload("Open a lesson", "lesson.toml", (STORED_DIRECTORY / "lesson-1.toml").read_bytes())
    assert driver.page.evaluate(VISIBLE_TEXT_SCRIPT) == RELEASED_LINKS[1]["shown"]
    assert lessons.read_lesson(driver.download("Download")) == lessons.read_lesson(
        STORED_DIRECTORY / "lesson-1.toml"
    )


def test_a_released_browsers_storage_opens_with_its_view_lesson_and_draft(open_app):
    stored, driver = (
        json.loads((STORED_DIRECTORY / "browser-2.json").read_text("utf-8")),
        open_app("parameters"),
    )
    driver.page.goto(f"{driver.server.url}/_stcore/health")
    for name in ("localStorage", "sessionStorage"):
        driver.page.evaluate(f"items => Object.assign({name}, items) && null", stored[name])
    driver.page.goto(driver.server.url + stored["url"])
    driver.wait_until_idle()
    driver.click("Export")
    assert driver.page.get_by_label("Title").input_value() == "A draft"
    (step,) = lessons.read_lesson(driver.download("Download my lesson"))
    expected = json.loads(stored["localStorage"]["bertlab-writing"])["step"]
    assert json.loads(json.dumps(lessons.to_tables([step]))) == expected
    assert driver.query == dict(parse_qsl(urlsplit(stored["url"]).query))


def test_browser_back_from_the_lesson_restores_the_view(open_app):
    driver = open_app("attention", ablate="0.1")
    driver.type_text("Sentence A", "my own words")
    driver.toggle_options("Omit special tokens")
    before = driver.query, driver.text
    driver.click("Lesson")
    driver.page.keyboard.press("PageDown")
    driver.wait_until_idle()
    driver.page.go_back()
    driver.wait_until_idle()
    assert (driver.query, driver.text) == before
    driver.page.go_forward()
    driver.wait_until_idle()
    assert driver.query["step"] == "1"


def test_a_click_through_to_another_page_adds_one_history_entry(open_app):
    driver = open_app("heads", behaviour="next")
    before = driver.query
    driver.click_cell("scores", 1, 1, (2, 2))
    driver.wait_until_idle()
    driver.page.go_back()
    driver.wait_until_idle()
    assert "/heads" in driver.page.url and driver.query == before


def test_uncommitted_text_is_used_by_the_next_click(open_app):
    driver = open_app("predict", view="next")
    for text in ("just typed", "and again", "once more"):
        a = driver.query["a"]
        driver.page.get_by_label("Sentence B").fill(text)
        driver.click("Swap A and B")
        assert (driver.query["a"], driver.query["b"]) == (text, a)

    driver = open_app("heads", view="sweep", a="Dogs [MASK] here.")
    driver.page.get_by_label("Word to score").fill("live")
    driver.run_job("Sweep all 4 heads")
    assert "log P(live)" in driver.get_readout("sweep")


def test_an_upload_error_is_visible_and_a_previous_file_restores_its_result(open_app):
    driver = open_app("train")
    driver.upload("Upload data", "mine.csv", TABLE)
    driver.run_job("Train the probe")
    accuracy = driver.get_labels("accuracy")
    driver.upload("Upload data", "one.csv", b"first text,a\nsecond text,a")
    assert driver.page.get_by_text("Every row has the same label").is_visible()
    assert (
        driver.page.locator("[data-testid=stPopoverBody]").count() == 0
        and "Trained on mine.csv" in driver.text
    )
    driver.upload("Upload data", "other.csv", TABLE.replace(b"day", b"night"))
    assert "An earlier result" in driver.text and "other.csv: 20 inputs" in driver.text
    for restore_file in (
        lambda: driver.upload("Upload data", "copy.csv", TABLE),
        lambda: driver.select_option("File:", "File: copy.csv"),
    ):
        restore_file()
        assert "An earlier result" not in driver.text and driver.get_labels("accuracy") == accuracy
        driver.select_option("File:", "File: other.csv")


def test_a_rejected_table_can_be_given_other_columns(open_app):
    driver = open_app("train")
    rows = "".join(f"some text {n},same,{n % 2}\n" for n in range(10))
    driver.upload("Upload data", "mine.csv", f"text,label,verdict\n{rows}".encode())
    assert "Every row has the same label" in driver.text
    driver.select_option("Label:", "Label: column 3 (verdict)")
    assert "mine.csv: 10 inputs and 2 labels" in driver.text and "same label" not in driver.text


def test_a_sweep_for_an_earlier_sentence_is_running_only_until_it_ends(open_app):
    text = "word " * 30 + "[MASK]"
    driver = open_app("heads", view="sweep", model=BASE, a=text)
    driver.page.get_by_text("Sweep all 144 heads").click()
    driver.page.get_by_role("button", name="Cancel").wait_for()
    driver.submit_text("Sentence A", "another [MASK]")
    driver.page.get_by_text("still running").wait_for()
    driver.page.get_by_text("Earlier results are kept").wait_for(timeout=60_000)
    assert "still running" not in driver.text
    driver.type_text("Sentence A", text)
    assert driver.get_widget("sweep").is_visible()


def test_a_failed_job_shows_its_error_and_can_be_retried(open_app, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FULL_DISK_SCRIPT)
    with serve(env=os.environ | {"PYTHONPATH": str(tmp_path)}) as server:
        driver = open_app("train", server=server, ablate="0.1")
        (tmp_path / "full").touch()
        driver.run_job("Train the probe")
        driver.reload()
        assert "No space left on device" in driver.text
        (tmp_path / "full").unlink()
        driver.run_job("Try again")
        layer = driver.download("Download the probe").read_bytes()
        driver.click("Reset")
        driver.upload("Open a saved probe", "layer.safetensors", layer)
        assert driver.text.count("L0 H1 ablated to zero") == 2 and "An earlier result" in driver.text


def test_a_view_added_after_the_tour_reopens_as_it_was_even_in_a_new_tab(open_app, server):
    def summarize_view(driver):
        """A narrower figure has fewer columns, so only one token's vectors are compared."""
        keys = driver.page.locator("[data-drawn-tokens]").evaluate_all(
            "all => all.map((one) => one.dataset.key)"
        )
        return keys, driver.get_labels("token-vectors"), driver.get_table_rows()

    driver = open_app("")
    before = summarize_view(driver)
    for label in ("Lesson", "Tokens and embeddings", "Export", "Add to a lesson", "Add this view"):
        driver.click(label)
    later = AppDriver(open_tab(driver.page.context), server).open("lesson", {"own_lesson": 1})
    assert summarize_view(later) == before and (later.query["model"], later.query["a"]) == (TINY, PAIR[0])
    later.page.close()


def test_the_browser_confirms_a_reload_only_while_edits_are_unsaved(open_app):
    driver, dialog_types = open_app("embeddings"), []

    def dismiss_dialog(dialog):
        dialog_types.append(dialog.type)
        dialog.dismiss()

    for label in ("Export", "Add to a lesson"):
        driver.click(label)
    driver.page.on("dialog", dismiss_dialog)
    driver.page.get_by_label("Title").focus()
    driver.page.evaluate("document.execCommand('insertText', false, 'Three vectors'); location.reload()")
    driver.page.wait_for_function("localStorage['bertlab-writing']?.includes('Three vectors')")
    driver.page.reload()
    driver.page.remove_listener("dialog", dismiss_dialog)
    driver.wait_until_idle()
    for label in ("Export", "Add to a lesson"):
        driver.click(label)
    assert (
        dialog_types == ["beforeunload"]
        and driver.page.get_by_label("Title").input_value() == "Three vectors"
    )
