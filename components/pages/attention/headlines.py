"""The headlines of the Attention page. Each is computed from the maps that its view draws."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from bertlab.analysis.attention_filter import AttentionFilter
from bertlab.encoding import Encoding
from bertlab.engine.batches import Batch
from bertlab.heads.attention_patterns import FRACTION_PATTERNS, PatternMasks
from components.locales import Translator, format_head
from components.pages.attention.patterns import MIN_PATTERN_FRACTION
from components.pages.attention.selection import Selection
from components.state.settings import Settings
from components.views.blocks import Headline

NamedMaps = Mapping[str, Tensor]  # a head's display name -> its unfiltered map, (token, token)

_TERMS = {"explorer": "self_attention", "norms": "norm_weighted", "rollout": "rollout"}  # glossary keys
# On a tie the first wins: after a one-token sentence, the next token is also [SEP].
_PATTERNS = ("cls", "sep", *(name for name in FRACTION_PATTERNS if name not in ("cls", "sep")))


def format_head_name(settings: Settings, layer: int, head: int) -> str:
    name = format_head(layer, head)
    return settings.t("attention.ablated_head", head=name) if (layer, head) in settings.ablate else name


def describe_ablation(settings: Settings, layer: int, heads: Sequence[int]) -> str:
    t = settings.t
    replacement = t(f"attention.replacement_{settings.ablation}")
    if len(heads) == 1:
        return t("attention.headline_ablated", head=format_head(layer, heads[0]), replacement=replacement)
    return t("attention.headline_all_ablated", count=len(heads), replacement=replacement)


def describe_pattern(t: Translator, encoding: Encoding, maps: NamedMaps) -> str:
    """Describe the pattern with the largest fraction of any of `maps`, averaged over the ordinary queries."""
    masks = PatternMasks(Batch([0], [encoding]))
    query_count = float(masks.query_mask.sum())
    if not query_count:
        return t("attention.headline_only_special")
    totals = masks.sum_scores(torch.stack(list(maps.values()))[None])
    fractions = totals[[FRACTION_PATTERNS.index(name) for name in _PATTERNS]] / query_count  # (pattern, map)
    pattern_index, map_index = divmod(int(fractions.argmax()), len(maps))
    pattern, fraction = _PATTERNS[pattern_index], float(fractions.max())
    special_labels = [token.label for token in encoding.token_infos if token.role == pattern]
    target = t(f"attention_target.{pattern}", label=next(iter(special_labels), ""))
    key = "pattern" if fraction >= MIN_PATTERN_FRACTION else "no_pattern"
    return t(
        f"attention.headline_{key}" if len(maps) == 1 else f"attention.headline_{key}_of_several",
        head=list(maps)[map_index],
        count=len(maps),
        target=target,
        fraction=fraction,
    )


def describe_largest_weight(t: Translator, attention_filter: AttentionFilter, maps: NamedMaps) -> str:
    """Describe the largest weight that `attention_filter` retains in any of `maps`."""
    visible = attention_filter.apply(torch.stack(list(maps.values())))
    if not visible.any():
        return t("attention.headline_zero")
    map_index, row, column = map(int, torch.unravel_index(visible.argmax(), visible.shape))
    return t(
        "attention.headline_largest",
        head=list(maps)[map_index],
        query=attention_filter.units[attention_filter.queries[row]].text,
        key=attention_filter.units[attention_filter.keys[column]].text,
        fraction=float(visible.max()),
    )


def describe_rollout(t: Translator, attention_filter: AttentionFilter, layer: int, rollout: Tensor) -> str:
    """Describe the visible key with the largest mean over the visible rows of `rollout`, (token, token)."""
    means = attention_filter.apply(rollout).mean(dim=0)
    if not means.any():
        return t("attention.headline_zero")
    is_complete = len(attention_filter.keys) == len(attention_filter.units)
    return t(
        "attention.headline_rollout" if is_complete else "attention.headline_rollout_filtered",
        layer=layer,
        key=attention_filter.units[attention_filter.keys[int(means.argmax())]].text,
        fraction=float(means.max()),
    )


def _describe_selection(selection: Selection, settings: Settings) -> str:
    """Return the headline's text. Except for rollout, it needs only the selected layer's maps."""
    t, layer, heads = settings.t, selection.layer, selection.heads
    if selection.measure == "rollout":
        return describe_rollout(t, selection.attention_filter, layer, selection.get_maps(layer)[0])
    if all((layer, head) in settings.ablate for head in heads):
        return describe_ablation(settings, layer, heads)
    layer_maps = selection.get_maps(layer)
    if selection.combine == "average" and len(heads) > 1:
        maps = {
            t("attention.mean_of_heads", count=len(heads), layer=layer): layer_maps[list(heads)].mean(dim=0)
        }
    else:
        maps = {format_head_name(settings, layer, head): layer_maps[head] for head in heads}
    # Patterns are defined on the whole token map, which a filtered figure does not show.
    if selection.block != "all" or settings.attention.hide_special or settings.attention.merge_words:
        text = describe_largest_weight(t, selection.attention_filter, maps)
    else:
        text = describe_pattern(t, selection.context.encoding, maps)
    return t("attention.headline_norms", finding=text) if selection.measure == "norms" else text


def build_headline(selection: Selection, settings: Settings) -> Headline:
    cache_key = (
        "attention_headline",
        settings.language,
        selection.cache_key,
        selection.combine,
        selection.layer,
        selection.heads,
    )
    text = selection.context.get_or_compute(cache_key, partial(_describe_selection, selection, settings))
    return Headline(text, _TERMS[selection.measure])
