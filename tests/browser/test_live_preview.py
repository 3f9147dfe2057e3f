"""The live preview, which updates figures during typing, before Streamlit's rerun."""

from functools import partial

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from components.views.blocks import Headline
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import BASE, TINY, run_reference
from tests.components.view_harness import ViewHarness

VIEW = "attention-view"
# Blocks the rerun but not the preview, whose listener is on the window and therefore fires first.
NO_RERUN_SCRIPT = "document.addEventListener('keydown', (event) => event.stopImmediatePropagation(), true)"


def approx_reference(text, model=TINY):
    return pytest.approx([run_reference(model, text)[0][0, 0, 1, 2].item()], abs=1e-4)


def is_stale(driver, key=VIEW):
    return "stale" in driver.get_widget(key).get_attribute("class")


def get_drawn_token_count(driver):
    return int(driver.get_widget(VIEW).get_attribute("data-drawn-tokens"))


def test_a_new_page_is_not_stale_however_late_its_inputs_are_filled(open_app):
    driver = open_app("attention", a="今天天气很好", b="他喜欢小狗")
    assert not is_stale(driver)
    driver.page.evaluate("""() => {
        document.querySelector(".st-key-bar [data-testid=stTextInput] input").value = "";
        dispatchEvent(new CustomEvent("bertlab-input"));
    }""")
    assert not is_stale(driver) and not driver.page.locator("body.uncommitted").count()


def get_headline(text):
    return ViewHarness(TINY, "attention", a=text, b="").find_blocks(Headline)[0].text


def test_a_preview_is_exact_and_brings_its_headline_until_the_edit_is_undone(open_app):
    driver = open_app("attention", a="one", options={"color_scheme": "no-preference"})  # a new tab
    driver.page.evaluate(NO_RERUN_SCRIPT)
    text_input, headline = driver.page.get_by_label("Sentence A"), driver.page.locator(".headline h2")
    text_input.fill("two more words")
    driver.wait_for_tokens(5)
    assert parse_numbers(driver.hover_cell(VIEW, 1, 2, (5, 5))) == approx_reference(
        "two more words"
    ) and not is_stale(driver)
    driver.page.locator("body.uncommitted").wait_for(state="attached")
    assert headline.inner_text() == get_headline("two more words") != get_headline("one")
    assert headline.evaluate("node => getComputedStyle(node.closest('.stHtml')).opacity") == "1"
    text_input.fill("one")
    assert (
        get_drawn_token_count(driver),
        is_stale(driver),
        driver.page.locator("body.uncommitted").count(),
    ) == (
        3,
        False,
        0,
    )
    assert headline.inner_text() == get_headline("one")
    assert driver.page.locator("[data-is-current]").count() == 0  # which would exempt it from fading later


def test_typing_needs_no_enter_and_keeps_the_caret_the_head_and_the_history(open_app):
    driver = open_app("attention", a="my cute", layer=1, head=1)
    text_input, history_length = (
        driver.page.get_by_label("Sentence A"),
        driver.page.evaluate("history.length"),
    )
    text_input.click()
    text_input.evaluate("input => input.setSelectionRange(3, 3)")
    for word in ("old ", "dog ", "is "):
        driver.page.keyboard.type(word, delay=40)
        driver.wait_until_idle()
    assert driver.query["a"] == text_input.input_value() == "my old dog is cute"
    assert get_drawn_token_count(driver) == 7
    assert text_input.evaluate("input => [input === document.activeElement, input.selectionStart]") == [
        True,
        14,
    ]
    assert driver.get_widget(VIEW).locator(".name").inner_text() == "L1 H1" and not is_stale(driver)
    assert driver.page.evaluate("history.length") == history_length


@pytest.mark.parametrize("partial_text", ["", "Dogs [MAS"])
def test_incomplete_text_only_marks_the_figure_as_stale(open_app, partial_text):
    driver = open_app("predict", a="Dogs [MASK]")
    driver.wait_for_jobs()
    before = driver.text
    driver.page.get_by_label("Sentence A").fill(partial_text)
    driver.page.wait_for_timeout(900)
    assert driver.text == before and is_stale(driver, "candidates")


