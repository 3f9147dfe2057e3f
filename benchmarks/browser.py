"""Time the app in the browser, with the page's `performance.now()` clock."""

import math
from typing import NamedTuple

from playwright.sync_api import Browser, Page

from benchmarks.page_idle import track_page, wait_until_idle

# Measures from the input event to the frame after the last figure first draws it, and to the rerun's end.
_TIMING_SCRIPT = """(tokens) => {
    window.timing = {};
    window.watching?.abort();
    const options = { capture: true, signal: (window.watching = new AbortController()).signal };
    const mark = (name, then, once) => requestAnimationFrame(() => setTimeout(() => {
        if (!once || !timing[name]) timing[name] = performance.now() - timing.start;
        then?.();
    }));
    addEventListener("input", (event) => { timing.start ??= event.timeStamp; }, options);
    const seen = new Set();
    addEventListener("bertlab-drawn", (event) => {
        const view = event.composedPath()[0];
        if (timing.start && !seen.size) mark("first", null, true);
        if (timing.start && view.dataset.drawnHeadTokens === String(tokens)) mark("head", null, true);
        if (!timing.start || view.dataset.drawnTokens !== String(tokens) || seen.has(view)) return;
        seen.add(view);
        mark("figures");
    }, options);
    // A very short rerun does not change the script state attribute, so the last message is timed too.
    window.observer?.disconnect();
    window.observer = new MutationObserver(() => mark("page"));
    const app = document.querySelector("[data-test-script-state]");
    observer.observe(app, { attributeFilter: ["data-test-script-state"] });
    timing.finished = new Promise((resolve, reject) => {
        addEventListener("streamlit-message", () => mark("page", resolve), options);
        setTimeout(reject, 60000, new Error("No rerun within 60 seconds"));
    });
}"""

_MESSAGE_EVENT_SCRIPT = """
window.WebSocket = class extends WebSocket {
    constructor(url, ...rest) {
        super(url, ...rest);
        const note = () => window.dispatchEvent(new Event("streamlit-message"));
        if (String(url).includes("_stcore")) this.addEventListener("message", note);
    }
};
"""

# Measures from an event to the frame after its handlers ran.
_LATENCY_SCRIPT = """(type) => {
    window.reaction = new Promise((resolve) => addEventListener(type, (event) => {
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - event.timeStamp)));
    }, { capture: true, once: true }));
}"""


class Timing(NamedTuple):
    """Seconds since the input event."""

    figures: float  # until all figures of the sentence are painted; NaN if the page has none
    page: float  # until the rest of the page is painted too, including the input's debounce delay
    selected_head: float = math.nan  # until the Attention page's selected head is painted
    first_frame: float = math.nan  # until any figure of the sentence is painted, even a partial one


def open_page(browser: Browser, url: str) -> Page:
    page = browser.new_context(viewport={"width": 1280, "height": 720}, locale="en-US").new_page()
    track_page(page)
    page.add_init_script(_MESSAGE_EVENT_SCRIPT)
    page.goto(url)
    wait_until_idle(page)
    return page


def commit_text(page: Page, text: str, token_count: int, press_enter: bool = False) -> Timing:
    page.evaluate(_TIMING_SCRIPT, token_count)
    page.get_by_label("Sentence A").fill(text)
    if press_enter:
        page.keyboard.press("Enter")
    page.evaluate("timing.finished")
    wait_until_idle(page)
    script = "['figures', 'page', 'head', 'first'].map((key) => timing[key] / 1000)"
    figures, rest, head, first = page.evaluate(script)
    return Timing(figures, max(rest, figures), head, first)


def time_hover(page: Page, step: int) -> float:
    box = page.locator(".heatmap canvas").bounding_box()
    assert box
    page.evaluate(_LATENCY_SCRIPT, "pointermove")
    page.mouse.move(box["x"] + 140 + 37 * (step % 7), box["y"] + 130 + 41 * (step % 6))
    return page.evaluate("reaction") / 1000


def time_head_change(page: Page, step: int) -> float:
    page.mouse.move(0, 0)
    page.locator(".thumbnails canvas").focus()
    wait_until_idle(page)
    page.evaluate(_LATENCY_SCRIPT, "keydown")
    page.keyboard.press(["ArrowRight", "ArrowDown", "ArrowLeft", "ArrowUp"][step // 5 % 4])
    return page.evaluate("reaction") / 1000
