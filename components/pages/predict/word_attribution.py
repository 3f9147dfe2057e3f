"""Word attribution: each word's effect on the target metric, next to the attention that it receives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import bertlab
from bertlab.analysis.attribution import MAX_GAP, STEP_COUNTS, Attribution
from bertlab.errors import InputError
from bertlab.visualization.payloads import build_axis
from components.pages.predict import word_replacement
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import codegen, metric_selector, tasks
from components.views.blocks import (
    Block,
    Blocks,
    CanvasFigure,
    Note,
    Task,
    Text,
    caption,
    heading,
    row,
)
from components.views.canvas_figures import format_number
from components.views.codegen import Call, Code
from components.views.metric_selector import SelectedMetric

_AUTO_START_MAX_SECONDS = 1.5  # a task with a shorter estimate starts without a click
_MIN_COLOR_LIMIT = 0.001  # lower bound of the colour scale's limit, so rounding errors stay uncoloured
_PASSES_PER_STEP = 2  # one forward and one backward pass per step of integrated gradients


def build_blocks(context: ViewContext, settings: Settings, *header_controls: Block) -> Blocks:
    t = settings.t
    try:
        selected_metric = metric_selector.get_selected_metric(context, settings)
    except InputError:
        yield row(heading(t("attribution.title")), *header_controls)  # the controls can correct the metric
        raise
    inputs = codegen.bind_model(context), codegen.bind_encoding(context)
    occlusion_call = Call(
        bertlab.attribute,
        *inputs,
        outcome=selected_metric.call,
        **context.interventions.to_nondefault_keywords(),
    )
    gradients_call = Call(bertlab.attribute, *inputs, **occlusion_call.kwargs, method="integrated_gradients")

    seconds_per_pass = tasks.estimate_seconds(
        context, context.token_count * context.model.layer_count, context.token_count
    )
    seconds = seconds_per_pass * len(context.encoding.words)
    occlusion_task = Task(
        "words",
        context.get_cache_key(repr(occlusion_call)),
        occlusion_call,
        t("attribution.run_occlusion"),
        seconds,
        is_automatic=seconds < _AUTO_START_MAX_SECONDS,
    )
    occlusion = tasks.get_result(context, occlusion_task)
    yield row(heading(_format_title(settings, selected_metric, occlusion)), *header_controls)
    yield replace(occlusion_task, is_done=occlusion is not None)
    if occlusion is None:
        return
    yield Code("{}", occlusion_call, comment="also .words and .scores")
    seconds = seconds_per_pass * _PASSES_PER_STEP * sum(STEP_COUNTS[:2])
    gradients_task = Task(
        "gradients",
        context.get_cache_key(repr(gradients_call)),
        gradients_call,
        t("attribution.run_gradients"),
        seconds,
        has_cache_notice=False,
        is_optional=True,
    )
    gradients = tasks.get_result(context, gradients_task)
    yield _build_attribution_figure(context, settings, selected_metric, occlusion, gradients)
    yield from word_replacement.build_blocks(context, settings, selected_metric, occlusion.units)
    yield from tasks.yield_task(context, gradients_task)
    if gradients:
        yield _build_convergence_note(settings, gradients)
        yield Code("{}", gradients_call)
    yield caption(
        t(
            "attribution.occlusion_caption",
            metric=selected_metric.title,
            value=format_number(occlusion.metric_value),
        ),
        t("attribution.attention_caption"),
    )


def _format_title(settings: Settings, selected_metric: SelectedMetric, occlusion: Attribution | None) -> str:
    """Return the section title. It names the word with the largest absolute score, if that is unique."""
    if occlusion is None:
        return settings.t("attribution.title")
    largest, second_largest, *_ = [*occlusion.scores.abs().sort(descending=True).values.tolist(), 0]
    if largest - second_largest < _MIN_COLOR_LIMIT:
        return settings.t("attribution.title")
    index = int(occlusion.scores.abs().argmax())
    key = "attribution.title_raises" if occlusion.scores[index] > 0 else "attribution.title_lowers"
    return settings.t(key, word=occlusion.words[index], metric=selected_metric.title)


def _build_convergence_note(settings: Settings, attribution: Attribution) -> Text | Note:
    assert attribution.gap is not None and attribution.baseline is not None
    message_args = {
        "steps": attribution.steps,
        "relative_error": attribution.gap,
        "total": format_number(attribution.metric_value - attribution.baseline),
    }
    message = settings.t("attribution.gradients_caption", **message_args)
    return (
        caption(message)
        if attribution.gap <= MAX_GAP
        else Note(message + settings.t("attribution.not_converged"), "warning")
    )


def _toggle_word(start_positions: list[int], settings: Settings, index: Any) -> Settings:
    if index not in range(len(start_positions)):
        return settings
    return settings.with_values(
        predict__replaced_position=None
        if start_positions[index] == settings.predict.replaced_position
        else start_positions[index],
        predict__replacement="",
    )


def _build_attribution_figure(
    context: ViewContext,
    settings: Settings,
    selected_metric: SelectedMetric,
    occlusion: Attribution,
    gradients: Attribution | None,
) -> CanvasFigure:
    t, start_positions = settings.t, [word.positions[0] for word in occlusion.units]
    measures = {"masking": occlusion.scores}
    if gradients:
        measures["gradients"] = gradients.scores
    measures["attention"] = occlusion.attention
    series = [
        {
            "name": t(f"attribution.{name}"),
            "values": values,
            "signed": name != "attention",
            "limit": max(float(values.abs().max()), _MIN_COLOR_LIMIT),
        }
        for name, values in measures.items()
    ]

    def get_rows() -> Iterator[list[object]]:
        yield ["position", "word", *measures]
        yield from map(
            list,
            zip(
                start_positions,
                occlusion.words,
                *(values.tolist() for values in measures.values()),
                strict=True,
            ),
        )

    title = t("attribution.effect", metric=selected_metric.title)
    data = {
        "title": title,
        "tokenCount": context.token_count,
        "units": build_axis(context.encoding, occlusion.units),
        "lines": series,
        "selectedIndex": start_positions.index(settings.predict.replaced_position)
        if settings.predict.replaced_position in start_positions
        else None,
    }
    return CanvasFigure(title, get_rows, "words", "words", data, partial(_toggle_word, start_positions))
