"""Browser clients that run the most expensive permitted actions during the load test."""

import random
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlencode

from playwright.sync_api import Error, Page

from benchmarks import browser
from benchmarks.harness import Server, launch_chromium
from benchmarks.page_idle import wait_until_idle

CLIENT_COUNT = 5
_ROW_COUNT = 99_000
_WORDS = "the a dog cat sees likes near old red quickly house river under and".split()


def _generate_sentences(seed: int, word_count: int) -> Iterator[str]:
    generator = random.Random(seed)
    for _ in range(_ROW_COUNT):
        yield " ".join(generator.choices(_WORDS, k=word_count))


def _upload(page: Page, button: str, name: str, text: str) -> None:
    page.get_by_text(button, exact=True).click()
    page.locator("input[type=file]").last.set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )
    page.locator("[data-testid=stPopoverBody]").wait_for(state="detached", timeout=120_000)
    wait_until_idle(page)


def _navigate(page: Page, server: Server, path: str, **query: str) -> None:
    page.goto(f"{server.url}/{path}?{urlencode(query)}")
    wait_until_idle(page)


def _run_client(page: Page, server: Server, seed: int) -> None:
    """Upload a table of nearly 25 MB, train, upload 99,000 minimal pairs, and start six trace downloads."""
    table = "".join(f"{text}\t{index % 2}\n" for index, text in enumerate(_generate_sentences(seed, 50)))
    _upload(page, "Upload data", "large.tsv", table)
    page.get_by_role("button", name="Train the probe").click()
    wait_until_idle(page)
    _navigate(page, server, "heads", view="pairs")
    _upload(
        page,
        "Upload pairs",
        "pairs.tsv",
        "".join(f"{text} is\t{text} are\n" for text in _generate_sentences(seed, 8)),
    )
    _navigate(page, server, "attention", a=" ".join(random.Random(seed).choices(_WORDS, k=510)))
    page.get_by_text("Export", exact=True).click()
    for _ in range(6):
        with page.expect_download(timeout=120_000) as download:
            page.get_by_role("button", name="The whole trace").click()
        with suppress(Error):
            download.value.cancel()


def run_clients(server: Server) -> None:
    """Run the clients sequentially. Every second one closes its tab; the rest stay open until the end."""
    with launch_chromium() as chrome:
        for seed in range(CLIENT_COUNT):
            page = browser.open_page(chrome, f"{server.url}/train?view=classify")
            page.on("dialog", lambda dialog: dialog.accept())
            _run_client(page, server, seed)
            if seed % 2:
                page.context.close()
