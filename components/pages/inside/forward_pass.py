"""The forward pass: a diagram of the model, and the activations at each stage of the selected block."""

from collections import Counter
from typing import Any

from bertlab.analysis import activations
from bertlab.analysis.activations import Stage
from bertlab.visualization.payloads import build_axis
from components.pages.inside import headlines
from components.pages.inside.source_lines import get_stage_source
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, layer_diagram
from components.views.blocks import Blocks, CanvasFigure, Text, caption, columns
from components.views.canvas_figures import compute_colour_limit
from components.views.codegen import Call, Code
from components.views.layer_diagram import format_parameter_count

_COLOURS = {"rotated_query": "query", "rotated_key": "key"} | {
    name: name for name in ("token", "segment", "position", "query", "key", "value")
}


def _get_selected_part(context: ViewContext, settings: Settings) -> str:
    return (
        "layer"
        if settings.inside.part == "pooler" and "pooler" not in context.model.encoder.parts
        else settings.inside.part
    )


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    model, part = codegen.bind_model(context), _get_selected_part(context, settings)
    if part == "embeddings":
        call = Call(activations.compute_embedding_stages, model, codegen.bind_trace(context, 0))
    elif part == "layer":
        call = Call(
            activations.compute_layer_stages,
            model,
            codegen.bind_trace(context, settings.layer + 1),
            settings.layer,
        )
    else:
        call = Call(activations.compute_pooler_stages, model, codegen.bind_trace(context))
    stages = codegen.evaluate_cached(context, call)
    yield headlines.describe_stages(context, settings, part, stages)
    yield _build_model_diagram(context, settings)
    selected_stage = next((stage for stage in stages if stage.name == settings.inside.stage), stages[1])
    if part == "layer":
        yield _build_layer_diagram(context, settings, selected_stage)
    # The pooler reads only the first token.
    token_picker = [] if part == "pooler" else [canvas_figures.build_token_picker(context, settings)]
    stage_list: Blocks = [
        *token_picker,
        _build_stage_list(context, settings, stages, selected_stage),
        caption(settings.t("inside.stages_caption")),
    ]
    yield columns([1, 1], stage_list, _build_stage_detail(context, settings, selected_stage), gap="medium")
    yield Code("{{stage.name: stage.values for stage in {}}}", call)


def _select_block(settings: Settings, block: Any) -> Settings:
    if block == "heads":
        return settings.with_values(page="predict")
    if block in ("embeddings", "pooler"):
        return settings.with_values(inside__part=block)
    return settings.with_values(inside__part="layer", layer=abs(int(block)))


def _build_model_diagram(context: ViewContext, settings: Settings) -> CanvasFigure:
    parameter_counts, part = context.model.count_parameters(), _get_selected_part(context, settings)
    by_layer: Counter[int | None] = Counter()
    for row in parameter_counts.rows:
        by_layer[row.layer] += row.count

    def get_section_blocks(name: str) -> list[dict[str, object]]:
        size = parameter_counts.count_section(name) + (
            parameter_counts.unused_pooler if name == "pooler" else 0
        )
        block = {
            "id": name,
            "label": settings.t(f"section.{name}"),
            "note": format_parameter_count(size),
            "isWide": True,
        }
        return [block] if size else []

    layers = [
        {
            "id": index,
            "label": f"L{index}",
            "note": format_parameter_count(by_layer[index]) if by_layer[index] else "=",
        }
        for index in range(context.model.layer_count)
    ]
    data = {
        "blocks": [
            *get_section_blocks("embeddings"),
            *layers,
            *get_section_blocks("pooler"),
            *get_section_blocks("heads"),
        ],
        "selectedId": settings.layer if part == "layer" else part,
    }
    return CanvasFigure("", None, "diagram", "diagram", data, _select_block)


def _select_stage(settings: Settings, message: dict[str, Any]) -> Settings:
    if message["target"] == "head":
        return settings.with_values(inside__stage="weights", head=abs(int(message["head"])))
    return settings.with_values(inside__stage=str(message["stage"]))


