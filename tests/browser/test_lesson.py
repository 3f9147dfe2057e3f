import subprocess
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.harness import ROOT, serve
from components import lessons
from components.export.static_page import StaticPage
from components.lessons import Step
from components.state.settings import Settings
from components.views.blocks import Text, table
from tests.browser.app_driver import AppDriver, open_tab, parse_numbers
from tests.checkpoints import TINY, run_reference

MARKUP = "</script><img src=x onerror=alert(1)> *a*"
CUSTOM_STEPS = [
    Step(MARKUP, f"{MARKUP} {{head}}", "attention", {"model": TINY, "a": MARKUP}, question=f"Why {MARKUP}?"),
    Step("Two", "Text alone."),
    Step("Three", "Trained.", "train", {"model": TINY, "view": "classify"}),
]


def get_prose(driver):
    return " ".join(driver.page.locator(".st-key-page-body .prose").all_inner_texts())


def get_title(driver):
    return driver.page.locator(".st-key-lesson-text h3").inner_text()


def download_titles(driver):
    return [step.title for step in lessons.read_lesson(driver.download("Download"))]


def press_key(driver, key):
    driver.page.keyboard.press(key)
    driver.wait_until_idle()


def test_the_keyboard_steps_through_the_tour(open_app):
    """Each assertion retries: a busy server may not have started its rerun when the page appears idle."""
    driver = open_app("lesson", model=None, lang="zh")
    find, timeout = driver.page.locator, {"timeout": 60_000}
    for step in lessons.load_tour("zh"):
        expect(find(".st-key-lesson-text h3")).to_have_text(step.title, **timeout)
        driver.wait_until_idle()
        if step.question:
            expect(find("[data-drawn-tokens]")).to_have_count(0, **timeout)
            press_key(driver, "PageDown")
        expect(find(".st-key-page-body")).to_contain_text(step.text.partition("{")[0][:20], **timeout)
        driver.wait_for_jobs()
        if step.view:
            expect(
                find(".st-key-lesson-view :is(canvas, table, .token-selector, .pipeline)").first
            ).to_be_attached(**timeout)
        press_key(driver, "ArrowRight")


def test_a_steps_sentence_can_be_edited_and_its_link_keeps_the_edit(open_app):
    driver = open_app("lesson", model=None, v=2, step=3)
    driver.type_text("Sentence A", "one two three")
    assert "this input has 5 tokens." in get_prose(driver)
    driver.reload()
    assert "this input has 5 tokens." in get_prose(driver)
    driver.type_text("Sentence A", "one two")
    press_key(driver, "ArrowRight")
    press_key(driver, "ArrowLeft")
    assert (driver.query["step"], driver.query["a"]) == ("3", lessons.load_tour("en")[3].view["a"])


def test_uncommitted_text_does_not_carry_into_the_next_step(open_app):
    driver = open_app("lesson", model=None, v=2, step=3)
    driver.page.get_by_label("Sentence A").fill("half typed")
    press_key(driver, "PageDown")
    driver.page.wait_for_timeout(600)
    driver.wait_until_idle()
    assert driver.page.get_by_label("Sentence A").input_value() == driver.query["a"] == "my dog is cute"


def test_a_step_whose_precondition_fails_offers_to_restore_its_example(open_app):
    driver = open_app("lesson", model=None, v=2, step=12)
    driver.type_text("Sentence A", "dog bites man")
    assert get_prose(driver) == "" and "exactly twice" in driver.text
    driver.click("Restore this step's example")
    assert "start at 0.94" in get_prose(driver)


def test_a_lecturer_saves_a_view_and_opens_it_later(open_app):
    driver = open_app("attention", a="my own <b>words</b>", layer=1, head=1, ablate="0.1", hide_special=1)
    displayed = parse_numbers(driver.hover_cell("attention-view", 1, 2, (10, 10)))
    driver.click("Export")
    driver.click("Add to a lesson")
    driver.page.get_by_label("Notes").fill("Look at {head}, *not* {this}.")
    driver.click("Add this view")
    saved = driver.download("Download my lesson").read_bytes()
    assert b"Look at {head}" in saved

    later = open_app("lesson", model=None)
    later.upload("Open a lesson", "mine.toml", saved)
    assert get_prose(later) == "Look at L1 H1, *not* {this}."
    assert (
        later.query["model"] == TINY
        and parse_numbers(later.hover_cell("attention-view", 1, 2, (10, 10))) == displayed
    )