def test_chinese_is_run_only_once_it_is_composed(open_app):
    driver = open_app("attention", a="one")
    driver.page.get_by_label("Sentence A").press("End")
    keyboard = driver.page.context.new_cdp_session(driver.page)
    keyboard.send("Input.imeSetComposition", {"text": " zhong wen", "selectionStart": 10, "selectionEnd": 10})
    driver.page.wait_for_timeout(900)
    assert (get_drawn_token_count(driver), driver.query["a"], is_stale(driver)) == (3, "one", True)
    keyboard.send("Input.insertText", {"text": "中文"})
    driver.wait_until_idle()
    assert (get_drawn_token_count(driver), driver.query["a"], is_stale(driver)) == (5, "one中文", False)


def test_safaris_enter_and_escape_for_an_input_method_neither_commit_nor_close(open_app):
    driver = open_app("attention", a="one")
    driver.click("Long text")
    driver.page.evaluate(
        "window.seen = []; document.addEventListener('keydown', ({ key }) => seen.push(key), true)"
    )
    driver.page.get_by_label("Text A").focus()
    keyboard = driver.page.context.new_cdp_session(driver.page)
    for key in ("Enter", "Escape"):  # Safari has ended the composition by then
        keyboard.send(
            "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229}
        )
    driver.wait_until_idle()
    assert driver.page.evaluate("seen") == [] and driver.page.get_by_label("Text A").is_visible()


RECORD_FRAMES_SCRIPT = """() => {
    window.paints = [];
    addEventListener("bertlab-drawn", (event) => {
        const view = event.composedPath()[0];
        const texts = [...view.querySelectorAll("canvas")].flatMap((canvas) => canvas.texts ?? []);
        const isPending = texts.some(({ text }) => text === "computing…");
        if (texts.length) paints.push([view.dataset.drawnTokens, view.dataset.drawnHeadTokens, isPending]);
    });
}"""


@pytest.mark.parametrize(
    ("page", "layer", "expected"),
    [
        ("attention", 0, [[None, "302", False], ["302", "302", False]]),
        ("attention", 1, [[None, "", True], ["302", "302", False]]),
        ("overview", 0, [[None, None, True], ["302", None, False]]),
    ],
)
def test_a_long_input_is_painted_before_its_pass_ends(open_app, instrumented_server, page, layer, expected):
    driver, text = open_app(page, server=instrumented_server, a="one", layer=layer), f"{page} {layer} " * 150
    driver.page.evaluate(RECORD_FRAMES_SCRIPT)
    driver.page.get_by_label("Sentence A").fill(text)
    driver.wait_until_idle()
    assert driver.page.evaluate("paints") == expected


def test_typing_starts_no_sweep_and_hides_the_outdated_one(open_app):
    driver = open_app("heads", view="sweep", a="Dogs [MASK] here")
    driver.run_job("Sweep all 4 heads")
    driver.page.get_by_label("Sentence A").fill("Cats [MASK] here")
    driver.wait_until_idle()
    assert driver.get_widget("sweep").count() == 0 and "Earlier results are kept" in driver.text


def test_a_multiline_text_can_be_viewed_and_edited(open_app):
    driver = open_app("attention", a="one")
    driver.click("Long text")
    assert driver.page.get_by_label("Text A").input_value() == "one"
    driver.page.get_by_label("Text A").fill("first line\nsecond line")
    driver.wait_for_tokens(6)
    driver.page.keyboard.press("Escape")
    driver.wait_until_idle()
    assert driver.page.get_by_label("Sentence A").input_value() == "first line⏎second line"
    assert driver.query["a"] == "first line\nsecond line"
    assert get_drawn_token_count(driver) == 6 and not is_stale(driver)