def _build_layer_diagram(context: ViewContext, settings: Settings, selected_stage: Stage) -> CanvasFigure:
    selection: dict[str, Any] = {
        "stage": selected_stage.name,
        "head": settings.head if selected_stage.name == "weights" else None,
    }
    layer = layer_diagram.build_diagram_data(context, settings, settings.layer) | selection
    data = {"title": layer["title"], "heading": "", "layer": layer, "tokenCount": context.token_count}
    return CanvasFigure(layer["title"], None, "overview", "layer", data, _select_stage)


def _format_stage_title(context: ViewContext, settings: Settings, stage: Stage) -> str:
    name = layer_diagram.get_activation_name(context.model.config)
    return settings.t(
        f"stage.{stage.name}", width=stage.values.shape[-1], activation=name, head=settings.head
    )


def _format_part_label(context: ViewContext, settings: Settings) -> str:
    part = _get_selected_part(context, settings)
    return f"L{settings.layer}" if part == "layer" else settings.t(f"section.{part}")


def _build_stage_list(
    context: ViewContext, settings: Settings, stages: list[Stage], selected_stage: Stage
) -> CanvasFigure:
    token = 0 if _get_selected_part(context, settings) == "pooler" else settings.token
    entries = []
    for stage in stages:
        is_signed = stage.name != "weights"
        values = stage.values[token] if is_signed else stage.values[settings.head, token]
        entries.append(
            {
                "name": stage.name,
                "title": _format_stage_title(context, settings, stage),
                "colour": _COLOURS.get(stage.name, "text"),
                "shape": str(tuple(stage.values.shape)),
                "parameters": f"{stage.parameter_count:,}" if stage.parameter_count else "",
                "nonlinear": stage.is_nonlinear,
                "values": values,
                "signed": is_signed,
                "limit": compute_colour_limit(values) if is_signed else float(values.max()),
            }
        )
    title = settings.t("inside.vector_of", label=context.encoding.labels[token])
    data = {
        "title": title,
        "heading": _format_part_label(context, settings),
        "stages": entries,
        "selectedStage": selected_stage.name,
        "tokenCount": context.token_count,
    }
    return CanvasFigure(
        title,
        None,
        "stages",
        "stage-list",
        data,
        lambda current, name: current.with_values(inside__stage=str(name)),
    )


def _build_stage_detail(context: ViewContext, settings: Settings, stage: Stage) -> Blocks:
    t = settings.t
    stage_title = _format_stage_title(context, settings, stage)
    title = f"{_format_part_label(context, settings)} · {stage_title}: {tuple(stage.values.shape)}"
    if stage.name == "weights":
        axes = canvas_figures.build_attention_axes(settings, context.encoding)
        yield canvas_figures.build_heatmap(
            "stage",
            title,
            stage.values[settings.head],
            *axes,
            limit=1,
            signed=False,
            height=250,
            token_count=context.token_count,
        )
    else:
        row_axis = t("inside.token_axis"), build_axis(context.encoding)[: len(stage.values)]
        column_axis = canvas_figures.build_label_axis(t("inside.dimension"), range(stage.values.shape[1]))
        height = 70 + min(160, 40 * len(stage.values))
        yield canvas_figures.build_heatmap(
            "stage",
            title,
            stage.values,
            row_axis,
            column_axis,
            limit=compute_colour_limit(stage.values),
            height=height,
            token_count=context.token_count,
        )
    yield caption(_format_explanation(context, settings, stage))
    if context.model.encoder.family.is_pre_norm:
        yield caption(t("inside.different_architecture"))
    elif code := get_stage_source(stage.name):
        yield Text("listing", [code])


def _format_explanation(context: ViewContext, settings: Settings, stage: Stage) -> str:
    t, model, hidden_size = settings.t, context.model, context.model.config.hidden_size
    message_args = {
        "hidden": hidden_size,
        "heads": model.head_count,
        "head_dim": hidden_size // model.head_count,
        "fused": 3 * hidden_size,
    }
    text = t(f"stage_description.{stage.name}", width=stage.values.shape[-1], **message_args)
    if stage.name in ("query", "key", "value") and not model.encoder.family.is_pre_norm:
        text += t("inside.fused", **message_args)
    if stage.name == "weights" and (window := model.encoder.layers[settings.layer].window):
        text += t("inside.sliding_window", window=window)
    return text