def test_a_lecturer_copies_the_tour_and_edits_it_without_enter(open_app):
    tour = [step.title for step in lessons.load_tour("en")]
    driver = open_app("lesson", model=None, v=2, step=1)
    driver.click("Copy it, to edit")
    driver.click("Insert text")
    driver.page.get_by_label("Step's title").fill("Mine")
    driver.page.get_by_label("Step's text").fill("Only *words*.")
    driver.click("Move earlier")
    assert get_prose(driver) == "Only *words*." and download_titles(driver) == [tour[0], "Mine", *tour[1:]]
    press_key(driver, "PageDown")
    driver.click("Remove this step")
    driver.reload()
    assert download_titles(driver) == [tour[0], "Mine", *tour[2:]]
    driver.click("Undo")
    assert get_title(driver) == tour[1] and download_titles(driver) == [tour[0], "Mine", *tour[1:]]

    other_user = open_app("lesson", **driver.query)
    assert "a lesson that is not here" in other_user.text and other_user.query["step"] == "0"


def test_a_lecturer_selects_chapters_and_steps_and_the_editors_buttons_stay_in_position(open_app):
    driver = open_app("lesson", model=None, v=2, step=24)
    steps = [
        Step("One", "Short.", chapter="First"),
        Step("Two", "Short.", chapter="First"),
        Step("Three", "A long text. " * 30, "attention", {"model": TINY, "a": "my dog"}, chapter="Second"),
        Step("Four", "Short.", chapter="Second"),
    ]
    driver.upload("Open a lesson", "mine.toml", lessons.to_toml(steps).encode())
    remove_button = driver.page.get_by_role("button", name="Remove this step")
    box = remove_button.bounding_box()
    driver.click("Select steps")
    for name in ("First", "4. Four"):
        driver.page.get_by_role("checkbox", name=name).uncheck()
    driver.click("Keep only these")
    expect(driver.page.get_by_text("Keep only these")).to_have_count(0)
    assert download_titles(driver) == ["Three"] and remove_button.bounding_box() == box
    driver.click("Undo")
    assert download_titles(driver) == ["One", "Two", "Three", "Four"]


def test_a_served_lesson_opens_for_every_user_and_can_be_exported(open_app, tmp_path):
    (tmp_path / "own.toml").write_text(lessons.to_toml(CUSTOM_STEPS), "utf-8")
    with serve("--lesson", str(tmp_path / "own.toml"), "--model", TINY) as server:
        driver = open_app("", server=server, model=None)
        assert get_title(driver) == MARKUP
        press_key(driver, "PageDown")
        press_key(driver, "PageDown")
        assert get_prose(open_app("lesson", server=server, **driver.query)) == "Text alone."
        driver.click("Export lesson as HTML")
        driver.run_job("Generate the file")
        assert "Recorded from a real run" in driver.download("Download lesson.html").read_text("utf-8")


def test_an_exported_lesson_needs_no_network_and_has_exact_values(browser, tmp_path):
    (tmp_path / "own.toml").write_text(lessons.to_toml(CUSTOM_STEPS), "utf-8")
    command = ["-m", "bertlab.cli", "export", tmp_path / "own.toml", "--output", tmp_path / "own.html"]
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True)
    with browser.new_context(offline=True, viewport={"width": 1100, "height": 900}) as context:
        page, errors = open_tab(context), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("requestfailed", errors.append)
        page.goto((tmp_path / "own.html").as_uri())
        answer = page.get_by_text(f"{MARKUP} L0 H0")
        assert page.get_by_text(f"Why {MARKUP}?").is_visible() and not answer.is_visible()
        page.get_by_text("Reveal").click()
        reader, weights = AppDriver(page, None), run_reference(TINY, MARKUP)[0]
        reader.get_widget = lambda _: page.locator("[data-widget=attention] .widget")
        reader.click_cell("", 1, 1, (2, 2), ".thumbnails")
        displayed = parse_numbers(reader.hover_cell("", 1, 2, weights.shape[2:]))
        assert displayed[0] == pytest.approx(weights[1, 1, 1, 2].item(), abs=1e-4) and answer.is_visible()
        assert "Recorded from a real run" in page.inner_text("#step-3")
        assert page.locator("#step-3 canvas").count() and page.locator("img").count() == 0
        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= 390")
        assert errors == []


@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_exported_page_on_a_phone_shows_whole_numbers_and_a_definition_on_tap(browser, language):
    settings, document = Settings(language=language), StaticPage()
    t = settings.t
    columns = ("method", "accuracy", "interval", "trained", "seconds")
    cells = [t("fine_tuning.all_weights"), "0.850", "0.800–0.900", 335_141_888, "1,234.5"]
    blocks = [
        Text("prose", ["WordPiece"]),
        table([t(f"fine_tuning.column_{name}") for name in columns], [("", cells)]),
    ]
    with browser.new_context(
        viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True
    ) as context:
        page = context.new_page()
        page.set_content(document.render_document("", language, document.render_blocks(blocks, settings)))
        assert page.locator(".table").evaluate("table => table.scrollWidth <= table.clientWidth")
        term = page.locator("dfn").first

        def get_tooltip_style(name):
            return term.evaluate("(term, name) => getComputedStyle(term, '::after')[name]", name)

        assert get_tooltip_style("content") == "none"
        term.tap()
        assert t("definition.wordpiece") in get_tooltip_style("content")
        page.emulate_media(media="print")
        assert get_tooltip_style("display") == "none"