@pytest.mark.parametrize(
    ("page", "view"),
    [("embeddings", ""), ("inside", "walk"), ("overview", ""), ("heads", "off"), ("lesson", "")],
)
def test_preview_figures_match_the_rerun_and_each_is_rendered_once(open_app, page, view):
    driver = open_app(page, view=view, a="one [MASK]")
    driver.page.evaluate(
        """() => {
            Object.assign(window, { early: [], painted: [] });
            addEventListener("bertlab-preview", ({ detail }) => early.push(...Object.keys(detail)));
            const note = ({ dataset }) => dataset.drawnTokens && painted.push(dataset.key);
            addEventListener("bertlab-drawn", (event) => note(event.composedPath()[0]));
        }"""
    )
    driver.type_text("Sentence A", "two more [MASK]")
    keys = driver.page.locator("[data-drawn-tokens='5']").evaluate_all(
        "all => all.map((one) => one.dataset.key)"
    )
    assert (
        keys and [sorted(driver.page.evaluate(name)) for name in ("early", "painted")] == [sorted(keys)] * 2
    )


@pytest.mark.parametrize("fault", ["previewSocket.close()", "previewSocket.send = () => {}"])
def test_with_the_socket_closed_or_silent_a_sentence_still_arrives(open_app, fault):
    driver = open_app("attention", a="one")
    driver.page.evaluate(f"void ({fault})")
    driver.page.get_by_label("Sentence A").fill("two more words")
    driver.wait_until_idle()
    assert parse_numbers(driver.hover_cell(VIEW, 1, 2, (5, 5))) == approx_reference("two more words")


def test_the_socket_opens_only_for_a_known_session(open_app, server):
    open_socket = partial(connect, server.url.replace("http", "ws") + "/live-preview", proxy=None)
    for invalid_protocols in (None, ["0" * 32]):
        with pytest.raises(InvalidStatus):
            open_socket(subprotocols=invalid_protocols)
    valid_protocols = [open_app("attention").page.evaluate("previewSocket.protocol")]
    for message in ("[1]", "not JSON", b"bytes"):
        with open_socket(subprotocols=valid_protocols) as socket:
            socket.send(message)
            with pytest.raises(ConnectionClosed):
                socket.recv(timeout=10)


def test_sentences_in_quick_succession_end_on_the_last(open_app):
    driver = open_app("attention", model=BASE, a="one")
    for text in ("long " * 500, "short", "other " * 500, "the last one"):
        driver.submit_text("Sentence A", text)
    driver.wait_until_idle()
    assert parse_numbers(driver.hover_cell(VIEW, 1, 2, (5, 5))) == approx_reference("the last one", BASE)
    assert driver.query["a"] == "the last one" and driver.page.locator("body.rerunning").count() == 0


def test_a_long_wait_fades_the_page(open_app, instrumented_server):
    driver = open_app("inside", server=instrumented_server, a="one", view="slips")
    driver.submit_text("Sentence A", "long " * 500)
    driver.page.locator("body.rerunning").wait_for(state="attached")
    driver.wait_until_idle()
    assert driver.page.locator("body.rerunning").count() == 0


def test_an_input_that_was_typed_in_and_is_then_set_by_a_click_is_not_stale(open_app):
    driver = open_app("predict", view="next", a="one", b="two three")
    driver.page.get_by_label("Sentence A").press("End")
    driver.page.keyboard.type(" more more more", delay=20)
    driver.click("Swap A and B")  # before the debounce timer has committed the text
    assert (driver.query["a"], driver.query["b"]) == ("two three", "one more more more")
    assert not is_stale(driver, "next-sentence") and not driver.page.locator("body.uncommitted").count()
    driver.page.get_by_label("Sentence B").fill("x")
    driver.click("Examples")
    driver.click("The pair from the BERT paper")
    assert driver.page.get_by_label("Sentence B").input_value() == "he likes playing"
    assert driver.get_widget("next-sentence").get_attribute("data-drawn-tokens") == "10"
    assert not is_stale(driver, "next-sentence") and not driver.page.locator("body.uncommitted").count()


def test_a_head_selected_just_before_typing_survives_the_typing_and_a_reload(open_app):
    driver = open_app("attention", a="one", layer=0, head=0)
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.page.get_by_label("Sentence A").press("End")
    driver.page.keyboard.type(" two three", delay=60)
    driver.page.keyboard.press("Tab")
    driver.wait_until_idle()
    driver.reload()
    assert (driver.get_widget(VIEW).locator(".name").inner_text(), get_drawn_token_count(driver)) == (
        "L1 H1",
        5,
    )
