"""Time from launch to the app's layout and first figure, against a script that only runs the model."""

import subprocess
import sys
import time
from functools import partial
from statistics import median

from playwright.sync_api import Browser

from benchmarks import report
from benchmarks.harness import EMPTY_APP, launch_chromium, measure_seconds, serve
from components.catalog import BASE

ROUNDS = 5
_LAYOUT_CONDITION = "document.querySelector('[data-testid=stTextInput] input')"
_BASELINE_SCRIPT = f"""
import os, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{BASE}", local_files_only=True)
model = transformers.AutoModel.from_pretrained("{BASE}", local_files_only=True)
with torch.inference_mode():
    model(**tokenizer("my dog is cute", "he likes playing", return_tensors="pt"))
os._exit(0)  # exclude interpreter shutdown from the timing
"""
_FIGURE_LISTENER_SCRIPT = """addEventListener("bertlab-drawn", (event) => {
    window.figureDrawn ||= event.composedPath()[0].dataset.drawnTokens;
})"""


def _time_launch(chrome: Browser, script: str, *conditions: str) -> list[float]:
    """Return the seconds until each JavaScript condition holds, with an empty browser cache."""
    page, times = chrome.new_context(locale="en-US").new_page(), []
    page.add_init_script(_FIGURE_LISTENER_SCRIPT)
    start = time.perf_counter()
    with serve(script=script) as server:
        page.goto(server.url, wait_until="commit")
        for condition in conditions:
            page.wait_for_function(condition, polling=30)
            times.append(time.perf_counter() - start)
        page.context.close()
    return times


def main() -> None:
    run_baseline = partial(
        subprocess.run, [sys.executable, "-c", _BASELINE_SCRIPT], check=True, capture_output=True
    )
    times = []
    with launch_chromium() as chrome:
        for _ in range(ROUNDS):
            baseline, ours = (
                measure_seconds(run_baseline),
                _time_launch(chrome, "", _LAYOUT_CONDITION, "window.figureDrawn"),
            )
            times.append([baseline, *ours, *_time_launch(chrome, EMPTY_APP, _LAYOUT_CONDITION)])
    baseline, layout, figure, empty = map(median, zip(*times, strict=True))
    rows = [
        ["The bare script", f"{baseline:.1f} s", ""],
        [
            "The first picture",
            f"{figure:.1f} s",
            f"{report.format_slowdown(figure / baseline, 1.3)}, target 1.3",
        ],
        [
            "The page's frame",
            f"{layout:.1f} s",
            f"{report.format_slowdown(layout / baseline, 1.3 / 3)}, target 0.43",
        ],
        ["An empty Streamlit app's frame", f"{empty:.1f} s", f"{empty / baseline:.2f}×"],
    ]
    report.print_table("From launch", ["", "Time", "Over the bare script"], rows)
