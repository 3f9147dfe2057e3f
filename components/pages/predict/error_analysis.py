"""Error analysis: a fine-tuned model's accuracy on a labelled file, and its most confident errors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial

import bertlab
from bertlab import predictions
from bertlab.engine.batches import Progress, align_word_ids, encode_words, scale_progress
from bertlab.errors import InputError
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.readers.files import Upload
from bertlab.training import evaluation
from bertlab.training.datasets import LabelledData, convert_sentences, convert_table
from bertlab.training.evaluation import Evaluation, Predictions
from components.locales import format_percent
from components.pages.predict import label_mapping_controls
from components.runtime import compute
from components.state.settings import Action, Settings, set_values
from components.state.uploads import UploadKind
from components.state.view_context import ViewContext
from components.views import codegen, notices, scores, tasks
from components.views.blocks import (
    Blocks,
    Button,
    FileStatus,
    Headline,
    Note,
    Task,
    attach_source,
    caption,
    columns,
    detail,
    heading,
)
from components.views.codegen import Call, Code, Variable
from components.views.figure_sources import get_source_lines
from components.views.held_out import HeldOutRows, find_held_out_rows

_ERRORS_PER_PAGE = 10  # listed initially, and added by each click on the "more" button
_AUTO_START_MAX_SECONDS = 3  # a task with a shorter estimate starts without a click


@dataclass(frozen=True, eq=False)
class _LabelledFile:
    rows: LabelledData
    classes: list[str]
    skipped: dict[int, str]  # reason for each skipped row, by line number
    line_numbers: list[int]  # one per table row; empty for a tagged file


def _convert_table(table: bertlab.Table) -> _LabelledFile:
    rows = convert_table(table)
    return _LabelledFile(rows, label_mapping_controls.get_classes(rows), table.skipped, table.lines)


def _read_tagged_file(file: Upload) -> _LabelledFile:
    rows = convert_sentences(bertlab.read_tagged(file))
    return _LabelledFile(rows, label_mapping_controls.get_classes(rows), {}, [])


TABLE_UPLOAD = UploadKind(
    "labelled",
    _convert_table,
    "error_analysis.upload",
    "train.classify_help",
    "reviews.{}.tsv",
    has_columns=True,
)
TAGGED_UPLOAD = UploadKind(
    "tagged", _read_tagged_file, "error_analysis.upload", "train.tag_help", "tagged.{}.tsv"
)


@dataclass(frozen=True, eq=False)
class _DataSource:
    id: Hashable
    digest: str
    name: str
    file: _LabelledFile
    variable: Variable
    is_sample: bool = False


def _get_source(
    context: ViewContext, settings: Settings, kind: UploadKind, held_out: HeldOutRows | None
) -> _DataSource:
    """Return the data to evaluate: the uploaded file, or else the bundled sample.

    For a model fine-tuned in this session, its test split replaces the sample and its own training file.
    """
    upload = context.workspace.get_file(kind, settings)
    if held_out and (upload is None or upload.id == held_out.source_id):
        source_id, name = (
            (context.identity, "held out"),
            settings.t("error_analysis.held_out", name=held_out.source_name),
        )
        file = compute.get_or_compute(source_id, lambda: _convert_table(held_out.table))
        return _DataSource(
            source_id, context.identity[0], name, file, Variable("held_out", lambda: None, held_out.code)
        )
    data = notices.get_active_data(context, settings, kind)
    variable = codegen.bind_file(
        "data", data, bertlab.read_tagged if kind is TAGGED_UPLOAD else bertlab.read_table, None
    )
    return _DataSource(
        data.id, data.digest, notices.get_data_name(data, settings), data.content, variable, data.is_bundled
    )


def get_upload_kind(context: ViewContext) -> UploadKind:
    return TAGGED_UPLOAD if evaluation.is_tagger(context.model) else TABLE_UPLOAD


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, held_out = settings.t, find_held_out_rows(context)
    kind, model_labels = get_upload_kind(context), predictions.get_label_names(context.model)
    data = _get_source(context, settings, kind, held_out)
    file = data.file
    mapper = label_mapping_controls.LabelMapper(data.digest, file.classes, model_labels)
    mapping = mapper.get_mapping(settings)
    is_mapped = len(mapping) == len(file.classes)
    if data.is_sample and not is_mapped:  # the sample is for a different task
        yield Headline(t("error_analysis.headline_no_file"), "error_analysis")
        yield detail(t("error_analysis.prompt", names=", ".join(model_labels[:12])))
        yield FileStatus(kind)
        return
    task = _create_task(context, settings, data)
    outputs = tasks.get_result(context, task) if is_mapped else None
    result, baseline, metrics_error = None, None, None
    try:
        if outputs:
            result, baseline = _get_evaluations(task, outputs, file.rows, mapping)
    except InputError as error:  # every label is excluded; the mapping's controls must remain visible
        metrics_error = error

    yield Headline(_format_headline(settings, result, baseline), "error_analysis")
    yield detail(t("error_analysis.file_summary", name=data.name, count=len(file.rows.inputs)))
    yield FileStatus(kind, t("error_analysis.held_out", name=held_out.source_name) if held_out else "")
    yield from notices.report_unknown_tokens(context, settings, data.id, file.rows.sample_texts)
    if held_out and (seen_count := sum(item in held_out.training_inputs for item in file.rows.inputs)):
        yield Note(t("error_analysis.training_overlap", count=seen_count), "warning")
    if is_mapped:
        keywords = context.interventions.to_nondefault_keywords()
        model = codegen.bind_model(context)
        yield Code("{}", Call(bertlab.evaluate, model, data.variable, labels=mapping, **keywords))
        yield replace(task, is_done=outputs is not None)
    if result:
        source = [data.name, *get_source_lines(context, settings, include_sentences=False)]
        yield from attach_source(source, _build_results(context, settings, file, result, baseline))
    yield from label_mapping_controls.build_blocks(settings, mapper)
    if metrics_error:
        raise metrics_error
    yield from notices.report_skipped_lines(settings, t("train.skipped_rows"), file.skipped)


def _format_headline(settings: Settings, result: Evaluation | None, baseline: Evaluation | None) -> str:
    t = settings.t
    if result is None:
        return t("error_analysis.headline_question")
    count_key = "error_analysis.word_count" if result.is_word_level else "error_analysis.input_count"
    total, error_count = t(count_key, count=len(result.targets)), int((~result.is_correct).sum())
    key = "error_analysis.headline_errors" if error_count else "error_analysis.headline_no_errors"
    finding = t(key, error_count=error_count, total=total, accuracy=result.accuracy)
    if baseline is None:
        return finding
    return t("predict.headline_baseline", finding=finding, summary=format_percent(baseline.accuracy))


def _create_task(context: ViewContext, settings: Settings, data: _DataSource) -> Task:
    rows = data.file.rows
    mean_length = tasks.get_mean_token_count(context, data.id, rows.sample_texts)
    seconds = tasks.estimate_seconds(
        context, mean_length * len(rows.inputs) * context.model.layer_count, mean_length
    )
    cached_outputs = context.workspace.get_result("mistakes", (context.identity, data.id, NO_INTERVENTIONS))
    baseline_output = cached_outputs[0] if cached_outputs else None
    seconds *= (context.interventions != NO_INTERVENTIONS) + (baseline_output is None)
    return Task(
        "mistakes",
        (context.identity, data.id, context.interventions),
        partial(_run_inference, context, rows, baseline_output),
        settings.t("error_analysis.run"),
        seconds,
        is_automatic=seconds < _AUTO_START_MAX_SECONDS,
    )


def _get_evaluations(
    task: Task, outputs: list[Predictions], rows: LabelledData, mapping: label_mapping_controls.LabelMapping
) -> tuple[Evaluation, Evaluation | None]:
    """Return the model's evaluation, and the baseline model's if there are interventions."""
    evaluations = compute.get_or_compute(
        (task.key, *mapping.items()), lambda: [output.compute_metrics(rows, mapping) for output in outputs]
    )
    return evaluations[-1], evaluations[0] if len(evaluations) > 1 else None


def _run_inference(
    context: ViewContext, rows: LabelledData, baseline_output: Predictions | None, progress: Progress
) -> list[Predictions]:
    """Return the baseline model's output, followed by the output with interventions if there are any.

    A cached `baseline_output` is reused instead of recomputed.
    """
    interventions = context.interventions.to_nondefault_keywords()
    baseline_fraction = 0 if baseline_output else 0.5 if interventions else 1
    outputs = [
        baseline_output
        or evaluation.predict_labels(context.model, rows, scale_progress(progress, 0, baseline_fraction))
    ]
    if interventions:
        outputs.append(
            evaluation.predict_labels(
                context.model, rows, scale_progress(progress, baseline_fraction, 1), **interventions
            )
        )
    return outputs


def _build_accuracy(settings: Settings, result: Evaluation, baseline: Evaluation | None) -> Blocks:
    t, (low, high) = settings.t, result.interval
    values = {
        "train.accuracy": result.accuracy,
        "error_analysis.baseline": baseline.accuracy if baseline else None,
        "train.entity_f1": result.entity_f1,
        "train.majority_baseline": int(result.targets.bincount().max()) / len(result.targets),
    }
    title = t(
        "error_analysis.correct_word_count" if result.is_word_level else "error_analysis.correct_count",
        correct_count=int(result.is_correct.sum()),
        count=len(result.targets),
    )
    yield scores.build_accuracy_bars(t, title, values)
    yield caption(t("error_analysis.interval", low=low, high=high))
    if baseline:
        fixed_count = int((result.is_correct & ~baseline.is_correct).sum())
        regressed_count = int((baseline.is_correct & ~result.is_correct).sum())
        yield Note(
            t("error_analysis.intervention_effect", fixed_count=fixed_count, regression_count=regressed_count)
        )
    if warning := t.format_counts(
        "error_analysis.excluded", truncated=result.truncated_count, rows=result.skipped_count
    ):
        yield Note(warning, "warning")


def _create_open_action(context: ViewContext, result: Evaluation, location: scores.WordIndex) -> Action:
    item = result.inputs[location[0]]

    def open_example(settings: Settings) -> Settings:
        settings = settings.with_values(
            **scores.get_input_settings(result, item),
            predict__tab="own",
            metric__label="",
            metric__kind="",
            predict__replaced_position=None,
        )
        if not result.is_word_level:
            return settings
        word_ids = align_word_ids(context.model, list(item), encode_words(context.model, list(item)))
        return settings.with_values(token=word_ids.index(location[1]))

    return open_example


def _build_results(
    context: ViewContext,
    settings: Settings,
    file: _LabelledFile,
    result: Evaluation,
    baseline: Evaluation | None,
) -> Blocks:
    t, label_names, error_count = settings.t, result.labels, int((~result.is_correct).sum())
    download_button = scores.build_predictions_download(t, result, result.inputs, file.line_numbers)
    confusion_matrix = scores.build_confusion_matrix(
        t, result, label_names, t("error_analysis.confusion"), 190 if len(label_names) < 5 else 400
    )
    accuracy_blocks = list(_build_accuracy(settings, result, baseline))
    if not error_count:
        yield columns([1, 1], [*accuracy_blocks, download_button], [confusion_matrix])
        return
    error_blocks = [
        heading(
            t("error_analysis.title" if error_count > 1 else "error_analysis.title_one", count=error_count)
        ),
        *scores.build_error_list(
            t,
            result,
            result.inputs,
            label_names,
            settings.predict.error_count,
            t("error_analysis.explain"),
            partial(_create_open_action, context, result),
        ),
    ]
    if settings.predict.error_count < min(error_count, 20 * _ERRORS_PER_PAGE):
        error_blocks.append(
            Button(
                t("error_analysis.show_more"),
                set_values(predict__error_count=settings.predict.error_count + _ERRORS_PER_PAGE),
                "more",
                "tertiary",
            )
        )
    yield columns(
        [2, 3],
        [*accuracy_blocks, confusion_matrix, download_button],
        error_blocks,
    )
