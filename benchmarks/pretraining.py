"""Run default pre-training on ten seeds and each architecture ablation on two, in two 1-core processes."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import bertlab
from benchmarks import report
from bertlab.training.pretraining import FAULTS

SEEDS = range(100, 110)  # the hyperparameters were tuned on seeds 0 to 2
FAULT_SEEDS = SEEDS[:2]


def _run_pretraining(language: str, fault: str, seed: int) -> tuple[float, float, float]:
    result = bertlab.pretrain(language, seed=seed, fault=fault)
    return result.agreement or 0, result.snapshots[-1].next_loss, result.seconds


def main() -> None:
    rows = []
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for fault in FAULTS:
            for language in ("en", "zh"):
                runs = [
                    pool.submit(_run_pretraining, language, fault, seed)
                    for seed in (SEEDS if fault == "none" else FAULT_SEEDS)
                ]
                agreement, next_loss, seconds = zip(*(run.result() for run in runs), strict=True)
                reached = f"{sum(values >= 0.95 for values in agreement)} of {len(runs)}"
                ranges = [f"{min(values):.2f}–{max(values):.2f}" for values in (agreement, next_loss)]
                rows.append([fault, language, reached, *ranges, f"{min(seconds):.0f}–{max(seconds):.0f} s"])
    report.print_table(
        "Pre-training", ["Fault", "Language", "Reach 0.95", "Agreement", "Next-sentence loss", "Time"], rows
    )
