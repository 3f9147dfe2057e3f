"""The headline of each view of the Heads page, computed from its scores."""

from collections.abc import Sequence

from torch import Tensor

from bertlab.heads.attention_patterns import FRACTION_PATTERNS
from bertlab.heads.minimal_pairs import PairSweep
from bertlab.heads.syntax import Relation
from components.locales import Translator, format_head
from components.views.blocks import Headline
from components.views.canvas_figures import format_number
from components.views.head_map import find_top_head
from components.views.scores import truncate_text

_MIN_EFFECT = 1e-4  # a smaller change in a metric is within rounding error
_MIN_SHARE = 0.01  # of the difference between two inputs
_MAX_NAMED_HEADS = 3
_MAX_METRIC_LENGTH = 40  # characters, so that the headline above the ablation grid stays on one line


def _get_direction(effect: float, min_effect: float) -> str:
    """Return "raises" or "lowers", or "unchanged" if `effect` is smaller than `min_effect`."""
    if effect and abs(effect) >= min_effect:
        return "raises" if effect > 0 else "lowers"
    return "unchanged"


def describe_pattern(t: Translator, pattern: str, values: Tensor, order: str) -> Headline:
    cell, value = find_top_head(values, order)
    head = format_head(*cell)
    if pattern not in FRACTION_PATTERNS:
        term = "entropy" if pattern == "entropy" else "attention_pattern"
        return Headline(t(f"heads_headline.{pattern}_{order}", head=head, value=abs(value)), term)
    if not values.any():
        finding = "absent"
    elif order == "lowest":
        finding = "lowest"
    else:
        finding = "main" if value > 0.5 else "weak"
    text = t(
        f"heads_headline.pattern_{finding}", head=head, value=value, target=t(f"pattern_target.{pattern}")
    )
    return Headline(text, "attention_pattern")


def describe_word_pair(t: Translator, source: str, target: str, weights: Tensor) -> Headline:
    cell, value = find_top_head(weights, "highest")
    key = "heads_headline.word_pair" if value else "heads_headline.word_pair_absent"
    text = t(key, source=source, target=target, head=format_head(*cell), value=value)
    return Headline(text, "word_pair_attention")


def describe_relation(t: Translator, name: str, relation: Relation) -> Headline:
    value = float(relation.accuracy[relation.best])
    text = t(
        "heads_headline.relation" if value else "heads_headline.relation_absent",
        head=format_head(*relation.best),
        value=value,
        relation=name,
        count=relation.count,
        baseline=relation.baseline,
    )
    return Headline(text, "syntactic_head")


def _format_heads(t: Translator, heads: Sequence[tuple[int, int]]) -> str:
    if len(heads) > _MAX_NAMED_HEADS:
        return t("heads_headline.head_count", count=len(heads))
    return t("notice.comma").join(format_head(*cell) for cell in heads)


def describe_unmeasured_ablation(t: Translator, heads: Sequence[tuple[int, int]]) -> Headline:
    key = "heads_headline.ablation_unmeasured" if heads else "heads_headline.ablation_question"
    return Headline(t(key, heads=_format_heads(t, heads)), "head_ablation")


def describe_ablation(
    t: Translator, heads: Sequence[tuple[int, int]], metric: str, before: float, after: float
) -> Headline:
    text = t(
        f"heads_headline.ablation_{_get_direction(after - before, _MIN_EFFECT)}",
        heads=_format_heads(t, heads),
        metric=truncate_text(metric, _MAX_METRIC_LENGTH),
        before=format_number(before),
        after=format_number(after),
    )
    return Headline(text, "head_ablation")


def describe_sweep(t: Translator, metric: str, change: Tensor | None) -> Headline:
    if change is None:
        return Headline(t("heads_headline.sweep_question", metric=metric), "ablation_sweep")
    cell, effect = find_top_head(change, "largest")
    key = f"heads_headline.sweep_{_get_direction(effect, _MIN_EFFECT)}"
    text = t(key, head=format_head(*cell), metric=metric, value=format_number(abs(effect)))
    return Headline(text, "ablation_sweep")


def describe_patching(t: Translator, metric: str, shares: Tensor | None) -> Headline:
    if shares is None:
        return Headline(t("heads_headline.patching_question"), "activation_patching")
    cell, share = find_top_head(shares, "largest")
    key = f"heads_headline.patching_{_get_direction(share, _MIN_SHARE)}"
    return Headline(t(key, head=format_head(*cell), metric=metric, value=abs(share)), "activation_patching")


def describe_pairs(t: Translator, result: PairSweep | None) -> Headline:
    if result is None:
        return Headline(t("heads_headline.pairs_question"), "minimal_pair")
    cell, effect = find_top_head(result.change, "largest")
    key = f"heads_headline.pairs_{_get_direction(effect, float(result.margin[cell]))}"
    text = t(key, count=result.pair_count, head=format_head(*cell), value=format_number(abs(effect)))
    return Headline(text, "minimal_pair")
