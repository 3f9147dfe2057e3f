"""The results of a linear probe: its metrics, figures and misclassified examples."""

from dataclasses import dataclass

import plotly.graph_objects as go
from torch import Tensor

from bertlab.palette import SERIES_COLOURS
from bertlab.training.probe_training import ProbeReport
from components.locales import Translator
from components.pages.train import probe_inference
from components.pages.train.datasets import Dataset, format_label, format_pooling
from components.state.settings import Action, Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, head_map, notices, scores
from components.views.blocks import (
    Blocks,
    Chart,
    Download,
    Note,
    attach_source,
    caption,
    catch_input_errors,
    columns,
    detail,
    heading,
    row,
)
from components.views.charts import build_chart, escape_text
from components.views.scores import truncate_text

_MARKER_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross")
_LINE_STYLE = {"width": 3, "color": SERIES_COLOURS[0]}
_MAX_LISTED_ERRORS = 8
_MAX_TRANSITIONS_HEIGHT = 560


@dataclass(frozen=True, eq=False)
class ProbeResult:
    data_name: str
    dataset: Dataset
    report: ProbeReport

    def describe_source(self, t: Translator) -> list[str]:
        """Return the data name and a description of the model, interventions and probe options."""
        probe, options = self.report.probe, self.report.probe.settings
        crf_suffix = " · CRF" if options.crf else ""
        probe_text = f"{format_pooling(t, probe.task, options.pooling)} · L{options.layer}{crf_suffix}"
        return [self.data_name, f"{t.describe_model(probe.model_name, probe.interventions)} · {probe_text}"]

    def get_label_names(self, t: Translator) -> list[str]:
        return [format_label(t, self.report.probe.task, label) for label in self.report.probe.labels]

    def get_excerpt(self, location: tuple[int, int]) -> str:
        return scores.get_excerpt(self.report, self.dataset.examples.inputs, location)


def build_blocks(
    context: ViewContext, settings: Settings, result: ProbeResult, is_previous: bool = False
) -> Blocks:
    t, report, source = settings.t, result.report, result.describe_source(settings.t)
    if is_previous:
        yield heading(t("train.stale_result", name=source[0], model=source[1]))
    else:
        yield detail(t("train.provenance", name=source[0], model=source[1]))
    if warning := t.format_counts(
        "train.excluded", truncated=report.truncated_count, no_tokens=report.skipped_count
    ):
        yield Note(warning, "warning")
    yield from attach_source(source, _build_figures(context, settings, result))
    yield from _build_error_list(settings, result)


def _build_figures(context: ViewContext, settings: Settings, result: ProbeResult) -> Blocks:
    t, report, probe = settings.t, result.report, result.report.probe
    label_names = result.get_label_names(t)
    inference_blocks = catch_input_errors(
        probe_inference.build_inference_form(
            context, settings, probe, f"try-{probe.task}", f"train.{probe.task}.trial_text"
        )
    )
    downloads = row(
        Download(t("train.save_layer"), f"{probe.task}.safetensors", lambda: [probe.to_bytes()]),
        scores.build_predictions_download(
            t, report, result.dataset.examples.inputs, result.dataset.line_numbers
        ),
    )
    accuracy_blocks = [*_build_accuracy(settings, result), *inference_blocks]
    loss_blocks: Blocks = [build_loss_curve(t, report.losses, "loss"), downloads]
    if probe.crf:  # beside the accuracy, so that the whole matrix is on the first screen
        transition_blocks = _build_transitions(t, probe.crf.transitions, label_names)
        yield columns([5, 6], [*accuracy_blocks, *loss_blocks], transition_blocks, gap="small")
    else:
        yield columns([6, 5], accuracy_blocks, loss_blocks)

    height = 330 if len(label_names) < 8 else 520
    confusion_matrix = scores.build_confusion_matrix(t, report, label_names, t("train.confusion"), height)
    yield columns(
        [1, 1],
        [heading(t("train.confusion_title")), confusion_matrix],
        _build_feature_scatter(t, result, height - 30),
    )


def _build_transitions(t: Translator, transitions: Tensor, label_names: list[str]) -> Blocks:
    yield heading(t("train.transitions_title"))
    yield canvas_figures.build_heatmap(
        "transitions",
        t("train.transitions"),
        transitions,
        canvas_figures.build_label_axis(t("train.from"), label_names),
        canvas_figures.build_label_axis(t("train.to"), label_names),
        limit=canvas_figures.compute_full_limit(transitions),
        height=min(_MAX_TRANSITIONS_HEIGHT, 170 + 15 * len(label_names)),
        has_column_names=True,
    )


