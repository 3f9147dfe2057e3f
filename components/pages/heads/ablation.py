"""Head ablation: predictions before and after, compared with ablating random sets of heads."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from bertlab.errors import InputError
from bertlab.heads.sweep import evaluate_random_controls, get_control_candidates
from bertlab.interventions import ABLATIONS
from components.locales import format_head
from components.pages.heads import headlines
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, head_map, metric_selector, tasks
from components.views.blocks import Blocks, Button, Control, Headline, Task, caption, columns, row, stack
from components.views.canvas_figures import Bar, BarGroup, format_number
from components.views.codegen import Code, Variable
from components.views.metric_selector import SelectedMetric

_RANDOM_CONTROL_COUNT = 20
_AUTO_START_MAX_SECONDS = 2.5  # a task with a shorter estimate starts without a click
_MAX_HEAD_BUTTONS = 12


def build_ablation_selector(settings: Settings) -> Control:
    t = settings.t
    return controls.menu(settings, "ablation", t("heads.ablation"), t.get_labels("heads.by_", ABLATIONS))


def _remove_ablation(context: ViewContext) -> ViewContext:
    return replace(context, interventions=replace(context.interventions, ablate=frozenset(), ablation="zero"))


def _build_headline(context: ViewContext, settings: Settings) -> Headline:
    if settings.ablate:
        with suppress(InputError):  # `_build_ablation_effect` reports it beside the metric's controls
            selected_metric = metric_selector.get_selected_metric(context, settings)
            metric = selected_metric.call()
            before, after = metric.evaluate(_remove_ablation(context).trace), metric.evaluate(context.trace)
            return headlines.describe_ablation(
                settings.t, settings.ablate, selected_metric.title, before, after
            )
    return headlines.describe_unmeasured_ablation(settings.t, settings.ablate)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    # The style sheet reserves this container's height, so that a click does not move the grid.
    yield stack([_build_headline(context, settings)], key="ablation-headline")
    yield columns(
        [9, 11],
        _build_head_selector(context, settings),
        _build_ablation_effect(context, settings),
        gap="medium",
    )


def _toggle_ablation(head_count: int, settings: Settings, cell: list[int | None]) -> Settings:
    layer, head = cell
    if layer is None:
        return settings
    clicked = {(abs(layer), abs(index)) for index in (range(head_count) if head is None else [head])}
    ablated = set(settings.ablate)
    return settings.with_values(
        ablate=tuple(sorted(ablated - clicked if clicked <= ablated else ablated | clicked))
    )


def _build_head_selector(context: ViewContext, settings: Settings) -> Blocks:
    def compute_output_norms() -> Tensor:
        layers = range(context.model.layer_count)
        return torch.stack(
            [context.trace.compute_head_outputs(layer).norm(dim=-1).mean(dim=-1) for layer in layers]
        )

    t, norms = settings.t, context.get_or_compute("output sizes", compute_output_norms)
    yield head_map.build_head_map(
        settings,
        "switches",
        t("heads.ablation_title"),
        norms,
        context.token_count,
        reducer=partial(_toggle_ablation, context.model.head_count),
    )
    if settings.ablate:
        open_buttons = (
            Button(
                f"{format_head(layer, head)} ↗",
                head_map.open_head(layer, head),
                f"off-{layer}-{head}",
            )
            for layer, head in settings.ablate[:_MAX_HEAD_BUTTONS]
        )
        reset_button = Button(t("notice.reset"), set_values(ablate=()), "reset-ablation")
        yield row(reset_button, *open_buttons, gap="xsmall")
    yield caption(t("heads.ablation_caption"))


def _build_ablation_effect(context: ViewContext, settings: Settings) -> Blocks:
    yield from metric_selector.build_selector(context, settings)
    selected_metric = metric_selector.get_selected_metric(context, settings)
    yield from metric_selector.build_prediction_blocks(context, settings)

    unablated = _remove_ablation(context)
    variables = (
        Variable("metric", selected_metric.call, selected_metric.call),
        codegen.bind_trace(unablated, name="baseline"),
        codegen.bind_trace(context),
    )
    yield Code(
        "{0}.evaluate({1}), {0}.evaluate({2}) - {0}.evaluate({1})",
        *variables,
        comment="the value with no head ablated, and the change",
    )
    if settings.ablate:
        yield from _build_random_comparison(context, settings, selected_metric, unablated)


def _build_random_comparison(
    context: ViewContext, settings: Settings, selected_metric: SelectedMetric, unablated: ViewContext
) -> Blocks:
    get_control_candidates(context.model, context.interventions)  # raises early if too few heads remain
    t, metric = settings.t, selected_metric.call()
    baseline_value = metric.evaluate(unablated.trace)
    effect = metric.evaluate(context.trace) - baseline_value

    def build_result(values: Tensor) -> Blocks:
        effects = values - baseline_value
        rows = [
            Bar(t("heads.ablated_heads"), effect, is_highlighted=True),
            Bar(t("heads.random_mean", count=len(values)), float(effects.mean())),
            Bar(t("heads.random_max"), float(effects[effects.abs().argmax()])),
        ]
        limit = max(abs(bar.value) for bar in rows) or 1
        yield canvas_figures.build_bar_chart(
            "controls",
            [BarGroup(t("heads.change_in", metric=selected_metric.title), rows)],
            context.token_count,
            limit,
        )
        message_args = {
            "set_count": len(values),
            "set_size": len(settings.ablate),
            "baseline": format_number(baseline_value),
            "metric": selected_metric.title,
        }
        yield caption(
            t(
                "heads.controls_caption",
                larger_count=int((effects.abs() >= abs(effect)).sum()),
                **message_args,
            )
        )

    seconds = tasks.estimate_seconds(
        context,
        _RANDOM_CONTROL_COUNT * (context.token_count + 12) * context.model.layer_count,
        context.token_count,
    )
    work = partial(
        evaluate_random_controls,
        context.model,
        context.encoding,
        metric,
        context.interventions,
        _RANDOM_CONTROL_COUNT,
    )
    task = Task(
        "controls",
        context.get_cache_key(repr(selected_metric.call)),
        work,
        t("heads.compare"),
        seconds,
        build_result,
        is_automatic=seconds < _AUTO_START_MAX_SECONDS,
    )
    if (values := (yield from tasks.yield_task(context, task))) is not None:
        yield from build_result(values)
