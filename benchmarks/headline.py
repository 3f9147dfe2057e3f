"""Latency from text input until the attention heads are painted, compared with Inspectus and BertViz."""

import tempfile
import threading
from functools import partial
from pathlib import Path
from statistics import median

import psutil

import bertlab
from benchmarks import browser, report
from benchmarks.harness import launch_chromium, measure_seconds, serve
from benchmarks.page_idle import wait_until_idle
from benchmarks.peers import PeerRunner
from benchmarks.texts import TextSampler
from components.catalog import BASE

ROUNDS = {11: 21, 32: 15, 128: 7, 512: 3}
WARM_UP_ROUNDS = {11: 20}  # discarded while both sides' code is JIT-compiled; 1 at other lengths
TARGETS: dict[str, dict[int, float]] = {
    "Inspectus": {11: 2.5, 32: 2.5, 128: 6, 512: 25},
    "BertViz": {11: 3, 32: 10, 128: 40},
}
SELECTED_HEAD_TARGETS = {11: 2.5, 32: 3, 128: 10, 512: 40}  # against Inspectus, for a head of L5
_ALLOWED_FACTOR, _ALLOWED_SECONDS = 1.15, 0.025  # for all heads, over a bare `model.run`
_SLOW_ROUNDS = 3  # for BertViz at 128 tokens


def main() -> None:
    runner = PeerRunner(BASE)
    texts = TextSampler(runner.tokenizer)
    model, rows, detail_rows = bertlab.load(BASE), [], []
    with serve() as server, launch_chromium() as chrome, tempfile.TemporaryDirectory() as directory:
        peak = _PeakMemory(server.pid)
        page = browser.open_page(chrome, f"{server.url}/attention?a=warm&layer=5&head=0")
        for tokens, rounds in ROUNDS.items():
            assert "layer=5" in page.url
            peers = {
                peer: chrome.new_page(viewport=page.viewport_size)
                for peer in TARGETS
                if tokens in TARGETS[peer]
            }
            times: dict[str, list[float]] = {name: [] for name in ("bertlab", "head", "first", "run", *peers)}
            warm_up_rounds = WARM_UP_ROUNDS.get(tokens, 1)
            for round_index in range(warm_up_rounds + rounds):
                text = texts.sample(tokens)
                timing = browser.commit_text(page, text, tokens)
                times["bertlab"].append(timing.figures)
                times["head"].append(timing.selected_head)
                times["first"].append(timing.first_frame)
                times["run"].append(measure_seconds(partial(model.run, text)))
                for peer, tab in peers.items():
                    if peer != "BertViz" or tokens < 128 or round_index <= _SLOW_ROUNDS:
                        times[peer].append(runner.time_peer(peer, text, tab, Path(directory, "peer.html")))
            for tab in peers.values():
                tab.close()
            medians = {name: median(values[warm_up_rounds:]) for name, values in times.items()}
            row = [str(tokens), report.format_ms(medians["bertlab"])]
            for peer, targets in TARGETS.items():
                if peer in peers:
                    ratio = medians[peer] / medians["bertlab"]
                    row += [report.format_ms(medians[peer]), report.format_speedup(ratio, targets[tokens])]
                else:
                    row += ["", ""]
            for action in (browser.time_hover, browser.time_head_change):
                row.append(
                    report.format_ms(median(action(page, n) for n in range(20))) if tokens <= 128 else ""
                )
            wait_until_idle(page)  # the 20 arrow keys have returned to the first head
            rows.append(row)
            detail_rows.append(_format_details(tokens, medians))
        header = ["Tokens", "bertlab", "Inspectus", "Ratio", "BertViz", "Ratio", "Hover", "Change of head"]
        report.print_table("From the text entering its box to all heads painted", header, rows)
        header = [
            "Tokens",
            "First frame",
            "A head of L5",
            "Against Inspectus",
            "`model.run`",
            "All heads over it",
        ]
        report.print_table("Before all heads", header, detail_rows)
        print(f"\nThe server's peak memory: {peak.stop() / 1e9:.2f} GB")


def _format_details(tokens: int, medians: dict[str, float]) -> list[str]:
    allowed_ratio = _ALLOWED_FACTOR + _ALLOWED_SECONDS / medians["run"]
    return [
        str(tokens),
        report.format_ms(medians["first"]),
        report.format_ms(medians["head"]),
        report.format_speedup(medians["Inspectus"] / medians["head"], SELECTED_HEAD_TARGETS[tokens]),
        report.format_ms(medians["run"]),
        report.format_slowdown(medians["bertlab"] / medians["run"], allowed_ratio),
    ]


class _PeakMemory:
    def __init__(self, pid: int) -> None:
        self.process, self.peak, self.done = psutil.Process(pid), 0, threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    def _poll(self) -> None:
        while not self.done.wait(0.05):
            self.peak = max(self.peak, self.process.memory_info().rss)

    def stop(self) -> int:
        self.done.set()
        return self.peak
