"""Build the payload that attention.js renders."""

from collections.abc import Callable, Iterator
from typing import Any
from uuid import uuid4

import torch
from torch import Tensor

from bertlab.analysis.attention_filter import AttentionFilter
from bertlab.encoding import Encoding
from bertlab.visualization.payloads import build_axis

LayerMaps = Callable[[int], Tensor]  # layer -> (head, token, token)
LayerSummary = tuple[Tensor, Tensor]  # the downsampled maps, and each head's weight on special tokens

_MAX_THUMBNAIL_PIXELS = 48  # per side
MAX_INLINE_CELLS = 128 * 128  # per head; up to this size, the browser gets all heads and switches client-side


def _iter_layer_chunks(
    maps: LayerMaps, layer_count: int, attention_filter: AttentionFilter
) -> Iterator[Tensor]:
    """Yield (layer, head, token, token) chunks. A long input yields one layer at a time, to bound memory."""
    chunk_size = max(1, MAX_INLINE_CELLS // len(attention_filter.encoding.token_infos) ** 2)
    for start in range(0, layer_count, chunk_size):
        chunk = [maps(layer) for layer in range(start, min(start + chunk_size, layer_count))]
        yield torch.stack(chunk) if len(chunk) > 1 else chunk[0][None]


def build_overview(maps: LayerMaps, layer_count: int, attention_filter: AttentionFilter) -> dict[str, Any]:
    """Return the part of the payload that does not depend on the selected head."""
    chunks = _iter_layer_chunks(maps, layer_count, attention_filter)
    summaries = [summarize_layers(chunk, attention_filter) for chunk in chunks]
    return merge_summaries(summaries, layer_count, attention_filter)


def summarize_layers(maps: Tensor, attention_filter: AttentionFilter) -> LayerSummary:
    """Summarize the unfiltered `maps` of consecutive layers, (layer, head, token, token)."""
    return _downsample(attention_filter.apply(maps)), attention_filter.compute_special_weight(maps)


def merge_summaries(
    summaries: list[LayerSummary], layer_count: int, attention_filter: AttentionFilter
) -> dict[str, Any]:
    """Return `build_overview`'s payload, which is partial if `summaries` cover fewer layers."""
    downsampled, special = (torch.cat(column) for column in zip(*summaries, strict=True))
    return {
        "id": uuid4().hex,
        "layerCount": layer_count,
        "isPartial": len(downsampled) < layer_count,
        "tokenCount": len(attention_filter.encoding.token_infos),
        "rows": build_axis(
            attention_filter.encoding, [attention_filter.units[index] for index in attention_filter.queries]
        ),
        "columns": build_axis(
            attention_filter.encoding, [attention_filter.units[index] for index in attention_filter.keys]
        ),
        "thumbnails": _quantize_sqrt(downsampled),
        "peaks": downsampled.amax(dim=(-2, -1)),
        "special": special,
        # With these, a search can say why a word is not on an axis.
        "tokenLabels": attention_filter.encoding.labels,
        "truncatedTexts": _get_truncated_texts(attention_filter.encoding),
    }


def _get_truncated_texts(encoding: Encoding) -> list[str]:
    """Return the end of each truncated sentence, from the start of its last retained word."""
    suffixes = []
    for sentence, text in enumerate(encoding.texts):
        if encoding.truncated_counts[sentence]:
            end = max(
                (token.span[1] for token in encoding.token_infos if token.sentence == sentence), default=0
            )
            suffixes.append(text[text.rfind(" ", 0, end) + 1 :])
    return suffixes


def build_thumbnails(maps: Tensor) -> Tensor:
    """Downsample `maps`, (..., query, key), to at most 48 pixels per side, as uint8 colour-scale indices."""
    return _quantize_sqrt(_downsample(maps))


def encode_all_heads(maps: LayerMaps, layer_count: int, attention_filter: AttentionFilter) -> Tensor:
    """Return all weights at full resolution, in fixed point: (layer, head, query, key)."""
    return torch.cat(
        [
            _quantize_fixed_point(attention_filter.apply(chunk))
            for chunk in _iter_layer_chunks(maps, layer_count, attention_filter)
        ]
    )


def build_detail(
    maps: LayerMaps, attention_filter: AttentionFilter, layer: int, heads: list[int], average: bool
) -> dict[str, Any]:
    """Return the payload for `heads` of `layer` at full resolution, or for their mean if `average`."""
    attention = maps(layer)[heads]
    if average:
        attention = attention.mean(dim=0, keepdim=True)
    filtered = attention_filter.apply(attention)
    return {
        "layer": layer,
        "heads": heads,
        "weights": _quantize_fixed_point(filtered),
        "peaks": filtered.amax(dim=(-2, -1)),
        "special": attention_filter.compute_special_weight(attention),
    }


def _quantize_sqrt(weights: Tensor) -> Tensor:
    """Convert `weights` to uint8 indices on the square-root colour scale."""
    return (weights.sqrt() * 255).round().to(torch.uint8)


def _quantize_fixed_point(weights: Tensor) -> Tensor:
    """Convert `weights` to uint16 multiples of 1e-4, which is exactly the displayed precision."""
    return weights.double().mul_(10_000).round_().to(torch.uint16)


def _downsample(maps: Tensor) -> Tensor:
    """Max-pool `maps` to thumbnail size. The maximum keeps a thin diagonal visible."""
    for _ in ("query", "key"):
        block_size = -(-maps.shape[-2] // _MAX_THUMBNAIL_PIXELS)
        if block_size > 1:
            aligned_length = maps.shape[-2] // block_size * block_size
            parts = [maps[..., :aligned_length, :].unflatten(-2, (-1, block_size)).amax(dim=-2)]
            if aligned_length < maps.shape[-2]:
                parts.append(maps[..., aligned_length:, :].amax(dim=-2, keepdim=True))
            maps = torch.cat(parts, dim=-2)
        maps = maps.mT
    return maps
