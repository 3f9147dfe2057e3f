"""Time every public call on a model against its baseline: the same computation in plain transformers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import torch

import bertlab
from benchmarks import report
from benchmarks.baselines import MODELS, ROUNDS, B, Baselines
from benchmarks.harness import measure_seconds

_MAX_BASELINE_SECONDS = 10  # a call with a longer baseline is skipped
_CORPUS_TOKENS = 1000  # spread over at least ten texts

Call = tuple[str, float, Callable[..., object], int]  # name, baseline seconds, function, text count


def _iter_calls(model: Any, scratch: Any, baselines: Baselines, token_count: int) -> Iterator[Call]:
    baseline_seconds, text_count = baselines.measure(token_count), max(10, _CORPUS_TOKENS // token_count)
    one_pass = baseline_seconds["a pass"]

    def with_trace(function: Callable[[Any], object]) -> Callable[[str], object]:
        return lambda a: function(model.run(a, B))

    def run_scratch(a: str) -> object:
        with torch.inference_mode():
            return scratch(torch.tensor([model.encode(a, B).ids]))

    def train(*texts: str) -> object:
        table = bertlab.Table(list(texts), ["even", "odd"] * (len(texts) // 2))
        return bertlab.train_classifier(model, table).test_accuracy

    yield "run", one_pass, with_trace(lambda trace: trace), 1
    yield "run, .attention", one_pass, with_trace(lambda trace: trace.attention), 1
    yield "run, .to_bytes", one_pass, with_trace(bertlab.Trace.to_bytes), 1
    yield "run, behaviours", one_pass, with_trace(bertlab.behaviours), 1
    yield "run, norm_weighted", one_pass, with_trace(partial(bertlab.norm_weighted, model, layer=0)), 1
    yield "run, rollout", one_pass, with_trace(bertlab.rollout), 1
    yield "run, flows", one_pass, with_trace(lambda trace: bertlab.flows(model, trace).shares()), 1
    yield "compare", 2 * one_pass, lambda a: bertlab.compare(model, model, a, B, ablate=[(0, 0)]).attention, 1
    yield "attribute", (token_count - 3) * one_pass, lambda a: bertlab.attribute(model, a, B, target="the"), 1
    yield "run, explorer", one_pass, with_trace(bertlab.explorer), 1
    yield "fill_mask", baseline_seconds["a pass and a word"], partial(model.fill_mask, b=B), 1
    yield "next_sentence", one_pass, partial(model.next_sentence, b=B), 1
    yield "scratch.Bert", one_pass, run_scratch, 1
    # Each ablation reruns only from its own layer on: half of the layers, on average.
    equivalent_passes = model.head_count * (model.layer_count - 1) / 2
    sweep = (
        equivalent_passes * one_pass
        if equivalent_passes * one_pass > 3 * _MAX_BASELINE_SECONDS
        else equivalent_passes / model.head_count * baselines.time_forward(token_count, model.head_count, 1)
    )
    sweep += model.layer_count * (baseline_seconds["a pass and a word"] - one_pass)
    yield "sweep_heads", one_pass + sweep, lambda a: bertlab.sweep_heads(model, a, B, target="the"), 1
    yield "patch_heads", 2 * one_pass + sweep, partial(_patch_heads, model), 1
    corpus = (
        text_count * one_pass
        if text_count * one_pass > _MAX_BASELINE_SECONDS
        else baselines.time_forward(token_count, text_count, 1)
    )
    yield "score_heads", corpus, lambda *texts: bertlab.score_heads(model, list(texts)), text_count
    yield "train_classifier", corpus, train, text_count


def _patch_heads(model: Any, a: str) -> object:
    """Patch from a source that differs in one word. Both inputs have the token count of the pair (a, B)."""
    return bertlab.patch_heads(model, f"{B} a {a}", f"{B} 1 {a}", target="the")


def main() -> None:
    rows = defaultdict(list)
    for name in MODELS.values():
        baselines, model = Baselines(name), bertlab.load(name)
        scratch = bertlab.scratch.Bert.from_pretrained(name)
        for token_count, rounds in ROUNDS.items():
            for call, baseline, function, text_count in _iter_calls(model, scratch, baselines, token_count):
                repeats = (
                    range(1 if baseline > 1 else max(3, rounds)) if baseline < _MAX_BASELINE_SECONDS else ()
                )
                times = [
                    measure_seconds(
                        partial(function, *(baselines.sample_text(token_count) for _ in range(text_count)))
                    )
                    for _ in repeats
                ]
                rows[call].append(report.format_budget_use(median(times), 1.5 * baseline) if times else "")
    header = ["", *(f"{model} {token_count}" for model in MODELS for token_count in ROUNDS)]
    report.print_table("ms (share of 1.5× the floor)", header, ([call, *row] for call, row in rows.items()))
