"""Ablate or patch each head in turn, and measure the exact effect on a target metric.

An intervention does not affect earlier layers, so a layer's variants run as one batch from the trace's hidden
state. The last layer is completed only at the positions that the metric reads.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from bertlab.analysis import target_metrics
from bertlab.analysis.target_metrics import TargetMetric
from bertlab.encoding import Encoding
from bertlab.engine.batches import Progress
from bertlab.engine.devices import convert_out_of_memory
from bertlab.errors import InputError, check_choice
from bertlab.interventions import ABLATIONS, Interventions
from bertlab.model import Model
from bertlab.trace import Trace, compute_ablation_output

_MAX_BATCH_TOKENS = 1536  # variants × tokens


@dataclass(frozen=True, eq=False)
class Sweep:
    change: Tensor  # (layer, head): the metric after the intervention minus `baseline`; NaN if pending
    baseline: float
    source: float | None = None  # for patching: the metric on the source input

    def get_top_heads(self, count: int, is_positive: bool) -> list[tuple[int, int]]:
        """Return up to `count` heads whose ablation most lowers (`is_positive`) or raises the metric."""
        effect = (-self.change if is_positive else self.change).nan_to_num().flatten()
        best = effect.topk(min(count, int((effect > 0).sum()))).indices.tolist()
        return [divmod(index, self.change.shape[1]) for index in best]

    @property
    def share(self) -> Tensor:
        """For patching: each head's `change` as a fraction of `source` minus `baseline`."""
        return self.change / compute_metric_gap(self.baseline, self.source)


def compute_metric_gap(baseline: float, source: float | None) -> float:
    """Return `source` minus `baseline`. Raise `InputError` if `source` is None or within 1e-4 of it."""
    if source is None or abs(source - baseline) < 1e-4:
        raise InputError("no_difference")
    return source - baseline


def sweep_heads(
    model: Model,
    a: str | Encoding,
    b: str | None = None,
    *,
    target: str | None = None,
    versus: str | None = None,
    label: str | None = None,
    position: int | None = None,
    outcome: TargetMetric | None = None,
    ablation: str = "zero",
    progress: Progress | None = None,
    **interventions: Any,
) -> Sweep:
    """Ablate each head in turn.

    The metric is the log-probability of `target` at the mask, minus that of `versus` if given; or a
    classifier's log-probability of `label`; or, for a pair with neither, the log-odds that B follows A.
    `position` selects the mask. Pass any other metric, such as a label's log-odds, as `outcome`.
    """
    encoding = model.encode_and_warn(a, b)
    outcome = outcome or target_metrics.select_metric(model, encoding, target, versus, label, position)
    trace = model.compute_trace(encoding, Interventions.from_keywords(ablation=ablation, **interventions))
    return ablate_each_head(model, trace, outcome, ablation, progress)


def patch_heads(
    model: Model,
    a: str | Encoding,
    source: str | Encoding,
    b: str | None = None,
    *,
    target: str | None = None,
    versus: str | None = None,
    label: str | None = None,
    position: int | None = None,
    outcome: TargetMetric | None = None,
    progress: Progress | None = None,
    **interventions: Any,
) -> Sweep:
    """Run `a`, replacing each head's output in turn with its output on `source` (activation patching)."""
    encodings = model.encode_and_warn(a, b), model.encode_and_warn(source, b)
    check_aligned(*encodings)
    outcome = outcome or target_metrics.select_metric(model, encodings[0], target, versus, label, position)
    trace, source_trace = (
        model.compute_trace(encoding, Interventions.from_keywords(**interventions)) for encoding in encodings
    )
    return patch_each_head(model, trace, source_trace, outcome, progress)


def check_aligned(first: Encoding, second: Encoding) -> None:
    """Raise `InputError`, showing the mismatch, unless the inputs have equal lengths and mask positions."""
    if len(first.ids) != len(second.ids):
        pairs = enumerate(zip(first.ids, second.ids, strict=False))
        position = next(
            (index for index, (x, y) in pairs if x != y), min(len(first.ids), len(second.ids)) - 1
        )
        one, other = (" ".join(encoding.labels[position : position + 5]) for encoding in (first, second))
        raise InputError(
            "length_mismatch",
            first_length=len(first.ids),
            second_length=len(second.ids),
            position=position,
            first_token=one,
            second_token=other,
        )
    if first.find_positions("mask") != second.find_positions("mask"):
        raise InputError(
            "masks_differ",
            first_positions=first.find_positions("mask"),
            second_positions=second.find_positions("mask"),
        )


