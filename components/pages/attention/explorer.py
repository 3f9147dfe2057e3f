"""The attention explorer: all heads as thumbnails, and the selected heads as a heat map and as lines."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bertlab.analysis import attention_filter as filtering
from bertlab.visualization import attention as drawing
from bertlab.visualization import explorer_html
from bertlab.word_pooling import get_word_ids
from components.pages.attention import headlines, patterns
from components.pages.attention.selection import Selection
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, controls, head_map
from components.views.blocks import (
    Blocks,
    CanvasFigure,
    DeferredPayload,
    Group,
    PartialView,
    Text,
    caption,
)
from components.views.figure_sources import with_default_source

_BADGES = {
    "previous": "←",
    "next": "→",
    "itself": "•",
    "cls": "C",
    "sep": "S",
    "punctuation": "P",
    "same_word": "=",
    "own_word": "#",
    "other_sentence": "↔",
}
_RANKED_HEAD_COUNT = 6  # heads listed for the selected cell
_ZOOM_HINT_MIN_TOKENS = 25


def build_controls(context: ViewContext, settings: Settings) -> Blocks:
    t, has_heads = settings.t, settings.attention.tab != "rollout"
    options = [
        controls.toggle(settings, "attention.hide_special", t("attention.hide_special")),
        controls.toggle(settings, "attention.merge_words", t("attention.merge_words")),
    ]
    if has_heads:
        modes = t.get_labels("attention.", ("one", "overlay", "average"))
        yield controls.choice(settings, "attention.combine", t("attention.heads"), modes)
        options.append(controls.toggle(settings, "attention.show_badges", t("attention.badges")))
    if len(context.encoding.texts) == 2:
        blocks = {name: t("attention.all") if name == "all" else "→".join(name) for name in filtering.BLOCKS}
        yield controls.menu(settings, "attention.block", t("attention.block"), blocks, width=120)
    yield Group("popover", [*options], {"label": t("bar.options")})


def _get_overview(
    selection: Selection, summaries: list[drawing.LayerSummary] | None = None
) -> dict[str, Any]:
    """Return the cached payload of all heads. `summaries` has every layer's, if they are already computed."""
    attention_filter, layer_count = selection.attention_filter, selection.context.model.layer_count

    def build_overview() -> dict[str, Any]:
        if summaries:
            return drawing.merge_summaries(summaries, layer_count, attention_filter)
        return drawing.build_overview(selection.get_maps, layer_count, attention_filter)

    return selection.context.get_or_compute((selection.cache_key, "overview"), build_overview)


def _get_detail(selection: Selection) -> dict[str, Any]:
    layer, heads, is_average = selection.layer, selection.heads, selection.combine == "average"
    return selection.context.get_or_compute(
        (selection.cache_key, layer, heads, is_average),
        lambda: drawing.build_detail(
            selection.get_maps, selection.attention_filter, layer, list(heads), is_average
        ),
    )


def _build_payload(selection: Selection, settings: Settings) -> dict[str, Any]:
    context, is_rollout = selection.context, selection.measure == "rollout"
    overview = _get_overview(selection)
    ranking = (
        None
        if is_rollout
        else context.get_or_compute(
            (selection.cache_key, settings.attention.cell),
            lambda: _rank_heads(selection, settings.attention.cell),
        )
    )
    badges = []
    if settings.attention.show_badges and not is_rollout:
        badges = _get_badges(context)
    elif ranking:
        badges = [(layer, head, str(rank)) for rank, (layer, head, _) in enumerate(ranking["heads"], 1)]
    results = {"detail": _get_detail(selection), "badges": badges, "ranking": ranking}
    return overview | _serialize_options(selection, settings) | results


def _serialize_options(selection: Selection, settings: Settings) -> dict[str, Any]:
    is_rollout = selection.measure == "rollout"
    return {
        "initialSelection": {
            "layer": selection.layer,
            "heads": selection.heads,
            "step": settings.lesson.step,
        },
        "measure": settings.t(f"attention.tab_{selection.measure}"),
        "combine": selection.combine,
        "hideSpecial": settings.attention.hide_special,
        "rollout": is_rollout,
        "canOpenComputation": selection.measure == "explorer"
        and selection.combine == "one"
        and not settings.is_lesson_step,
        "ablatedHeads": [] if is_rollout else settings.ablate,
    }


def _rank_heads(selection: Selection, cell: tuple[int, ...]) -> dict[str, Any] | None:
    """Return the top heads for `cell`, a (query, key) pair of positions, or None if it is not visible."""
    attention_filter, model = selection.attention_filter, selection.context.model
    unit_indices = dict(enumerate(get_word_ids(attention_filter.units)))
    if (
        len(cell) != 2
        or unit_indices.get(cell[0]) not in attention_filter.queries
        or unit_indices.get(cell[1]) not in attention_filter.keys
    ):
        return None
    query, key = (unit_indices[position] for position in cell)
    one_cell = replace(attention_filter, queries=[query], keys=[key])
    values = torch.cat(
        [one_cell.apply(selection.get_maps(layer)).flatten() for layer in range(model.layer_count)]
    )
    best = values.argsort(descending=True, stable=True)[:_RANKED_HEAD_COUNT].tolist()
    return {
        "cell": (attention_filter.queries.index(query), attention_filter.keys.index(key)),
        "query": attention_filter.units[query].text,
        "key": attention_filter.units[key].text,
        "heads": [(*divmod(index, model.head_count), float(values[index])) for index in best],
    }


