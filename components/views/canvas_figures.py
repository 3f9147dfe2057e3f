"""Canvas figures shared by several pages. Each packs data for a script in widgets/, which only draws it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bertlab.encoding import Encoding, Word
from bertlab.trace import Trace
from bertlab.visualization.payloads import build_axis
from components.locales import format_percent
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import CanvasFigure, Reducer

Axis = tuple[str, list[dict[str, Any]]]  # a title, and the rows or columns


def _to_camel_case_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` with payload keys: `click_value` becomes "clickValue"."""
    return {re.sub("_(.)", lambda match: match[1].upper(), name): value for name, value in fields.items()}


def format_number(value: float) -> str:
    """Format `value` with four decimals, or more precisely if a probability would round to 0 or 1."""
    if 0 < abs(value) < 0.00005:
        return f"{value:.1e}".replace("-", "−")
    return f"{value:.{6 if 0.99995 <= value < 1 else 4}f}".replace("-", "−")


def compute_colour_limit(values: Tensor) -> float:
    """Return a signed colour scale's limit: the 98th percentile, so that outliers do not dominate it."""
    sample = values.flatten()[:: values.numel() // 20_000 | 1].abs()
    return float(f"{torch.quantile(sample, 0.98) or sample.max() or 1:.2g}")


def compute_full_limit(values: Tensor) -> float:
    """Return a scale limit that includes every element of `values`."""
    return float(f"{1.04 * values.nan_to_num().abs().max():.2g}") or 1


def get_hidden_state_labels(context: ViewContext, settings: Settings) -> list[str]:
    """Return the labels of the hidden states: the embeddings, then each layer."""
    return [settings.t("inside.embedded"), *(f"L{layer}" for layer in range(context.model.layer_count))]


def build_label_axis(title: str, labels: Iterable[object]) -> Axis:
    return title, [{"label": str(label)} for label in labels]


def build_attention_axes(settings: Settings, encoding: Encoding) -> tuple[Axis, Axis]:
    tokens = build_axis(encoding)
    return (settings.t("widget.query"), tokens), (settings.t("widget.key"), tokens)


def iter_labelled_rows(
    values: Tensor, rows: list[dict[str, Any]], columns: list[dict[str, Any]]
) -> Iterator[list[object]]:
    """Yield the CSV rows of the matrix `values`, with a header row and a label column."""
    yield ["", *(column["label"] for column in columns)]
    for row, numbers in zip(rows, values, strict=True):
        yield [row["label"], *(float(f"{value:.7g}") for value in numbers.tolist())]


def build_heatmap(
    key: str,
    title: str,
    values: Tensor,
    rows: Axis,
    columns: Axis,
    *,
    limit: float,
    reducer: Reducer | None = None,
    as_percent: bool = False,
    **props: Any,
) -> CanvasFigure:
    """Return a heatmap with exact values on hover. The colour scale ends at `limit`, and NaN is blank.

    With `as_percent`, cells display whole percentages, and the readout keeps four decimals.
    `reducer` receives [row, column]; column is None for a click on a row label. `props` are passed to
    matrix.js in camel case: `token_count`, `height`, `signed`, `square`, `margins` (shown as "± x"),
    `ablated_heads` (cells to cross out), `digits` (decimals in cells), `linear` (scale), `has_column_names`
    (every column needs its label), `texts` (cell texts) and `is_head_map` (label cells as "L7 H9").
    """
    data = {
        "title": title,
        "values": values.float(),
        "rowTitle": rows[0],
        "rows": rows[1],
        "columnTitle": columns[0],
        "columns": columns[1],
        "limit": limit,
        "signed": True,
        "height": 420,
        "asPercent": as_percent,
        "isClickable": reducer is not None,
    } | _to_camel_case_keys(props)
    return CanvasFigure(
        title, lambda: iter_labelled_rows(values, rows[1], columns[1]), "matrix", key, data, reducer
    )


def build_attention_heatmap(
    settings: Settings, key: str, title: str, trace: Trace, layer: int, head: int, **props: Any
) -> CanvasFigure:
    weights, axes = trace.layer_attention(layer)[head], build_attention_axes(settings, trace.encoding)
    return build_heatmap(key, title, weights, *axes, limit=1, signed=False, square=True, **props)


# The field names of `Bar`, `BarGroup` and `Vector`, in camel case, are keys in bars.js and vectors.js.
@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    is_highlighted: bool = False
    click_value: object = None  # sent to the reducer; None if the bar is not clickable
    note: str = ""  # displayed after the label, but omitted from downloads


@dataclass(frozen=True)
class BarGroup:
    title: str
    bars: Sequence[Bar]
    position: int | None = None  # of the token that the bars describe
    is_selected: bool = False


def build_bar_chart(
    key: str,
    groups: Sequence[BarGroup],
    token_count: int = 0,
    limit: float = 1,
    reducer: Reducer | None = None,
    as_percent: bool = False,
) -> CanvasFigure:
    """Return a bar chart whose scale ends at `limit`.

    With `as_percent`, bars display whole percentages, and four decimals on hover, tap or keyboard focus.
    `reducer` receives the clicked bar's `click_value`, or else its group's `position`.
    """

    def serialize_bar(bar: Bar) -> dict[str, Any]:
        exact_text = format_number(bar.value) if limit >= 0.01 else f"{bar.value:.6f}".replace("-", "−")
        text = format_percent(bar.value) if as_percent else exact_text
        label = f"{bar.label} {bar.note}" if bar.note else bar.label
        return _to_camel_case_keys(vars(bar)) | {"label": label, "text": text, "exactText": exact_text}

    def describe_group(group: BarGroup) -> str:
        return f"{group.title}: " + ", ".join(f"{bar.label} {format_number(bar.value)}" for bar in group.bars)

    rows = [[group.title, bar.label, bar.value] for group in groups for bar in group.bars]
    data = {
        "groups": [
            _to_camel_case_keys(vars(group)) | {"bars": list(map(serialize_bar, group.bars))}
            for group in groups
        ],
        "limit": limit,
        "tokenCount": token_count,
        "title": "; ".join(map(describe_group, groups)),
        "heading": "",  # each group has its own
    }
    return CanvasFigure(
        groups[0].title, lambda: [["group", "label", "value"], *rows], "bars", key, data, reducer
    )


@dataclass(frozen=True)
class Vector:
    label: str
    values: Tensor
    colour: str  # a name in the palette
    limit: float  # the value at which a bar fills its row


def build_vector_figure(
    key: str, title: str, hint: str, vectors: list[Vector], token_count: int
) -> CanvasFigure:
    """Return a figure with one row for each vector and one bar for each dimension."""

    def iter_rows() -> Iterator[list[object]]:
        yield ["vector", *range(len(vectors[0].values))]
        yield from ([vector.label, *vector.values.tolist()] for vector in vectors)

    serialized = [vars(vector) | {"norm": float(vector.values.norm())} for vector in vectors]
    data = {"title": hint, "heading": title, "rows": serialized, "tokenCount": token_count}
    return CanvasFigure(title, iter_rows, "vectors", key, data)


def build_token_selector(
    key: str,
    title: str,
    encoding: Encoding,
    selected: Collection[int],
    reducer: Reducer | None = None,
    tags: Sequence[str] | None = None,
    words: list[Word] | None = None,
) -> CanvasFigure:
    """Return a row of clickable tokens. `selected` and `reducer` use token indices, or indices of `words`."""
    tokens = build_axis(encoding, words)

    def reduce_if_in_range(settings: Settings, index: Any) -> Settings:
        return reducer(settings, index) if reducer and index in range(len(tokens)) else settings

    data = {
        "title": title,
        "tokenCount": len(encoding.token_infos),
        "tokens": tokens,
        "selectedIndices": list(selected),
        "tags": tags,
        "isClickable": reducer is not None,
    }
    return CanvasFigure(title, None, "token_selector", key, data, reduce_if_in_range)


def select_token(settings: Settings, position: Any) -> Settings:
    return settings.with_values(token=abs(int(position)))


def build_token_picker(context: ViewContext, settings: Settings, title_key: str = "token") -> CanvasFigure:
    return build_token_selector(
        "token-picker", settings.t(f"bar.{title_key}"), context.encoding, [settings.token], select_token
    )
