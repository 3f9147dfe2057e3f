"""Full fine-tuning, compared with a linear probe on the same train/test split."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

import bertlab
from bertlab.engine.batches import Progress, scale_progress
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.model import Model
from bertlab.training import features, probe_training
from bertlab.training.datasets import convert_table
from bertlab.training.fine_tuning import (
    BATCH_SIZE,
    FineTuningResult,
    estimate_memory_bytes,
    get_default_hyperparameters,
)
from bertlab.training.probe import ProbeSettings as Options
from bertlab.training.probe_training import ProbeReport
from components.catalog import TINY, TRAINED_PREFIX
from components.locales import Translator, format_percent
from components.pages.train import datasets, model_actions, results
from components.pages.train.datasets import TASKS
from components.runtime import server_config
from components.runtime.limits import get_limits
from components.state.page_settings import EPOCH_RANGE, LEARNING_RATE_RANGE
from components.state.settings import Action, Settings, set_values
from components.state.uploads import ParsedUpload
from components.state.view_context import ViewContext
from components.views import codegen, controls, notices, scores, tasks
from components.views.blocks import (
    Blocks,
    Button,
    Control,
    Headline,
    Note,
    Task,
    attach_source,
    caption,
    columns,
    detail,
    heading,
    row,
    table,
)
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines
from components.views.held_out import HeldOutRows, find_held_out_rows

_TRAIN_FRACTION = 0.8  # fraction of the examples in the training split
_PASSES_PER_STEP = 3.6  # cost in forward passes: forward and backward, with dropout and some padding
_SECONDS_PER_PARAMETER = 2.2e-9  # optimizer time per step
_SLOW_TRAINING_SECONDS = 60  # above this estimate, the page suggests the tiny model
_MAX_LISTED_ERRORS = 10


@dataclass(frozen=True, eq=False)
class _FineTuningResult:
    data_name: str
    base: str
    probe_report: ProbeReport
    probe_seconds: float
    tuned: FineTuningResult
    code: Code
    held_out: HeldOutRows
    skipped: dict[int, str]  # reason for each skipped row, by line number

    @property
    def models(self) -> list[Model]:
        return [self.tuned.model]

    def format_title(self, t: Translator) -> str:
        tuned = self.tuned
        return t("fine_tuning.run", model=tuned.model.name, accuracy=tuned.test_accuracy)


def build_option_controls(settings: Settings) -> Blocks:
    t, task = settings.t, settings.train.tab
    yield controls.number_input(settings, f"train.{task}.epochs", t("fine_tuning.epochs"), EPOCH_RANGE)
    yield controls.number_input(
        settings,
        f"train.{task}.learning_rate",
        t("fine_tuning.learning_rate"),
        LEARNING_RATE_RANGE,
        step=1e-5,
        format="%g",
    )


def _build_code(call: Call) -> Code:
    return Code("{}.test_accuracy", call)


def _create_held_out_rows(context: ViewContext, name: str, data: ParsedUpload, call: Call) -> HeldOutRows:
    dataset, seed = data.content, call.kwargs["seed"]
    test_split = bertlab.get_test_split(dataset.source, seed=seed)
    test_inputs = convert_table(test_split).inputs
    training_inputs = frozenset(dataset.examples.inputs).difference(test_inputs)
    if previous := find_held_out_rows(context):
        training_inputs |= previous.training_inputs
    code = Call(bertlab.get_test_split, call.args[1], seed=seed)
    return HeldOutRows(test_split, code, name, data.id, training_inputs)


def _train_probe_and_fine_tune(
    context: ViewContext,
    name: str,
    data: ParsedUpload,
    probe_options: Options,
    call: Call,
    progress: Progress,
) -> _FineTuningResult:
    """Train the linear probe, then fine-tune the model.

    The probe's features bypass the cache, so that `probe_seconds` includes the forward pass.
    """
    model, examples, start = context.model, data.content.examples, time.perf_counter()
    probe_progress = scale_progress(lambda fraction, _: progress(fraction, None), 0, 0.1)
    probe_features = features.extract_features(
        model, examples.inputs, False, NO_INTERVENTIONS, probe_progress
    )
    probe_report, seconds = (
        probe_training.train_probe(model, examples, probe_features, probe_options),
        time.perf_counter() - start,
    )
    base_name = Path(model.name).name.removeprefix(TRAINED_PREFIX)[:40]
    options_text = "{epochs} epochs lr {learning_rate:g} seed {seed}".format(**call.kwargs)
    model_name = model_actions.generate_model_name(
        "fine-tuned", Path(data.file.name).stem[:30], options_text, "from", base_name
    )
    tuned = bertlab.fine_tune(
        model, examples, **call.kwargs, name=model_name, progress=scale_progress(progress, 0.1, 1)
    )
    return _FineTuningResult(
        data_name=name,
        base=model.name,
        probe_report=probe_report,
        probe_seconds=seconds,
        tuned=tuned,
        code=_build_code(call),
        held_out=_create_held_out_rows(context, name, data, call),
        skipped=data.content.skipped,
    )


def _get_limit_error(context: ViewContext, t: Translator) -> str | None:
    parameter_count, required_bytes = (
        context.model.count_parameters().backbone,
        estimate_memory_bytes(context.model),
    )
    if parameter_count > get_limits().fine_tuning_parameters:
        return t("fine_tuning.too_large", count=parameter_count, limit=get_limits().fine_tuning_parameters)
    if context.model.encoder.device.type == "cpu" and required_bytes > 0.8 * psutil.virtual_memory().total:
        return t("fine_tuning.insufficient_memory", gigabytes=required_bytes / 1e9)
    return None


def _build_tiny_model_button(context: ViewContext, settings: Settings) -> Button | None:
    if (
        settings.model == TINY
        or not server_config.is_model_allowed(TINY)
        or notices.get_sample_language(context, settings) != "en"
    ):
        return None
    return Button(
        settings.t("notice.switch_model", name=settings.t("model.tiny")), set_values(model=TINY), "use-tiny"
    )


def _build_headline(
    t: Translator, selected: _FineTuningResult | None, current: _FineTuningResult | None
) -> Headline:
    if selected is None:
        return Headline(t("train_headline.fine_tuning_question"), "fine_tuning")
    key = "train_headline.fine_tuning" if selected is current else "train_headline.fine_tuning_earlier"
    text = t(key, accuracy=selected.tuned.test_accuracy, probe=selected.probe_report.test_accuracy)
    return Headline(text, "fine_tuning")


def build_blocks(context: ViewContext, settings: Settings, probe_options: Options) -> Blocks:
    t, task, model = settings.t, TASKS[settings.train.tab], context.model
    data, overrides = (
        notices.get_active_data(context, settings, task.kind),
        settings.get_value(f"train.{settings.train.tab}"),
    )
    name, examples = notices.get_data_name(data, settings), data.content.examples
    slot = f"train-tune-{settings.train.tab}"
    yield from notices.report_unknown_tokens(context, settings, data.id, examples.sample_texts)
    tiny_button = _build_tiny_model_button(context, settings)
    if error := _get_limit_error(context, t):
        yield _build_headline(t, None, None)
        yield Note(error, "warning", tiny_button)
        return

    train_count = round(_TRAIN_FRACTION * len(examples.inputs))
    epochs, learning_rate = get_default_hyperparameters(model, train_count)
    epochs, learning_rate = overrides.epochs or epochs, overrides.learning_rate or learning_rate
    kwargs = {"seed": probe_options.seed, "epochs": epochs, "learning_rate": learning_rate}
    data_variable = codegen.bind_file(task.variable_name, data, task.reader, data.content.source)
    call = Call(
        bertlab.fine_tune,
        codegen.unbind_variable(codegen.bind_model(context)),
        codegen.unbind_variable(data_variable),
        **kwargs,
    )

    mean_length, parameter_count = (
        tasks.get_mean_token_count(context, data.id, examples.sample_texts),
        model.count_parameters().backbone,
    )
    pass_count = _PASSES_PER_STEP * epochs * train_count + len(examples.inputs)
    seconds = tasks.estimate_seconds(context, pass_count * mean_length * model.layer_count, mean_length)
    seconds += 1 + epochs * train_count / BATCH_SIZE * parameter_count * _SECONDS_PER_PARAMETER
    source = [name, *get_source_lines(context.without_interventions, settings, include_sentences=False)]
    training_task = Task(
        slot=slot,
        key=(context.identity, data.id, probe_options, epochs, learning_rate),
        work=partial(_train_probe_and_fine_tune, context, name, data, probe_options, call),
        label=t("fine_tuning.start"),
        estimated_seconds=seconds,
        build_preview=lambda losses: attach_source(source, [results.build_loss_curve(t, losses, "live")]),
        is_trained=True,
        nbytes=model.nbytes,
    )
    current = tasks.get_result(context, training_task)
    # A lesson step shows only the result of its own data and options.
    results_by_name = {
        job.result.tuned.model.name: job.result
        for job in context.workspace.get_finished_jobs(slot)
        if not settings.is_lesson_step or job.key == training_task.key
    }
    result_menu = _build_result_menu(settings, results_by_name, current) if results_by_name else None
    selected = results_by_name[result_menu.value] if result_menu else None
    yield _build_headline(t, selected, current)
    if not current:
        message = t(
            "fine_tuning.plan",
            count=parameter_count,
            epochs=epochs,
            rate=learning_rate,
            gigabytes=max(0.1, estimate_memory_bytes(model) / 1e9),
        )
        yield (
            Note(message + t("fine_tuning.tiny_model_hint"), button=tiny_button)
            if tiny_button and seconds > _SLOW_TRAINING_SECONDS
            else detail(message)
        )
    if context.interventions != NO_INTERVENTIONS:
        yield caption(t("fine_tuning.interventions_ignored"))
    yield tasks.with_result(training_task, current)
    if result_menu and selected:
        yield result_menu if len(results_by_name) > 1 else detail(selected.tuned.model.name)
        yield from _build_results(context, settings, selected)
        return
    yield _build_code(call)
    if not tasks.is_running(context, training_task):
        yield from datasets.build_preview(settings, name, data.content)


def _build_result_menu(
    settings: Settings, results_by_name: dict[str, _FineTuningResult], current: _FineTuningResult | None
) -> Control:
    """Return the menu of results, whose value is the name of the selected one.

    The default is `current` (the result for the current options), else the open model's result, else the
    latest. The user's selection applies only while the default is the same as when it was made.
    """
    t = settings.t
    default_name = (
        current or results_by_name.get(settings.model) or [*results_by_name.values()][-1]
    ).tuned.model.name
    stored_default, _, stored_name = settings.train.selected_result.partition("\n")
    selected_name = (
        stored_name if stored_default == default_name and stored_name in results_by_name else default_name
    )

    def select_result(latest_settings: Settings, name: str) -> Settings:
        return latest_settings.with_values(train__selected_result=f"{default_name}\n{name}")

    titles = {name: result.format_title(t) for name, result in results_by_name.items()}
    return Control(
        "menu", "result", t("fine_tuning.result"), selected_name, select_result, titles, {"width": 720}
    )


def _build_comparison_table(t: Translator, result: _FineTuningResult) -> Blocks:
    probe_report, tuned = result.probe_report, result.tuned
    methods = [
        (
            t("fine_tuning.frozen"),
            probe_report,
            probe_report.probe.weight.numel() + len(probe_report.labels),
            result.probe_seconds,
        ),
        (t("fine_tuning.all_weights"), tuned.report, tuned.model.count_parameters().total, tuned.seconds),
    ]
    rows = []
    csv_rows: list[list[object]] = [
        ["method", "accuracy", "interval_low", "interval_high", "parameters", "seconds"]
    ]
    for name, report, parameter_count, seconds in methods:
        interval = "–".join(map(format_percent, report.interval))
        rows.append(
            ("", [name, format_percent(report.accuracy), interval, parameter_count, f"{seconds:,.1f}"])
        )
        csv_rows.append([name, report.accuracy, *report.interval, parameter_count, seconds])
    header = [
        t(f"fine_tuning.column_{name}") for name in ("method", "accuracy", "interval", "trained", "seconds")
    ]
    yield table(header, rows, csv_rows=csv_rows)
    message_args = {
        "train": tuned.train_count,
        "test": len(probe_report.targets),
        "epochs": tuned.epochs,
        "rate": tuned.learning_rate,
    }
    lows, highs = zip(probe_report.interval, tuned.report.interval, strict=True)
    if max(lows) <= min(highs):
        yield detail(t("fine_tuning.intervals_overlap"))
    yield caption(
        t("fine_tuning.caption", name=result.data_name, majority=probe_report.baseline, **message_args)
    )


def _build_results(context: ViewContext, settings: Settings, result: _FineTuningResult) -> Blocks:
    t, tuned, report = settings.t, result.tuned, result.tuned.report
    yield result.code
    if not tuned.has_learned:
        yield Note(t("error.loss_not_decreased"), "warning")
    if warning := t.format_counts(
        "train.excluded",
        truncated=result.probe_report.truncated_count,
        no_tokens=result.probe_report.skipped_count,
    ):
        yield Note(warning, "warning")
    figures = columns(
        [6, 5], _build_comparison_table(t, result), [results.build_loss_curve(t, tuned.losses, "loss")]
    )
    yield from attach_source([result.data_name, tuned.model.name], [figures])
    sentences = scores.get_input_settings(report, report.inputs[0])
    yield row(*model_actions.build_actions(context, settings, tuned, result.base, **sentences), gap="xsmall")
    yield from notices.report_skipped_lines(settings, t("train.skipped_rows"), result.skipped)

    def create_open_action(location: scores.WordIndex) -> Action:
        sentences = scores.get_input_settings(report, report.inputs[location[0]])
        return model_actions.create_open_action(
            tuned, page="predict", predict__tab="own", metric__label="", **sentences
        )

    if report.get_error_rows():
        label_names = [
            datasets.format_label(t, result.probe_report.probe.task, label) for label in report.labels
        ]
        yield heading(t("train.errors_title"))
        yield from scores.build_error_list(
            t,
            report,
            report.inputs,
            label_names,
            _MAX_LISTED_ERRORS,
            t("error_analysis.explain"),
            create_open_action,
        )