def _get_badges(context: ViewContext) -> list[tuple[int, int, str]]:
    """Return (layer, head, symbol) for each head that gives at least half its attention to one pattern."""
    scores = head_map.get_pattern_scores(context)
    fractions, pattern_indices = torch.stack([scores[name] for name in _BADGES]).max(dim=0)
    symbols = list(_BADGES.values())
    return [
        (layer, head, symbols[pattern_indices[layer, head]])
        for layer, head in (fractions >= patterns.MIN_PATTERN_FRACTION).nonzero().tolist()
    ]


def _handle_selection(settings: Settings, message: dict[str, Any]) -> Settings:
    *others, head = (abs(int(head)) for head in message["heads"])
    settings = settings.with_values(layer=abs(int(message["layer"])))
    if settings.attention.tab != "rollout":
        settings = settings.with_values(head=head, attention__other_heads=tuple(others))
    if "cell" in message:
        settings = settings.with_values(
            attention__cell=tuple(abs(int(position)) for position in message["cell"])
        )
    if "token" in message:
        settings = settings.with_values(
            token=abs(int(message["token"])), page="inside", inside__tab="arithmetic"
        )
    return settings


def _format_title(selection: Selection, settings: Settings) -> str:
    name = f"L{selection.layer}"
    if selection.measure != "rollout":
        name += "".join(f" H{head}" for head in selection.heads)
    if selection.combine == "average":
        name = f"{settings.t('widget.mean')} {name}"
    return f"{settings.t(f'attention.tab_{selection.measure}')}: {name}"


def _get_csv_rows(selection: Selection, data: dict[str, Any]) -> list[list[object]]:
    """Return the visible map's rows. In an overlay, each head has its own rows, named in the first column."""
    maps = selection.attention_filter.apply(selection.get_maps(selection.layer)[list(selection.heads)])
    if selection.combine != "overlay" or len(selection.heads) == 1:
        return list(canvas_figures.iter_labelled_rows(maps.mean(dim=0), data["rows"], data["columns"]))
    rows: list[list[object]] = []
    for head, values in zip(selection.heads, maps, strict=True):
        header, *lines = canvas_figures.iter_labelled_rows(values, data["rows"], data["columns"])
        rows += [[f"H{head}", *line] for line in lines]
    return [["head", *header], *rows]


def _build_figure(selection: Selection, settings: Settings, data: dict[str, Any]) -> CanvasFigure:
    title, get_rows = _format_title(selection, settings), partial(_get_csv_rows, selection, data)
    return CanvasFigure(title, get_rows, "attention", "attention-view", data, _handle_selection)


def iter_partial_views(context: ViewContext, settings: Settings) -> Iterator[PartialView]:
    selection, layer_count = Selection.from_settings(context, settings), context.model.layer_count
    summaries: list[drawing.LayerSummary] = []

    def build_partial_blocks() -> Blocks:
        data = drawing.merge_summaries(summaries, layer_count, selection.attention_filter)
        data |= _serialize_options(selection, settings) | {"badges": []}
        if len(summaries) > selection.layer:
            data["detail"] = _get_detail(selection)
            yield headlines.build_headline(selection, settings)
        yield from with_default_source(context, settings, [_build_figure(selection, settings, data)])

    for layer in range(layer_count):
        if summaries:
            yield PartialView(layer, build_partial_blocks, selection.layer + 1)
        summaries.append(
            drawing.summarize_layers(selection.get_maps(layer)[None], selection.attention_filter)
        )
    _get_overview(selection, summaries)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    selection = Selection.from_settings(context, settings)
    data = _build_payload(selection, settings)
    yield headlines.build_headline(selection, settings)
    yield _build_figure(selection, settings, data)

    def get_weights() -> Tensor:
        return context.get_or_compute(
            data["id"],
            lambda: drawing.encode_all_heads(
                selection.get_maps, context.model.layer_count, selection.attention_filter
            ),
        )

    yield DeferredPayload(
        data["id"], get_weights, len(data["rows"]) * len(data["columns"]) <= drawing.MAX_INLINE_CELLS
    )
    yield _build_explanation(selection, settings)
    yield selection.build_code()


def export_html(context: ViewContext, settings: Settings, source: list[str]) -> str:
    selection = Selection.from_settings(context, settings)
    overrides = {
        "weights": drawing.encode_all_heads(
            selection.get_maps, context.model.layer_count, selection.attention_filter
        ),
        "canOpenComputation": False,
    }
    return explorer_html.build_standalone(
        _build_payload(selection, settings) | overrides, source, settings.language
    ).html


def _build_explanation(selection: Selection, settings: Settings) -> Text:
    """Return the view's caption, and a second paragraph for the options that are in use."""
    t, notes = settings.t, []
    if selection.block != "all" or settings.attention.hide_special:
        notes.append(t("attention.caption_filtered"))
    if settings.attention.merge_words:
        notes.append(t("attention.caption_merged_words"))
    if selection.combine == "overlay":
        notes.append(t("attention.caption_overlay"))
    if settings.attention.show_badges and selection.measure != "rollout":
        legend = t("notice.comma").join(
            f"{symbol} {t(f'pattern.{name}')}" for name, symbol in _BADGES.items()
        )
        notes.append(t("attention.caption_badges", legend=legend))
    if selection.context.token_count >= _ZOOM_HINT_MIN_TOKENS:
        notes.append(t("attention.caption_zoom"))
    return caption(*filter(None, [t(f"attention.caption_{selection.measure}"), " ".join(notes)]))
