"""The Compare page: the current model and a second model on the same input."""

from dataclasses import replace

from torch import Tensor

import bertlab
from bertlab.analysis.comparison import Comparison
from bertlab.errors import InputError
from bertlab.predictions import TaggingOutput
from bertlab.visualization.payloads import build_axis
from components.pages.compare import second_model
from components.pages.compare.second_model import ModelTitle, SecondModel
from components.pages.overview import output
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, head_map, task_outputs
from components.views.blocks import (
    Blocks,
    CanvasFigure,
    Headline,
    attach_source,
    caption,
    columns,
    detail,
    heading,
    row,
)
from components.views.canvas_figures import Bar, BarGroup, format_number
from components.views.codegen import Call, Code, Variable
from components.views.figure_sources import get_source_lines

_FIGURE_HEIGHT_PIXELS = 350  # for four figures in a row
_MAX_MAP_NAME_LENGTH = 20  # characters of a model's name above its attention map
_MIN_DIFFERENCE = 0.00005  # a smaller difference between two weights rounds to 0.0000


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t = settings.t
    yield row(
        detail(t("compare.other")),
        second_model.build_selector(context, settings),
        *second_model.build_base_button(context, settings),
        key="compare-with",
    )
    if not (other := (yield from second_model.load_model(context, settings))):
        return
    sentences, model = get_source_lines(context, settings)
    yield from attach_source(
        [sentences, t("compare.title", first=model, second=second_model.format_source(context, settings))],
        _build_comparison(context, settings, other),
    )


def _build_comparison(context: ViewContext, settings: Settings, other: SecondModel) -> Blocks:
    t, comparison = settings.t, Comparison(context.trace, other.context.trace)
    call = Call(
        bertlab.compare,
        codegen.bind_model(context),
        other.model_variable,
        codegen.bind_encoding(context),
        **context.interventions.to_nondefault_keywords(),
    )
    try:
        differences = context.get_or_compute(
            (other.context.identity, "differences"), lambda: comparison.attention
        )
    except InputError as error:
        counts = {f"{name}_count": error.params.get(name) for name in ("first", "second")}
        yield _build_headline(context, settings, error.key, **counts)
        yield from _build_side_by_side(context, settings, other, call)
        yield caption(t.format_message(error))
    else:
        yield _build_difference_headline(context, settings, differences)
        yield Code("{}.attention", call, comment="(layer, head)")
        yield from _build_head_differences(context, settings, other, comparison, differences)
    if (
        context.encoding.tokens != other.context.encoding.tokens
        or context.model.layer_count != other.context.model.layer_count
    ):
        yield from _build_predictions(context, settings, other)
        return
    yield columns(
        [1, 1],
        _build_similarity(context, settings, other, comparison),
        _build_predictions(context, settings, other),
    )


def _build_headline(context: ViewContext, settings: Settings, key: str, **params: object) -> Headline:
    first, second = (title.format(settings) for title in second_model.get_titles(context, settings))
    text = settings.t(f"compare.headline_{key}", first=first, second=second, **params)
    return Headline(text, "tokenization" if key == "tokens_differ" else "self_attention")


def _build_difference_headline(context: ViewContext, settings: Settings, differences: Tensor) -> Headline:
    largest = float(differences.max())
    # `largest` is a mean over the queries, so this product bounds every single weight's difference.
    if largest * context.token_count < _MIN_DIFFERENCE:
        return _build_headline(context, settings, "same")
    layer, head = divmod(int(differences.argmax()), context.model.head_count)
    return _build_headline(context, settings, "difference", difference=largest, layer=layer, head=head)


def _select_head(settings: Settings, cell: list[int | None]) -> Settings:
    layer, head = cell
    if layer is None or head is None:
        return settings
    return settings.with_values(
        compare__selected_heads=((abs(layer), abs(head)),), layer=abs(layer), head=abs(head)
    )


def _build_head_differences(
    context: ViewContext, settings: Settings, other: SecondModel, comparison: Comparison, differences: Tensor
) -> Blocks:
    t = settings.t
    most_changed = divmod(int(differences.argmax()), context.model.head_count)
    layer, head = settings.compare.selected_heads[0] if settings.compare.selected_heads else most_changed
    grid = head_map.build_head_map(
        settings,
        "differences",
        t("compare.heatmap_title"),
        differences,
        context.token_count,
        reducer=_select_head,
    )
    grid.data |= {"height": _FIGURE_HEIGHT_PIXELS, "selectedCell": (layer, head)}
    difference = comparison.difference(layer)[head]
    difference_map = canvas_figures.build_heatmap(
        "difference",
        t("compare.difference", layer=layer, head=head),
        difference,
        *canvas_figures.build_attention_axes(settings, context.encoding),
        limit=canvas_figures.compute_full_limit(difference),
        square=True,
        height=_FIGURE_HEIGHT_PIXELS,
        token_count=context.token_count,
    )
    title, other_title = second_model.get_titles(context, settings)
    this_map = _build_attention_map(context, settings, "this", title, layer, head)
    other_map = _build_attention_map(other.context, settings, "other", other_title, layer, head)
    yield columns([6, 5, 5, 5], [grid], [this_map], [other_map], [difference_map], gap="small")
    yield caption(t("compare.caption", mean=float(differences.mean())))


