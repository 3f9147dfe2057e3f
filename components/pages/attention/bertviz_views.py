"""BertViz's own head view and model view of the current input."""

from components.pages.attention import bertviz_page, headlines
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import codegen, controls
from components.views.blocks import Block, Blocks, Button, CanvasFigure, Group, Headline, Note, caption
from components.views.codegen import Code

_MAX_SVG_LINES = 50_000  # one SVG element per weight; more than this freezes the browser tab for seconds


def _get_selected_layers(settings: Settings) -> tuple[int, ...]:
    if settings.attention.tab == "bertviz_model" and settings.attention.bertviz_layers:
        return tuple(sorted(settings.attention.bertviz_layers))
    return (settings.layer,)


def build_layer_selector(context: ViewContext, settings: Settings) -> Block:
    if settings.attention.tab == "bertviz_head":
        return controls.layer_menu(context, settings)
    t, titles = settings.t, controls.build_index_labels("L", range(context.model.layer_count))
    layers = controls.pills(
        settings, "attention.bertviz_layers", t("attention.layers"), titles, _get_selected_layers(settings)
    )
    return Group("popover", [layers], {"label": t("attention.layers")})


def _describe_layers(context: ViewContext, settings: Settings, layers: list[int]) -> str:
    maps = {
        headlines.format_head_name(settings, layer, head): weights
        for layer in layers
        for head, weights in enumerate(context.get_attention(layer))
    }
    return headlines.describe_pattern(settings.t, context.encoding, maps)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, layers, is_model_view = (
        settings.t,
        list(_get_selected_layers(settings)),
        settings.attention.tab == "bertviz_model",
    )
    if is_model_view:
        yield Code(
            "{}.attention[{}]", codegen.bind_trace(context), layers, comment="(layer, head, query, key)"
        )
    else:
        yield Code(
            "{}.layer_attention({})", codegen.bind_trace(context), layers[0], comment="(head, query, key)"
        )
    lines_per_layer = context.model.head_count * context.token_count**2
    if len(layers) * lines_per_layer > _MAX_SVG_LINES:
        text = t("attention.too_many_lines", lines=len(layers) * lines_per_layer, limit=_MAX_SVG_LINES)
        if lines_per_layer <= _MAX_SVG_LINES:
            text += t("attention.fewer_layers")
        yield Headline(t("attention.headline_too_many_lines"), "self_attention")
        yield Note(
            text,
            "warning",
            Button(t("attention.use_explorer"), set_values(attention__tab="explorer"), "explorer"),
        )
        return
    html = context.get_or_compute(
        ("bertviz", is_model_view, *layers),
        lambda: bertviz_page.render_html(context.get_trace(max(layers) + 1), layers, is_model_view),
    )
    # BertViz uses 22.5 pixels per token in its large view, and 84 / (number of heads) in a thumbnail.
    thumbnails_height = (
        len(layers) * (84 * context.token_count // context.model.head_count + 14) if is_model_view else 0
    )
    height = max(max(23 * context.token_count, thumbnails_height) + 150, 440)
    yield Headline(_describe_layers(context, settings, layers), "self_attention")
    yield CanvasFigure(
        "BertViz",
        None,
        "iframe",
        "bertviz",
        {"html": html, "height": height, "title": "BertViz", "tokenCount": context.token_count},
    )
    yield caption(t(f"attention.{settings.attention.tab}_caption"))
