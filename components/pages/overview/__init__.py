"""The Overview page: the whole model in one figure, from input tokens to prediction."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import bertlab
from bertlab.analysis.layer_contributions import LayerContributions, compute_gram_matrices
from bertlab.interventions import EMBEDDING_PARTS
from components.catalog import LESSON
from components.pages.overview import headline, output, token_rows
from components.pages.overview.output import ModelOutput
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, head_map, layer_diagram, masks
from components.views.blocks import Blocks, Button, CanvasFigure, Note, PartialView, caption, row
from components.views.codegen import Call, Code
from components.views.figure_sources import with_default_source
from components.views.layer_diagram import format_parameter_count


def add_implicit_mask(context: ViewContext, settings: Settings) -> ViewContext:
    """Mask a word if the model would otherwise predict nothing.

    A lesson step's text may be about any word of its input, so only a step on the output gets a mask.
    """
    is_fixed_input = settings.is_lesson_step and settings.highlighted_part != "output"
    if is_fixed_input or output.has_task_output(context) or output.has_nsp_output(context):
        return context
    return masks.ensure_mask(context)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    masked_context = add_implicit_mask(context, settings)
    implicit_mask = None if masked_context is context else masked_context.encoding.find_positions("mask")[0]
    yield from with_default_source(
        masked_context, settings, _build_view(masked_context, settings, implicit_mask)
    )


def iter_partial_views(context: ViewContext, settings: Settings) -> Iterator[PartialView]:
    context = add_implicit_mask(context, settings)
    model, model_output = context.model, output.build_pending_output(context, settings)
    focus, gram_matrices = _get_focus(settings, model_output), list[torch.Tensor]()

    def build_partial_blocks() -> Blocks:
        flows = LayerContributions(context.get_trace(len(gram_matrices)), torch.stack(gram_matrices))
        layout = token_rows.group_tokens(context, flows, [focus])
        return with_default_source(
            context, settings, [_build_figure(context, settings, layout, model_output, focus)]
        )

    for layer in range(model.layer_count):
        if gram_matrices:
            yield PartialView(layer, build_partial_blocks, model.layer_count)
        gram_matrices.append(compute_gram_matrices(model, context.get_trace(layer + 1), layer))
    context.get_or_compute("gram_matrices", lambda: torch.stack(gram_matrices))


def _get_focus(settings: Settings, model_output: ModelOutput) -> int:
    return model_output.focus_position if settings.overview.focus is None else settings.overview.focus


def _build_view(context: ViewContext, settings: Settings, implicit_mask: int | None) -> Blocks:
    """`implicit_mask` is the position of the mask that `add_implicit_mask` added, or None."""
    t, model_output = settings.t, output.compute_output(context, settings)
    focus = _get_focus(settings, model_output)
    flows = Call(bertlab.flows, codegen.bind_model(context), codegen.bind_trace(context))
    # Cache only these: the trace is already cached.
    gram_matrices = context.get_or_compute("gram_matrices", lambda: flows().gram_matrices)
    layout = token_rows.group_tokens(
        context, LayerContributions(context.trace, gram_matrices), [focus, *model_output.required_positions]
    )
    if not settings.is_lesson_step:
        yield row(headline.build_headline(context, t, model_output), *_build_buttons(context, settings))
    if "span" in context.model.output_heads and model_output.kind != "answer":
        yield Note(t("error.needs_passage"))
    figure = _build_figure(context, settings, layout, model_output, focus)
    figure.data["implicitMask"] = implicit_mask
    yield figure
    if layout.collapsed_count:
        yield canvas_figures.build_token_selector(
            "focus",
            t("overview.collapsed_tokens", count=layout.collapsed_count),
            context.encoding,
            [focus],
            _set_focus,
        )
    lines = []
    if implicit_mask is not None:
        lines.append(t("overview.implicit_mask_caption", word=context.encoding.masked_tokens[0][1].label))
    if model_output.kind == "words" and len(context.encoding.find_positions("mask")) > output.MAX_MASKS:
        lines.append(t("overview.many_masks_caption"))
    lines.append(t("overview.contributions_caption"))
    if model_output.layer_predictions:
        lines.append(t("overview.logit_lens_caption"))
    if context.interventions.ablate:
        lines.append(t("overview.ablated_caption"))
    yield caption(*lines)
    yield Code("{}.shares([{}])[:, 0]", flows, focus, comment="(layer, key)")


def _build_buttons(context: ViewContext, settings: Settings) -> Blocks:
    t = settings.t
    if "masked_word" in context.model.output_heads and not context.encoding.find_positions("mask"):
        position = masks.choose_mask_position(context.encoding)
        label = t("overview.mask_word", word=context.encoding.labels[position])
        yield Button(label, set_values(masked_positions=(position,), overview__focus=None), "hide-one")
    yield Button(t("overview.lesson"), set_values(page=LESSON), "start-lesson", "primary")


def _get_expanded_layer(settings: Settings, model_output: ModelOutput) -> int | None:
    """Return the expanded layer, or None. The default is the layer where the top prediction last changes."""
    if model_output.kind == "pending":
        return None
    if settings.overview.expanded == "auto":
        return model_output.stable_layer
    return settings.layer if settings.overview.expanded == "layer" else None


def _build_figure(
    context: ViewContext,
    settings: Settings,
    layout: token_rows.TokenRows,
    model_output: ModelOutput,
    focus: int,
) -> CanvasFigure:
    t, model, layer = settings.t, context.model, _get_expanded_layer(settings, model_output)
    parameter_counts = model.count_parameters()
    per_layer = sum(row.count for row in parameter_counts.rows if row.layer == 0)
    is_shared = parameter_counts.count_section("layers") == per_layer and model.layer_count > 1
    headings = {
        "tokens": [t("overview.tokens"), str(context.token_count)],
        "embeddings": [
            t("section.embeddings"),
            t(
                "overview.parameters",
                count=format_parameter_count(parameter_counts.count_section("embeddings")),
            ),
        ],
        "layers": [
            t("overview.layers", count=model.layer_count),
            t(
                "overview.parameters_shared" if is_shared else "overview.parameters_per_layer",
                count=format_parameter_count(per_layer),
            ),
        ],
        "output": [t(f"overview.output_{model_output.kind}"), model_output.size_label],
    }
    data = layout.to_payload(context) | {
        "title": t("overview.figure_title"),
        "tokenCount": context.token_count,
        "layerCount": model.layer_count,
        "isPartial": model_output.kind == "pending",
        "headings": headings,
        "labels": {
            "contribution": t("overview.contribution"),
            **{part: t.sections["overview"][f"row_{part}"] for part in EMBEDDING_PARTS},
        },
        "focus": focus,
        "output": model_output.to_payload(context, layout.start_positions),
        "ablatedParts": sorted(context.interventions.without),
        "ablatedHeads": [
            context.interventions.get_ablated_heads(index) for index in range(model.layer_count)
        ],
        "layer": None if layer is None else layer_diagram.build_diagram_data(context, settings, layer),
    }
    title = f"{t('overview.figure_title')}: {context.encoding.labels[focus]}"
    return CanvasFigure(
        title, partial(layout.iter_csv_rows, context, focus), "overview", "overview", data, _handle_message
    )


def _set_focus(settings: Settings, position: int) -> Settings:
    return settings.with_values(overview__focus=position, token=position)


def _handle_message(settings: Settings, message: dict[str, Any]) -> Settings:
    """Apply a click in the figure. Every `message` has the displayed token, and the layer if there is one."""
    settings = settings.with_values(
        token=abs(int(message["token"])), layer=abs(int(message.get("layer", settings.layer)))
    )
    if message.get("implicitMask") is not None and message["target"] in ("head", "stage", "embeddings"):
        # These pages add no mask, so they need an explicit one to show the figure's numbers.
        settings = settings.with_values(masked_positions=(abs(int(message["implicitMask"])),))
    match message["target"]:
        case "token":
            return settings.with_values(overview__focus=settings.token)
        case "layer" | "none":
            return settings.with_values(overview__expanded=message["target"])
        case "head":
            cell = () if message.get("source") is None else (settings.token, abs(int(message["source"])))
            return head_map.open_head(settings.layer, abs(int(message["head"])))(settings).with_values(
                attention__cell=cell,
                attention__block="all",
                attention__hide_special=False,
                attention__merge_words=False,
            )
        case "stage":
            return settings.with_values(
                page="inside", inside__tab="walk", inside__part="layer", inside__stage=str(message["stage"])
            )
        case "embeddings":
            return settings.with_values(
                page="embeddings", embeddings__tab="all", embeddings__center_token=settings.token
            )
        case "parameters":
            return settings.with_values(page="parameters", parameters__tab="model")
        case "vectors":
            return settings.with_values(
                page="inside", inside__tab="drift", inside__tracked_tokens=(settings.token,)
            )
        case "masked" | "next" | "own":
            return settings.with_values(page="predict", predict__tab=message["target"])
    return settings