def ablate_each_head(
    model: Model,
    trace: Trace,
    metric: TargetMetric,
    ablation: str = "zero",
    progress: Progress | None = None,
) -> Sweep:
    check_choice(ablation, ABLATIONS)

    def get_replacement(layer: int, outputs: Tensor) -> Tensor:
        return compute_ablation_output(outputs, ablation, trace.interventions.left_to_right)

    return _run_sweep(model, trace, metric, get_replacement, None, progress)


def patch_each_head(
    model: Model, trace: Trace, source: Trace, metric: TargetMetric, progress: Progress | None = None
) -> Sweep:
    check_aligned(trace.encoding, source.encoding)
    return _run_sweep(
        model,
        trace,
        metric,
        lambda layer, _: source.compute_head_outputs(layer),
        metric.evaluate(source),
        progress,
    )


@convert_out_of_memory()
def _run_sweep(
    model: Model,
    trace: Trace,
    metric: TargetMetric,
    get_replacement: Callable[[int, Tensor], Tensor],
    source: float | None,
    progress: Progress | None,
) -> Sweep:
    baseline, change = metric.evaluate(trace), torch.full((model.layer_count, model.head_count), torch.nan)
    batches = torch.arange(model.head_count).split(max(1, _MAX_BATCH_TOKENS // len(trace.tokens)))
    completed_cost, total_cost = 0, model.head_count * model.layer_count * (model.layer_count + 1) / 2
    for layer in reversed(range(model.layer_count)):  # later layers are cheaper
        outputs = trace.compute_head_outputs(layer)
        replaced = get_replacement(layer, outputs)
        for heads in batches:
            variants = outputs.repeat(len(heads), 1, 1, 1)  # (variant, head, token, head_dim)
            variants[torch.arange(len(heads)), heads] = replaced[heads]
            hidden, variants = (
                trace.hidden[layer, None].to(model.encoder.device),
                variants.to(model.encoder.device),
            )
            last_hidden = model.encoder.compute_last_hidden(
                metric.positions, hidden, trace.interventions, layer, variants
            )
            # Report exactly 0 for an unchanged head output, regardless of rounding errors from batching.
            is_changed = (replaced[heads] != outputs[heads]).flatten(1).any(dim=1)
            change[layer, heads] = torch.where(is_changed, metric.compute(last_hidden).cpu() - baseline, 0)
            completed_cost += len(heads) * (model.layer_count - layer)
            if progress:
                progress(completed_cost / total_cost, Sweep(change.clone(), baseline, source))
    return Sweep(change, baseline, source)


def get_control_candidates(model: Model, interventions: Interventions) -> list[tuple[int, int]]:
    """Return the heads that are not ablated. Raise `InputError` if they are fewer than the ablated ones."""
    candidates = [
        head
        for head in product(range(model.layer_count), range(model.head_count))
        if head not in interventions.ablate
    ]
    if len(candidates) < len(interventions.ablate):
        raise InputError(
            "too_few_other_heads", ablated_count=len(interventions.ablate), active_count=len(candidates)
        )
    return candidates


def evaluate_random_controls(
    model: Model,
    encoding: Encoding,
    metric: TargetMetric,
    interventions: Interventions,
    count: int = 20,
    seed: int = 0,
    progress: Progress | None = None,
) -> Tensor:
    """Return the metric for `count` random control ablations: (count,).

    Each ablates as many heads as `interventions`, sampled from the heads that it does not ablate.
    """
    candidates, generator = get_control_candidates(model, interventions), random.Random(int(seed))
    values = []
    for completed_count in range(1, count + 1):
        control = replace(
            interventions, ablate=frozenset(generator.sample(candidates, len(interventions.ablate)))
        )
        values.append(metric.evaluate(model.compute_trace(encoding, control)))
        if progress:
            progress(completed_count / count, torch.tensor(values))
    return torch.tensor(values)
