"""Latency from the input of a masked sentence until the Overview is painted, against the Attention page."""

from statistics import median

import transformers

from benchmarks import browser, report
from benchmarks.harness import launch_chromium, serve
from benchmarks.texts import TextSampler
from components.catalog import BASE

ROUNDS = {11: 21, 32: 15, 128: 7, 512: 3}
_WARM_UP_ROUNDS = 10  # at the shortest length


def main() -> None:
    texts, rows = TextSampler(transformers.AutoTokenizer.from_pretrained(BASE)), []
    with serve() as server, launch_chromium() as chrome:
        pages = [
            browser.open_page(chrome, f"{server.url}/{path}?a=warm") for path in ("overview", "attention")
        ]

        def run_round(tokens: int) -> list[float]:
            return [
                browser.commit_text(page, f"[MASK] {texts.sample(tokens - 1)}", tokens).figures
                for page in pages
            ]

        for _ in range(_WARM_UP_ROUNDS):
            run_round(min(ROUNDS))
        for tokens, rounds in ROUNDS.items():
            ours, attention = map(median, zip(*(run_round(tokens) for _ in range(rounds)), strict=True))
            rows.append(
                [
                    tokens,
                    *map(report.format_ms, (ours, attention)),
                    f"{ours / attention:.2f}× (target 1.3)",
                ]
            )
    report.print_table("From the text to the picture", ["Tokens", "Overview", "Attention", "Ratio"], rows)
