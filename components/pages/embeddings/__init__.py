"""The Tokens and embeddings page: tokenization, the embedding sum, and the embedding tables."""

from components.pages.embeddings import (
    contrast,
    embedding_sum,
    neighbours,
    positions,
    token_detail,
    tokenization,
)
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls
from components.views.blocks import Blocks, heading
from components.views.codegen import Code


def _build_sum_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield Code(
        "{}.embeddings.normalized[{}]",
        codegen.bind_trace(context),
        settings.token,
        comment="token + segment + position, then LayerNorm",
    )
    yield embedding_sum.build_headline(context, settings)
    yield embedding_sum.build_figure(context, settings)
    yield embedding_sum.build_toggles(context, settings)
    yield from embedding_sum.build_explanation(context, settings)
    yield from token_detail.build_blocks(context, settings)
    yield from contrast.build_blocks(context, settings)


def _build_default_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield from _build_sum_tab(context, settings)
    if "position" in context.model.encoder.parts:
        yield heading(settings.t("embeddings.positions_title"))
        yield from positions.build_map(context, settings)


def _build_neighbours_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield Code("{}.neighbours({})", codegen.bind_model(context), context.encoding.ids[settings.token])
    yield neighbours.build_headline(context, settings)
    yield canvas_figures.build_token_picker(context, settings)
    yield from neighbours.build_chart(context, settings)
    yield from token_detail.build_blocks(context, settings)


def _build_positions_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield positions.build_headline(context, settings)
    yield from positions.build_map(context, settings)
    yield Code("{}.position_similarity()", codegen.bind_model(context))


_TAB_BUILDERS = {
    "tokens": tokenization.build_blocks,
    "all": _build_default_tab,
    "sum": _build_sum_tab,
    "token": _build_neighbours_tab,
    "positions": _build_positions_tab,
}


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    tab = settings.embeddings.tab
    tabs = ["tokens", "sum" if tab == "sum" else "all", "token"]  # "sum" and "all" share one button
    if "position" in context.model.encoder.parts:
        tabs.append("positions")
    yield from controls.tabs(settings, tabs)
    yield from _TAB_BUILDERS[tab](context, settings)