def _build_attention_map(
    context: ViewContext,
    settings: Settings,
    key: str,
    model_title: ModelTitle,
    layer: int,
    head: int,
    height: int = _FIGURE_HEIGHT_PIXELS,
) -> CanvasFigure:
    title = f"L{layer} H{head}: {model_title.format(settings, _MAX_MAP_NAME_LENGTH)}"
    options = {"height": height, "token_count": context.token_count}
    return canvas_figures.build_attention_heatmap(
        settings, f"{key}-map", title, context.trace, layer, head, **options
    )


def _build_side_by_side(context: ViewContext, settings: Settings, other: SecondModel, call: Call) -> Blocks:
    """Yield a map per model. The second defaults to the first's layer and head, clamped to its own range."""
    layer = settings.layer if settings.compare.other_layer is None else settings.compare.other_layer
    head = settings.head if settings.compare.other_head is None else settings.compare.other_head
    layer, head = (
        min(layer, other.context.model.layer_count - 1),
        min(head, other.context.model.head_count - 1),
    )
    # Presenter mode scales the figure up, so 320 pixels reach the bottom of a projector screen.
    height = 320 if settings.is_presenting else 400
    other_settings = settings.with_values(compare__other_layer=layer, compare__other_head=head)
    title, other_title = second_model.get_titles(context, settings)
    this_map = _build_attention_map(context, settings, "this", title, settings.layer, settings.head, height)
    other_map = _build_attention_map(other.context, settings, "other", other_title, layer, head, height)
    other_map.data["tokenCount"] = context.token_count  # must match the input bar's token count
    template = "{0}.trace.layer_attention({1})[{2}], {0}.other.layer_attention({3})[{4}]"
    yield Code(template, Variable("both", call, call), settings.layer, settings.head, layer, head)
    yield columns(
        [1, 1],
        [*controls.head_picker(context, settings), this_map],
        [
            *controls.head_picker(other.context, other_settings, "compare.other_layer", "compare.other_head"),
            other_map,
        ],
    )


def _build_similarity(
    context: ViewContext, settings: Settings, other: SecondModel, comparison: Comparison
) -> Blocks:
    t = settings.t
    similarity = context.get_or_compute((other.context.identity, "similarity"), lambda: comparison.similarity)
    yield heading(t("compare.similarity_title", mean=format_number(float(similarity[-1].mean()))))
    depth_labels = canvas_figures.get_hidden_state_labels(context, settings)
    yield canvas_figures.build_heatmap(
        "similarity",
        t("compare.similarity"),
        similarity.T,
        (t("inside.token_axis"), build_axis(context.encoding)),
        canvas_figures.build_label_axis(t("inside.after_layer"), depth_labels),
        limit=1,
        signed=bool(similarity.min() < 0),
        linear=True,
        height=min(460, 90 + 26 * context.token_count),
        token_count=context.token_count,
    )


def _build_predictions(context: ViewContext, settings: Settings, other: SecondModel) -> Blocks:
    t = settings.t
    yield heading(t("compare.predictions"))
    titles = (title.format(settings) for title in second_model.get_titles(context, settings))
    models = zip(("this", "other"), (context, other.context), titles, strict=True)
    yield columns(
        [1, 1],
        *(
            _build_prediction(model_context, settings, key, title, context.token_count)
            for key, model_context, title in models
        ),
        gap="medium",
    )


def _build_prediction(
    context: ViewContext, settings: Settings, key: str, title: str, token_count: int
) -> Blocks:
    model_output = output.compute_output(context, settings)
    if model_output.kind == "tags" and isinstance(tags := task_outputs.get_output(context), TaggingOutput):
        selector = task_outputs.build_tags_figure(context, f"{key}-tags", title, tags, as_percent=True)
        data = selector.data | {"tokenCount": token_count, "isClickable": False}
        yield replace(selector, title=title, data=data, reducer=None)
    elif model_output.head_outputs:
        groups = [
            BarGroup(title, [Bar(*pair) for pair in head_output.values])
            for head_output in model_output.head_outputs
        ]
        limit = max(1, *(abs(bar.value) for group in groups for bar in group.bars))
        as_percent = all(head_output.has_probabilities for head_output in model_output.head_outputs)
        yield canvas_figures.build_bar_chart(
            f"{key}-prediction", groups, token_count, limit, as_percent=as_percent
        )
    else:
        has_mlm_head = "masked_word" in context.model.output_heads
        yield detail(
            settings.t(
                "compare.needs_mask" if has_mlm_head else "compare.no_prediction",
                name=title,
                mask=context.model.tokenizer.mask_token,
            )
        )
