"""Time each page's first and second visit after a start, from the click on its name until it is idle."""

import time
from statistics import median

from playwright.sync_api import Page

from benchmarks import browser, report
from benchmarks.harness import launch_chromium, serve
from benchmarks.page_idle import wait_until_idle
from components.catalog import PAGES
from components.locales import get_translator

ROUNDS = 3
_READING_SECONDS = 3  # on the Overview, before the first click
# Records the frame after the last figure or chart was drawn. Charts have no event, so poll for them.
_TIMING_SCRIPT = """() => {
    const mark = () => requestAnimationFrame(() => setTimeout(() => (window.lastPaint = performance.now())));
    addEventListener("click", (event) => { window.clickTime = event.timeStamp; }, true);
    addEventListener("bertlab-drawn", (event) => {
        const view = event.composedPath()[0];
        if (view.querySelector("canvas") && !(view.markedClick === clickTime)) mark();
        view.markedClick = window.clickTime;
    });
    const seen = new WeakSet();
    setInterval(() => document.querySelectorAll(".js-plotly-plot .main-svg").forEach((chart) => {
        if (!seen.has(chart)) mark(seen.add(chart));
    }), 10);
    window.clickTime = 0;
}"""


def _time_visit(page: Page, name: str) -> float:
    page.get_by_role("link", name=get_translator("en")(f"page.{name}"), exact=True).click()
    wait_until_idle(page)
    page.wait_for_function("window.lastPaint > clickTime")
    wait_until_idle(page)
    return page.evaluate("(lastPaint - clickTime) / 1000")


def main() -> None:
    names, times = [name for name in PAGES if name != "overview"], []
    with launch_chromium() as chrome:
        for _ in range(ROUNDS):
            with serve() as server:
                page = browser.open_page(chrome, f"{server.url}/overview")
                page.evaluate(_TIMING_SCRIPT)
                time.sleep(_READING_SECONDS)
                times.append([_time_visit(page, name) for name in names * 2])
                page.context.close()
    medians = [report.format_ms(median(column)) for column in zip(*times, strict=True)]
    rows = [[name, medians[index], medians[len(names) + index]] for index, name in enumerate(names)]
    report.print_table("From a click to the last figure", ["Page", "First visit", "Second visit"], rows)