def _build_accuracy(settings: Settings, result: ProbeResult) -> Blocks:
    t, report = settings.t, result.report
    values = {
        "train.accuracy": report.test_accuracy,
        "train.without_crf": report.linear_accuracy,
        "train.pretrained": report.pretrained_accuracy,
        "train.entity_f1": report.entity_f1,
        "train.majority_baseline": report.baseline,
    }
    yield scores.build_accuracy_bars(t, t("train.test_title"), values)
    low, high = report.interval
    message_args = {
        "train": report.train_count,
        "test": len(report.targets),
        "low": low,
        "high": high,
    }
    yield caption(
        t("train.interval_words" if report.probe.task == "tag" else "train.interval", **message_args)
    )
    yield from notices.report_skipped_lines(settings, t("train.skipped_rows"), result.dataset.skipped)


def build_loss_curve(t: Translator, losses: list[float], key: str) -> Chart:
    line = go.Scatter(y=losses, mode="lines", line=_LINE_STYLE, hovertemplate="%{y:.4f}<extra></extra>")
    layout = {"xaxis_title": t("train.step"), "yaxis": {"title": t("train.loss"), "rangemode": "tozero"}}
    return build_chart(key, t("train.loss"), go.Figure(line, layout), 270)


def build_layer_accuracy_curve(
    t: Translator, result: ProbeResult, layer_count: int, accuracies: list[float]
) -> Blocks:
    line = go.Scatter(
        y=accuracies, mode="lines+markers", line=_LINE_STYLE, hovertemplate="L%{x}: %{y:.4f}<extra></extra>"
    )
    x_axis = {"title": t("bar.layer"), "dtick": 1, "range": [-0.3, layer_count - 0.7], "tickprefix": "L"}
    figure = go.Figure(line, {"xaxis": x_axis, "yaxis": {"title": t("heads.accuracy"), "tickformat": ".1~%"}})
    probe = result.report.probe
    source = [result.data_name, t.describe_model(probe.model_name, probe.interventions)]
    yield from attach_source(source, [build_chart("by-layer", t("train.by_layer_title"), figure, 320)])
    yield caption(t("train.by_layer_caption"))


def _build_feature_scatter(t: Translator, result: ProbeResult, height: int) -> Blocks:
    report, label_names = result.report, result.get_label_names(t)
    true_labels, locations = report.targets[:: report.plot_stride], report.row_indices[:: report.plot_stride]
    scatters = []
    for label in true_labels.unique().tolist():
        indices = (true_labels == label).nonzero()[:, 0].tolist()
        scatters.append(
            go.Scatter(
                name=escape_text(label_names[label]),
                x=report.points[indices, 0].tolist(),
                y=report.points[indices, -1].tolist(),
                text=[
                    escape_text(truncate_text(result.get_excerpt(locations[index]), 70)) for index in indices
                ],
                mode="markers",
                hoverinfo="text+name",
                marker={
                    "color": SERIES_COLOURS[label % len(SERIES_COLOURS)],
                    "symbol": _MARKER_SYMBOLS[label % len(_MARKER_SYMBOLS)],
                    "size": 9,
                },
            )
        )
    hidden_axis = {"showticklabels": False, "zeroline": False, "showgrid": False}
    yield heading(t("train.projection_title"))
    yield build_chart(
        "feature-map",
        t("train.projection_title"),
        go.Figure(scatters, {"xaxis": hidden_axis, "yaxis": hidden_axis}),
        height,
    )
    yield caption(t("train.projection_caption", count=len(true_labels)))


def _build_error_list(settings: Settings, result: ProbeResult) -> Blocks:
    t, report, inputs = settings.t, result.report, result.dataset.examples.inputs

    def create_open_action(location: scores.WordIndex) -> Action:
        return head_map.open_head(
            settings.layer, settings.head, **scores.get_input_settings(report, inputs[location[0]])
        )

    yield heading(t("train.errors_title"))
    if report.is_correct.all():
        yield detail(t("train.no_errors"))
    yield from scores.build_error_list(
        t,
        report,
        inputs,
        result.get_label_names(t),
        _MAX_LISTED_ERRORS,
        t("train.open_attention"),
        create_open_action,
    )
