"""Train a linear probe on the frozen encoder."""

from dataclasses import replace
from functools import partial
from typing import Any

from bertlab.engine.batches import Progress
from bertlab.training.api import ProbeTrainingResult
from bertlab.training.features import POOLINGS
from bertlab.training.probe import ProbeSettings as Options
from components.pages.train import datasets, results
from components.pages.train.datasets import TASKS, Dataset
from components.pages.train.results import ProbeResult
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import codegen, controls, notices, tasks
from components.views.blocks import (
    Blocks,
    CanvasFigure,
    Headline,
    Task,
    attach_source,
    catch_input_errors,
    columns,
    heading,
    row,
)
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines

_FIT_SECONDS_PER_VALUE = 1e-7  # time to fit a probe, per element of the feature matrix


def _build_diagram(
    context: ViewContext, settings: Settings, dataset: Dataset, options: Options
) -> CanvasFigure:
    t, hidden_size, class_count = settings.t, context.model.config.hidden_size, len(dataset.label_counts)
    pooling = datasets.format_pooling(t, settings.train.tab, options.pooling)
    steps = [
        (t("train.frozen"), t("train.frozen_count", count=context.model.count_parameters().backbone), False),
        (f"{pooling} · L{options.layer}", t("train.feature_count", count=hidden_size), False),
        (
            f"Linear({hidden_size}, {class_count})",
            t("train.trained_count", count=class_count * (hidden_size + 1)),
            True,
        ),
    ]
    if options.crf:
        steps.append(("CRF", t("train.trained_count", count=class_count * (class_count + 2)), True))
    else:
        steps.append(("softmax", t("train.probabilities", count=class_count), False))
    nodes = [
        {"id": is_trainable, "label": label, "note": note, "isWide": True}
        for label, note, is_trainable in steps
    ]
    return CanvasFigure(
        "", None, "diagram", "training-diagram", {"blocks": nodes, "selectedId": True, "isDisabled": True}
    )


def _build_feature_controls(context: ViewContext, settings: Settings, options: Options) -> Blocks:
    t, task = settings.t, settings.train.tab
    poolings = {name: datasets.format_pooling(t, task, name) for name in POOLINGS}
    layers = {layer: t("train.after", layer=layer) for layer in range(context.model.layer_count)}
    yield controls.choice(settings, f"train.{task}.pooling", t("train.pooling"), poolings, options.pooling)
    yield controls.menu(settings, f"train.{task}.layer", t("bar.layer"), layers, options.layer, 140)


def _build_headline(
    settings: Settings, dataset: Dataset, options: Options, result: ProbeResult | None
) -> Headline:
    t = settings.t
    if result is None:
        text = t("train_headline.probe_question", layer=options.layer, count=len(dataset.label_counts))
    else:
        key = "train_headline.probe_crf" if options.crf else "train_headline.probe"
        text = t(key, accuracy=result.report.test_accuracy, baseline=result.report.baseline)
    return Headline(text, "linear_probe")


def _train_probe(call: Call, name: str, dataset: Dataset, progress: Progress) -> ProbeResult:
    """Run `call` and retain only its report, so that the result does not keep the model in memory."""
    return ProbeResult(name, dataset, call(progress=progress).report)


def build_blocks(context: ViewContext, settings: Settings, options: Options) -> Blocks:
    t, task = settings.t, TASKS[settings.train.tab]
    data = notices.get_active_data(context, settings, task.kind)
    name, dataset, slot = notices.get_data_name(data, settings), data.content, f"train-{settings.train.tab}"
    yield from notices.report_unknown_tokens(context, settings, data.id, dataset.examples.sample_texts)

    kwargs: dict[str, Any] = {key: value for key, value in vars(options).items() if key != "crf" or value}
    data_variable = codegen.bind_file(task.variable_name, data, task.reader, dataset.source)
    call = Call(
        task.trainer,
        codegen.bind_model(context),
        data_variable,
        **kwargs,
        **context.interventions.to_nondefault_keywords(),
    )
    yield Code("{}.test_accuracy", call)

    # bertlab caches the features, so after the first result, other options need only a short refit.
    features_key, finished_jobs = (
        (context.identity, context.interventions, data.id),
        context.workspace.get_finished_jobs(slot),
    )
    is_refit = any(job.key == (features_key, job.result.report.probe.settings) for job in finished_jobs)
    fit_seconds = (
        0.1 + dataset.label_counts.total() * context.model.config.hidden_size * _FIT_SECONDS_PER_VALUE
    )
    mean_length = tasks.get_mean_token_count(context, data.id, dataset.examples.sample_texts)
    forward_seconds = tasks.estimate_seconds(
        context, mean_length * len(dataset.examples.inputs) * context.model.layer_count, mean_length
    )
    source = [name, *get_source_lines(context, settings, include_sentences=False)]
    training_task = Task(
        slot=slot,
        key=(features_key, options),
        work=partial(_train_probe, call, name, dataset),
        label=t("train.train"),
        estimated_seconds=fit_seconds if is_refit else forward_seconds + fit_seconds,
        build_preview=lambda losses: attach_source(source, [results.build_loss_curve(t, losses, "live")]),
        is_automatic=is_refit,
        is_trained=True,
        has_cache_notice=False,
    )
    result = tasks.get_result(context, training_task)
    yield _build_headline(settings, dataset, options, result)
    yield columns(
        [2, 1],
        [_build_diagram(context, settings, dataset, options)],
        [row(*_build_feature_controls(context, settings, options), gap="xsmall")],
        gap="xsmall",
        vertical_alignment="center",
    )
    yield tasks.with_result(training_task, result)
    if result:
        yield from results.build_blocks(context, settings, result)
        yield from _build_accuracy_by_layer(
            context, settings, result, (features_key, replace(options, layer=0, crf=False)), fit_seconds
        )
        return
    yield from datasets.build_preview(settings, name, dataset)
    # The last result stays visible after the data, the options or the model change.
    if finished_jobs and not settings.is_lesson_step:
        yield from catch_input_errors(
            results.build_blocks(context, settings, finished_jobs[-1].result, is_previous=True)
        )


def _build_accuracy_by_layer(
    context: ViewContext, settings: Settings, result: ProbeResult, key: Any, fit_seconds: float
) -> Blocks:
    t, layer_count = settings.t, context.model.layer_count
    training = ProbeTrainingResult(context.model, result.report.probe, result.report, result.dataset.examples)
    build_curve = partial(results.build_layer_accuracy_curve, t, result, layer_count)
    yield heading(t("train.by_layer_title"))
    task = Task(
        f"by-layer-{settings.train.tab}",
        key,
        training.accuracy_by_layer,
        t("train.by_layer"),
        layer_count * fit_seconds,
        build_curve,
        has_cache_notice=False,
        is_optional=True,
    )
    if accuracies := (yield from tasks.yield_task(context, task)):
        yield from build_curve(accuracies)
