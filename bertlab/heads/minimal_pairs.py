"""An ablation sweep averaged over minimal pairs: a good and a bad sentence that differ in one token."""

import random
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bertlab.analysis import target_metrics
from bertlab.analysis.confidence_intervals import compute_mean_margin
from bertlab.encoding import MAX_TOKENS
from bertlab.engine.batches import Progress, scale_progress
from bertlab.errors import InputError, check_count, check_items, check_type
from bertlab.heads.sweep import ablate_each_head
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.readers.pairs import Pair

_EXPECTED_TYPE = "pairs from bertlab.read_pairs"


@dataclass(frozen=True, eq=False)
class PairSweep:
    change: Tensor  # (layer, head): the mean change in log P(good token) − log P(bad token)
    margin: Tensor  # (layer, head): half the width of its 95% interval
    pair_count: int
    accuracy: float  # fraction of pairs in which the baseline prefers the good token
    skipped: dict[int, str]  # reason by line number; see `get_skip_reason`


def get_skip_reason(model: Model, pair: Pair) -> str | None:
    """Return "empty", "too_long", "lengths", "same", "several" or "unknown", or None if `pair` is usable."""
    try:
        good, bad = (
            model.encode(text, max_tokens=MAX_TOKENS, underscore_masks=False)
            for text in (pair.good, pair.bad)
        )
    except InputError as error:
        return "too_long" if error.key == "too_long" else "empty"
    if any(good.truncated_counts + bad.truncated_counts):
        return "too_long"
    if len(good.ids) != len(bad.ids):
        return "lengths"
    differing = [(x, y) for x, y in zip(good.token_infos, bad.token_infos, strict=True) if x.id != y.id]
    if len(differing) != 1:
        return "several" if differing else "same"
    return "unknown" if any(token.role for token in differing[0]) else None


def partition_pairs(
    model: Model, pairs: Collection[Pair], progress: Progress | None = None
) -> tuple[list[Pair], dict[int, str]]:
    """Return the usable pairs, and the skip reason of each other pair by line number."""
    model.get_output_head("masked_word")
    usable, skipped = [], {}
    for index, pair in enumerate(pairs):
        if reason := get_skip_reason(model, pair):
            skipped[pair.line] = reason
        else:
            usable.append(pair)
        if progress and index % 100 == 0:
            progress(index / len(pairs), None)
    return usable, skipped


def sweep_pairs(
    model: Model,
    pairs: Iterable[Pair],
    *,
    limit: int | None = None,
    seed: int = 0,
    ablation: str = "zero",
    progress: Progress | None = None,
    **interventions: Any,
) -> PairSweep:
    """Mask the differing token of each pair and ablate each head. Sample at most `limit` usable pairs."""
    check_type(pairs, Iterable, _EXPECTED_TYPE)
    pairs = list(pairs)
    check_items(pairs, Pair, _EXPECTED_TYPE)
    model.warn_if_out_of_vocabulary([pair.good for pair in pairs])
    usable, skipped = partition_pairs(model, pairs, scale_progress(progress, 0, 0))
    if not usable:
        raise InputError("no_usable_pairs", count=len(skipped))
    if limit is not None:
        check_count("limit", limit)
    usable = random.Random(int(seed)).sample(usable, min(limit or len(usable), len(usable)))
    sums, correct_count = torch.zeros(2, model.layer_count, model.head_count, dtype=torch.float64), 0
    result = None
    for pair_count, pair in enumerate(usable, 1):
        good, bad = (model.encode(text, underscore_masks=False) for text in (pair.good, pair.bad))
        position = next(index for index, id in enumerate(good.ids) if id != bad.ids[index])
        trace = model.compute_trace(
            model.mask_tokens(good, [position]),
            Interventions.from_keywords(ablation=ablation, **interventions),
        )

        def report_progress(
            fraction: float,
            _: Any,
            completed_count: int = pair_count - 1,
            partial_result: PairSweep | None = result,
        ) -> None:
            if progress:
                progress((completed_count + fraction) / len(usable), partial_result)

        sweep = ablate_each_head(
            model,
            trace,
            target_metrics.build_token_metric(model, position, good.ids[position], bad.ids[position]),
            ablation,
            report_progress,
        )
        sums += torch.stack([sweep.change, sweep.change**2])
        correct_count += sweep.baseline > 0
        margin = compute_mean_margin(sums[0], sums[1], pair_count)
        result = PairSweep(
            (sums[0] / pair_count).float(), margin.float(), pair_count, correct_count / pair_count, skipped
        )
    assert result is not None
    return result
