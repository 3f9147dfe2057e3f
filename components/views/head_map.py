"""One score for each head, as a heatmap and as a ranking. A click on either opens that head's attention."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bertlab.heads import attention_patterns
from components.locales import format_head
from components.state.settings import Action, Settings, set_values
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen
from components.views.blocks import Blocks, CanvasFigure, Group, Reducer, columns
from components.views.canvas_figures import Bar, BarGroup
from components.views.codegen import Call

_MAX_RANKED_HEADS = 12
_COLUMN_WIDTHS = (11, 9)  # of the heatmap and the blocks beside it


def build_pattern_call(context: ViewContext) -> Call:
    return Call(attention_patterns.behaviours, codegen.bind_trace(context))


def get_pattern_scores(context: ViewContext) -> dict[str, Tensor]:
    return codegen.evaluate_cached(context, build_pattern_call(context))


def open_head(layer: int, head: int, **extra_settings: Any) -> Action:
    return set_values(
        page="attention",
        attention__tab="explorer",
        layer=layer,
        head=head,
        attention__other_heads=(),
        attention__combine="one",
        **extra_settings,
    )


def _open_cell(settings: Settings, cell: list[int | None]) -> Settings:
    layer, head = cell
    return settings if layer is None or head is None else open_head(abs(layer), abs(head))(settings)


def build_head_map(
    settings: Settings,
    key: str,
    title: str,
    values: Tensor,
    token_count: int,
    signed: bool = False,
    reducer: Reducer = _open_cell,
    margins: Tensor | None = None,
    as_percent: bool = False,
) -> CanvasFigure:
    return canvas_figures.build_heatmap(
        key,
        title,
        values,
        canvas_figures.build_label_axis(settings.t("widget.layer"), range(values.shape[0])),
        canvas_figures.build_label_axis(settings.t("widget.head"), range(values.shape[1])),
        limit=canvas_figures.compute_full_limit(values),
        reducer=reducer,
        as_percent=as_percent,
        signed=signed,
        height=410,
        token_count=token_count,
        margins=margins,
        ablated_heads=settings.ablate,
        is_head_map=True,
    )


def build_placeholder(
    context: ViewContext, settings: Settings, title: str, token_count: int, side_blocks: Blocks
) -> Group:
    """Return an empty (layer, head) heatmap beside `side_blocks`, for a job that has not started."""
    blank = torch.full((context.model.layer_count, context.model.head_count), torch.nan)
    heatmap = build_head_map(settings, "blank", title, blank, token_count, signed=True)
    return columns(_COLUMN_WIDTHS, [replace(heatmap, rows=None)], side_blocks, gap="medium")


def rank_heads(values: Tensor, order: str) -> list[tuple[int, int]]:
    """Return each (layer, head) whose value is not NaN, sorted by `order`.

    `order` is "highest", "lowest" or "largest" (absolute value).
    """
    sort_keys = {"highest": values, "lowest": -values, "largest": values.abs()}[order].flatten()
    ranked_indices = sort_keys.nan_to_num(-float("inf")).argsort(descending=True, stable=True)
    return [
        divmod(index, values.shape[1]) for index in ranked_indices[: int((~sort_keys.isnan()).sum())].tolist()
    ]


def find_top_head(values: Tensor, order: str) -> tuple[tuple[int, int], float]:
    """Return the first (layer, head) of `rank_heads`, and its value."""
    cell = next(iter(rank_heads(values, order)), (0, 0))
    return cell, float(values[cell])


def build_ranked_head_map(
    settings: Settings,
    key: str,
    title: str,
    values: Tensor,
    token_count: int,
    order: str = "highest",
    margins: Tensor | None = None,
    as_percent: bool = False,
    side_blocks: Blocks = (),
) -> Group:
    """Return the heatmap beside `side_blocks` and a ranking by `order` (see `rank_heads`)."""
    rows = [
        Bar(format_head(layer, head), float(values[layer, head]), click_value=[layer, head])
        for layer, head in rank_heads(values, order)[:_MAX_RANKED_HEADS]
    ]
    limit = float(values.nan_to_num().abs().max()) or 1
    groups = [BarGroup(settings.t(f"heads.{order}"), rows)]
    ranking = canvas_figures.build_bar_chart(
        f"{key}-ranking", groups, token_count, limit, _open_cell, as_percent=as_percent
    )
    ranking.title += f": {title}"
    ranking.data["isColouredBySign"] = order == "largest"
    heatmap = build_head_map(
        settings, key, title, values, token_count, order == "largest", margins=margins, as_percent=as_percent
    )
    return columns(_COLUMN_WIDTHS, [heatmap], [*side_blocks, ranking], gap="medium")
