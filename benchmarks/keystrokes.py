"""Latency from each keystroke to the Attention page's figure, at eight characters per second."""

from statistics import median, quantiles

import transformers
from playwright.sync_api import Page

from benchmarks import browser, report
from benchmarks.harness import launch_chromium, serve
from benchmarks.page_idle import wait_until_idle
from benchmarks.texts import TextSampler
from components.catalog import BASE

SENTENCE_COUNT, TOKEN_COUNT, KEY_INTERVAL_MS = 4, 32, 125
LONG_TOKEN_COUNTS, SUFFIX_TOKEN_COUNT = (128, 490), 16  # a suffix is typed after each long input

# A keystroke counts as shown once a figure of that text, or of a later text, has been painted. On a long
# input that may be a partial figure.
_TIMING_SCRIPT = """() => {
    Object.assign(window, { pendingKeys: [], figureLatencies: [], inputLatencies: [] });
    const afterPaint = (callback) =>
        requestAnimationFrame(() => setTimeout(() => callback(performance.now())));
    addEventListener("keydown", (key) => key.isTrusted && (window.pressed = key.timeStamp), true);
    addEventListener("input", ({ target }) => {
        const time = window.pressed;
        if (!target.value.trim()) return;
        pendingKeys.push({ time, length: target.value.length });
        afterPaint((now) => inputLatencies.push(now - time));
    }, true);
    previewSocket.addEventListener("message", ({ data }) => { // after the app's own handler has drawn it
        const header = new Uint8Array(data, 4, new DataView(data).getUint32(0, true));
        const [text] = JSON.parse(new TextDecoder().decode(header)).texts;
        const shown = pendingKeys.filter(({ length }) => length <= text.length);
        window.pendingKeys = pendingKeys.filter((key) => !shown.includes(key));
        afterPaint((now) => figureLatencies.push(...shown.map(({ time }) => now - time)));
    });
}"""


def _type_text(page: Page, text: str) -> None:
    page.keyboard.type(text.encode("ascii", "ignore").decode()[:200], delay=KEY_INTERVAL_MS)
    page.wait_for_timeout(600)
    wait_until_idle(page)


def _format_row(name: str, times: list[float]) -> list[object]:
    values = median(times), quantiles(times, n=20, method="inclusive")[-1], max(times)
    return [name, len(times), *(f"{value:.0f} ms" for value in values)]


def main() -> None:
    texts = TextSampler(transformers.AutoTokenizer.from_pretrained(BASE))
    with serve() as server, launch_chromium() as chrome:
        page = browser.open_page(chrome, f"{server.url}/attention?a=warm&layer=5")
        page.evaluate(_TIMING_SCRIPT)
        for _ in range(SENTENCE_COUNT):
            page.get_by_label("Sentence A").fill("")
            _type_text(page, texts.sample(TOKEN_COUNT))
        rows = [
            _format_row("Until the character", page.evaluate("inputLatencies")),
            _format_row("Until the figure (target 150 ms)", page.evaluate("figureLatencies")),
        ]
        for token_count in LONG_TOKEN_COUNTS:
            browser.commit_text(page, texts.sample(token_count), token_count)
            page.evaluate("pendingKeys = []; figureLatencies = []")
            _type_text(page, " " + texts.sample(SUFFIX_TOKEN_COUNT))
            rows.append(
                _format_row(f"The same, after {token_count} tokens", page.evaluate("figureLatencies"))
            )
    report.print_table("From a keystroke", ["", "Keystrokes", "Median", "95th percentile", "Longest"], rows)
