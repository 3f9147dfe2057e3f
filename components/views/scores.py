"""Classification results: the confusion matrix, the misclassified examples and a CSV of all predictions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from bertlab.training.classification_metrics import ClassificationMetrics
from components.locales import Translator, format_percent
from components.state.settings import Action
from components.views import canvas_figures
from components.views.blocks import Blocks, Button, CanvasFigure, Download, detail, row
from components.views.spreadsheet import to_csv

Inputs = Sequence[tuple[str, ...]]
WordIndex = tuple[int, int]  # (input index, word index)


def truncate_text(text: str, max_length: int = 140) -> str:
    return text if len(text) <= max_length else text[:max_length] + "…"


def get_excerpt(scores: ClassificationMetrics, inputs: Inputs, word_index: WordIndex) -> str:
    item, word = inputs[word_index[0]], word_index[1]
    if not scores.is_word_level:
        return truncate_text(" / ".join(item))
    return " ".join([*item[max(0, word - 6) : word], f"«{item[word]}»", *item[word + 1 : word + 7]])


def get_input_settings(scores: ClassificationMetrics, item: tuple[str, ...]) -> dict[str, Any]:
    """Return the settings that open `item` as the current input."""
    a, b = (" ".join(item), "") if scores.is_word_level else (*item, "")[:2]
    return {"a": a, "b": b, "masked_positions": ()}


def build_confusion_matrix(
    t: Translator, scores: ClassificationMetrics, label_names: list[str], title: str, height: int
) -> CanvasFigure:
    axes = (
        canvas_figures.build_label_axis(t("train.true"), label_names),
        canvas_figures.build_label_axis(t("train.predicted"), label_names),
    )
    counts = scores.confusion
    return canvas_figures.build_heatmap(
        "confusion",
        title,
        counts,
        *axes,
        limit=int(counts.max()),
        signed=False,
        height=height,
        digits=0,
        linear=True,
        has_column_names=True,
    )


def build_error_list(
    t: Translator,
    scores: ClassificationMetrics,
    inputs: Inputs,
    label_names: list[str],
    max_count: int,
    button_label: str,
    get_action: Callable[[WordIndex], Action],
) -> Blocks:
    """Yield the `max_count` most confident errors, each with a button that runs `get_action`'s result."""
    error_indices = scores.get_error_rows()[:max_count]
    for index in error_indices:
        text = t(
            "train.error_row",
            text=get_excerpt(scores, inputs, scores.row_indices[index]),
            true=label_names[scores.targets[index]],
            predicted=label_names[scores.predicted[index]],
            probability=format_percent(float(scores.confidence[index])),
        )
        yield row(
            Button(button_label, get_action(scores.row_indices[index]), f"mistake-{index}"), detail(text)
        )


def _iter_rows(
    scores: ClassificationMetrics, inputs: Inputs, line_numbers: Sequence[int]
) -> Iterator[list[object]]:
    input_columns = ["sentence", "word"] if scores.is_word_level else ["text", "text_b"][: len(inputs[0])]
    yield [*input_columns, "label", "predicted", "probability", *(["line"] if line_numbers else [])]
    results = zip(scores.targets.tolist(), scores.predicted.tolist(), scores.confidence.tolist(), strict=True)
    for (input_index, word), (true, predicted, probability) in zip(scores.row_indices, results, strict=True):
        texts = [input_index, inputs[input_index][word]] if scores.is_word_level else inputs[input_index]
        labels = scores.labels[true], scores.labels[predicted]
        yield [*texts, *labels, round(probability, 6), *line_numbers[input_index : input_index + 1]]


def build_predictions_download(
    t: Translator, scores: ClassificationMetrics, inputs: Inputs, line_numbers: Sequence[int]
) -> Download:
    """Return the CSV of all predictions. For a table, `line_numbers` locate `inputs` in the user's file."""
    title = t("train.save_predictions")
    return Download(title, "predictions.csv", lambda: to_csv(_iter_rows(scores, inputs, line_numbers)))


def build_accuracy_bars(t: Translator, title: str, values: dict[str, float | None]) -> CanvasFigure:
    """`values` are by locale key. The first is highlighted, and those that are None are omitted."""
    rows = [
        canvas_figures.Bar(t(key), value, index == 0)
        for index, (key, value) in enumerate(values.items())
        if value is not None
    ]
    return canvas_figures.build_bar_chart("accuracy", [canvas_figures.BarGroup(title, rows)], as_percent=True)
