"""Time every view from input to paint against its budget: 1.5× its baseline plus an empty Streamlit rerun."""

from collections import defaultdict
from math import isnan
from statistics import median
from urllib.parse import urlencode

from playwright.sync_api import Browser

from benchmarks import browser, report
from benchmarks.baselines import MODELS, ROUNDS, B, Baselines
from benchmarks.harness import EMPTY_APP, launch_chromium, serve

# Title -> (page, tab, baseline name). Single-layer views open at the first layer.
VIEWS = {
    "Overview": ("overview", "", "a pass and a word"),
    "Embeddings": ("embeddings", "", "embeddings"),
    "Attention": ("attention", "explorer", "a pass"),
    "Norm-weighted": ("attention", "norms", "a pass"),
    "Rollout": ("attention", "rollout", "a pass"),
    "BertViz: head": ("attention", "bertviz_head", "one layer"),
    "BertViz: model": ("attention", "bertviz_model", "one layer"),
    "Forward pass": ("inside", "walk", "one layer"),
    "Scaled dot-product attention": ("inside", "arithmetic", "one layer"),
    "Hidden states": ("inside", "drift", "a pass"),
    "Common implementation bugs": ("inside", "slips", "two passes and words"),
    "MLM": ("predict", "masked", "a pass for each word"),
    "Next sentence": ("predict", "next", "a pass for each word"),
    "Attention patterns": ("heads", "find", "a pass"),
    "Word-pair attention": ("heads", "link", "a pass"),
    "Head ablation": ("heads", "off", "a pass and a word"),
    "Compare": ("compare", "", "two passes and words"),
    "Lesson": ("lesson", "", "a pass and a word"),
}
FINE_TUNED = {"Tagger": "dslim/bert-base-NER"}
FINE_TUNED_VIEWS = {
    "Overview": ("overview", "", "a pass"),
    "Fine-tuned output": ("predict", "own", "a pass for each word"),
}
_WARM_UP_ROUNDS = 1


def _time_empty_rerun(chrome: Browser) -> float:
    with serve(script=EMPTY_APP) as server:
        page = browser.open_page(chrome, server.url)
        times = [browser.commit_text(page, str(index), 0, press_enter=True).page for index in range(15)]
        page.close()
    return median(times[_WARM_UP_ROUNDS:])


def main() -> None:
    cells: dict[str, dict[str, dict[str, str]]] = {part: defaultdict(dict) for part in browser.Timing._fields}
    passes = ["A stock pass, ms"]
    with launch_chromium() as chrome:
        empty = _time_empty_rerun(chrome)
        for title, name in (MODELS | FINE_TUNED).items():
            baselines = Baselines(name)
            baseline_seconds = {tokens: baselines.measure(tokens) for tokens in ROUNDS}
            passes += [f"{1000 * baseline['a pass']:,.0f}" for baseline in baseline_seconds.values()]
            with serve() as server:
                for view, (path, tab, baseline_name) in (
                    VIEWS if title in MODELS else FINE_TUNED_VIEWS
                ).items():
                    query = urlencode(
                        {
                            "model": name,
                            "a": baselines.sample_text(10),
                            "b": B,
                            "view": tab,
                            "step": 0,
                            "v": 2,
                        }
                    )
                    page = browser.open_page(chrome, f"{server.url}/{path}?{query}")
                    for _ in range(_WARM_UP_ROUNDS):
                        browser.commit_text(page, baselines.sample_text(10), 10)
                    for tokens, rounds in ROUNDS.items():
                        times = [
                            browser.commit_text(page, baselines.sample_text(tokens), tokens)
                            for _ in range(rounds)
                        ]
                        budget = 1.5 * baseline_seconds[tokens][baseline_name] + empty
                        for part, column in zip(cells, zip(*times, strict=True), strict=True):
                            if not isnan(elapsed := median(column)):
                                cells[part][view][f"{title} {tokens}"] = report.format_budget_use(
                                    elapsed, budget
                                )
                    page.context.close()
    print(f"\nAn empty rerun: {report.format_ms(empty)}")
    header = ["", *(f"{model} {tokens}" for model in MODELS | FINE_TUNED for tokens in ROUNDS)]
    for part, rows in cells.items():
        lines = [passes, *([view, *(row.get(name, "") for name in header[1:])] for view, row in rows.items())]
        report.print_table(f"From the text to the {part}: ms (share of the allowance)", header, lines)
