"""Select the target metric that measures the effect of an intervention."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bertlab import predictions
from bertlab.analysis import target_metrics
from bertlab.errors import InputError
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import codegen, controls, masks, task_outputs
from components.views.blocks import Blocks, Button, Control, Note, row
from components.views.codegen import Call

_SATURATED_LOG_PROBABILITY = -0.01


@dataclass(frozen=True)
class SelectedMetric:
    call: Call  # returns a `TargetMetric`; its source names every dependency except the context
    title: str


def _get_available_kinds(context: ViewContext) -> list[str]:
    heads, kinds = context.model.output_heads, []
    if "sequence" in heads or "tags" in heads:
        kinds += ["odds", "label"]
    if "masked_word" in heads:
        kinds.append("word")
    if "next_sentence" in heads and len(context.encoding.texts) == 2:
        kinds.insert(len(kinds) if context.encoding.find_positions("mask") else 0, "next_sentence")
    if not kinds:
        raise InputError("no_target_metric", name=context.model.name)
    return kinds


def get_metric_kind(context: ViewContext, settings: Settings) -> str:
    """Return the selected metric kind. Until the user selects an available one, it depends on the input."""
    return (
        settings.metric.kind
        if settings.metric.kind in _get_available_kinds(context)
        else _get_available_kinds(context)[0]
    )


def _get_label(context: ViewContext, settings: Settings) -> str:
    if settings.metric.label in predictions.get_label_names(context.model):
        return settings.metric.label
    return target_metrics.predict_label(context.model, context.without_interventions.trace, settings.token)


def build_label_menus(context: ViewContext, settings: Settings) -> Iterator[Control]:
    """Yield the label menu, preceded by a token menu for a token classifier."""
    if "tags" in context.model.output_heads:
        tokens = {position: f"{label} ({position})" for position, label in enumerate(context.encoding.labels)}
        yield controls.menu(settings, "token", settings.t("metric.token"), tokens)
    names = {name: name for name in predictions.get_label_names(context.model)}
    yield controls.menu(
        settings, "metric.label", settings.t("metric.label"), names, _get_label(context, settings), 210
    )


def build_selector(context: ViewContext, settings: Settings) -> Blocks:
    t, kind = settings.t, get_metric_kind(context, settings)
    menu = controls.menu(
        settings,
        "metric.kind",
        t("metric.selector_label"),
        t.get_labels("metric.", _get_available_kinds(context)),
        kind,
        200,
    )
    if kind == "next_sentence":
        yield menu
    elif kind == "word":
        text_inputs = (
            controls.text_input(settings, f"metric.{name}", t(f"metric.{name}"), t(f"metric.{name}_hint"))
            for name in ("target", "versus")
        )
        yield row(menu, *text_inputs)
        if context.encoding.masked_tokens or len(context.encoding.find_positions("mask")) != 1:
            yield masks.build_mask_selector(context, settings)
    else:
        yield row(menu, *build_label_menus(context, settings))
        metric = get_selected_metric(context, settings).call()
        if (
            metric.kind == "label"
            and metric.evaluate(context.without_interventions.trace) > _SATURATED_LOG_PROBABILITY
        ):
            yield Note(
                t("metric.saturated"),
                button=Button(t("metric.use_odds"), set_values(metric__kind="odds"), "odds"),
            )


def build_prediction_blocks(context: ViewContext, settings: Settings) -> Blocks:
    """Yield the model output from which the selected metric is computed."""
    kind = get_metric_kind(context, settings)
    if kind == "word":
        yield masks.build_candidates_chart(context, settings, selected_only=True)
    elif kind == "next_sentence":
        yield task_outputs.build_nsp_chart(context, settings)
    else:
        yield from task_outputs.build_output_blocks(context, settings)


def get_selected_metric(context: ViewContext, settings: Settings) -> SelectedMetric:
    """Return the selected metric. Raise `InputError` if the selection does not yet define one."""
    t, kind = settings.t, get_metric_kind(context, settings)
    if kind == "word":
        return _build_token_metric(context, settings)
    inputs = codegen.bind_model(context), codegen.bind_encoding(context)
    if kind == "next_sentence":
        return SelectedMetric(
            Call(target_metrics.build_next_sentence_metric, *inputs), t("metric.of_next_sentence")
        )
    label, position = (
        _get_label(context, settings),
        settings.token if "tags" in context.model.output_heads else None,
    )
    call = Call(target_metrics.build_label_metric, *inputs, label, position=position, odds=kind == "odds")
    title = t(f"metric.of_{call().kind}", label=label)
    if position is not None:
        title += t("metric.at_token", label=context.encoding.labels[position], position=position)
    return SelectedMetric(call, title)


def _build_token_metric(context: ViewContext, settings: Settings) -> SelectedMetric:
    t, model, encoding = settings.t, context.model, context.encoding
    mask_positions, position = (
        predictions.require_mask_positions(model, encoding),
        masks.get_selected_position(context, settings),
    )
    target = predictions.resolve_target_id(model, encoding, position, settings.metric.target)
    if target is None:
        target = (
            masks.get_predictions(context.without_interventions, settings)[mask_positions.index(position)]
            .candidates[0]
            .id
        )
    decode_token = partial(model.tokenizer.decode_token, prefix=encoding.get_text_before(position))
    if settings.metric.versus.strip():
        versus = model.tokenizer.get_single_token_id(settings.metric.versus, encoding, position)
        title = t("metric.of_difference", word=decode_token(target), other=decode_token(versus))
    else:
        versus, title = None, t("metric.of_word", word=decode_token(target))
    if len(mask_positions) > 1:
        title += t("metric.at_position", position=position)
    return SelectedMetric(
        Call(
            target_metrics.build_token_metric,
            codegen.bind_model(context),
            position,
            target=target,
            versus=versus,
        ),
        title,
    )
