"""Inference on new text with a linear probe, either trained in this session or uploaded as a file."""

from bertlab.encoding import MAX_TOKENS
from bertlab.training.api import parse_input
from bertlab.training.probe import Probe, read_probe
from components.pages.train.datasets import format_label
from components.runtime import compute
from components.state.settings import Settings
from components.state.uploads import UploadKind
from components.state.view_context import ViewContext
from components.views import canvas_figures, controls
from components.views.blocks import Blocks, TaggedWords, attach_source, catch_input_errors, detail, row, stack
from components.views.canvas_figures import Bar, BarGroup

PROBE_UPLOAD = UploadKind(
    "saved-layer",
    read_probe,
    "train.open_layer",
    "train.open_layer_help",
    is_binary=True,
    check_model=Probe.check_model,
)
_MAX_VISIBLE_LABELS = 6


def build_uploaded_probe(context: ViewContext, settings: Settings) -> Blocks:
    if data := context.workspace.get_file(PROBE_UPLOAD, settings):
        probe = data.content
        model_title = settings.t.describe_model(probe.model_name, probe.interventions)
        inference_blocks = attach_source(
            [data.file.name, model_title],
            catch_input_errors(
                build_inference_form(context, settings, probe, "try-opened", "train.trial_text")
            ),
        )
        yield stack(
            [detail(settings.t("train.opened", name=data.file.name, model=model_title)), *inference_blocks],
            "box",
        )


def build_inference_form(
    context: ViewContext, settings: Settings, probe: Probe, key: str, setting_path: str
) -> Blocks:
    """Yield the text inputs and the prediction of `probe`. The setting at `setting_path` holds the text."""
    probe.check_model(context.model)
    t, labels = settings.t, {setting_path: settings.t("train.trial_text")}
    if probe.expects_pairs:
        labels[f"{setting_path}_b"] = t("train.trial_second_text")
    yield row(
        *(controls.text_input(settings, path, label, placeholder=label) for path, label in labels.items())
    )
    texts = [settings.get_value(path) for path in labels]
    if not all(text.strip() for text in texts):
        return
    if any(truncated_counts := context.with_input(*texts).encoding.truncated_counts):
        yield detail(t.format_truncation(min(MAX_TOKENS, context.model.max_tokens), truncated_counts))
    item = parse_input(context.model, probe, texts if probe.expects_pairs else texts[0])
    (predicted_labels,), probabilities = compute.get_or_compute(
        (context.identity, probe, item), lambda: probe.predict_labels(context.model, [item])
    )
    if probe.task == "tag":
        yield TaggedWords(list(zip(item, predicted_labels, strict=True)))
        return
    values, top_indices = probabilities[0].topk(min(_MAX_VISIBLE_LABELS, len(probe.labels)))
    rows = [
        Bar(format_label(t, probe.task, probe.labels[index]), value)
        for index, value in zip(top_indices.tolist(), values.tolist(), strict=True)
    ]
    yield canvas_figures.build_bar_chart(
        f"{key}-result", [BarGroup(t("predict.probability"), rows)], as_percent=True
    )