def test_ime_keys_neither_change_the_step_nor_commit_the_text(open_app):
    driver = open_app("lesson", model=None, v=2, step=3, lang="zh")
    element, keyboard = driver.page.get_by_label("句子 A"), driver.page.context.new_cdp_session(driver.page)
    element.fill("")
    for pinyin, word in (("ni hao", "你好"), ("shi jie", "世界")):
        for end in range(1, len(pinyin) + 1):
            keyboard.send(
                "Input.imeSetComposition", {"text": pinyin[:end], "selectionStart": end, "selectionEnd": end}
            )
        for key in ("PageDown", "ArrowRight", "Enter"):  # an IME consumes these and sets key code 229
            keyboard.send(
                "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229}
            )
        keyboard.send("Input.insertText", {"text": word})
    driver.wait_until_idle()
    driver.wait_for_tokens(6)
    assert (driver.query["step"], driver.query["a"], element.input_value()) == ("3", "你好世界", "你好世界")


def test_two_tabs_edit_one_lesson_and_a_pause_or_a_click_saves_what_was_typed(open_app, server):
    one = open_app("lesson", model=None, v=2, step=24)
    one.click("Copy it, to edit")
    two = AppDriver(open_tab(one.page.context), server).open("lesson", one.query)
    one.page.get_by_label("Step's text").fill("Typed, and no more.")
    two.page.get_by_text("Typed, and no more.").first.wait_for()
    two.page.get_by_label("Step's title").fill("Last")
    saved = two.download("Download")
    assert [(step.title, step.text) for step in lessons.read_lesson(saved)][-1] == (
        "Last",
        "Typed, and no more.",
    )
    two.page.close()
    one.reload()
    assert (get_title(one), get_prose(one)) == ("Last", "Typed, and no more.")
    one.page.get_by_label("Step's title").fill("Very last")
    one.click("Attention")
    one.page.go_back()
    one.wait_until_idle()
    assert get_title(one) == "Very last"
    saved = one.download("Download").read_bytes()
    one.upload("Open a lesson", "mine.toml", saved)
    assert len(download_titles(one)) == len(lessons.load_tour("en"))
    first = get_title(one)
    one.type_text("Step's title", "Newer")
    one.upload("Open a lesson", "mine.toml", saved)
    assert (
        get_title(one) == first
        and download_titles(one)[-1].endswith("Newer")
        and "had 1 step that" in one.text
    )


def test_simultaneous_edits_in_two_tabs_are_both_kept_and_a_changed_sentence_is_saved(open_app, server):
    one = open_app("lesson", model=None)
    steps = [Step(name, "", "attention", {"model": TINY, "a": "my dog"}, id=name) for name in "abc"]
    one.upload("Open a lesson", "mine.toml", lessons.to_toml(steps).encode())
    two = AppDriver(open_tab(one.page.context), server).open(
        "lesson", {"v": 2, "own_lesson": 1, "which": "c"}
    )
    for driver, new_title in ((one, "First"), (two, "Third")):
        driver.page.get_by_label("Step's title").fill(new_title)
    for driver in (one, two):
        driver.page.keyboard.press("Enter")
    one.page.wait_for_function("/First.*Third/.test(localStorage['bertlab-writing'])")
    one.wait_until_idle()
    assert download_titles(one) == download_titles(two) == ["First", "b", "Third"]
    two.page.get_by_label("Sentence A").fill("the cat")
    one.click("Remove this step")
    two.page.wait_for_url("**step=1*")
    two.wait_until_idle()
    assert get_title(two) == "Third" and two.page.get_by_label("Sentence A").input_value() == "the cat"
    two.page.close()
    one.reload()
    assert [step.view["a"] for step in lessons.read_lesson(one.download("Download"))] == ["my dog", "the cat"]


@pytest.mark.parametrize("step", [0, 11])
def test_in_presenter_mode_a_steps_figure_fits_the_screen(open_app, step):
    element = (
        open_app("lesson", model=None, v=2, step=step, present=1).page.locator("canvas").first.bounding_box()
    )
    assert element["y"] + element["height"] <= 720
