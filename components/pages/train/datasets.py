"""The data for each training task, and its preview."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import bertlab
from bertlab.readers.files import Upload
from bertlab.training import datasets as training_datasets
from bertlab.training.datasets import Examples
from components.locales import Translator
from components.runtime.limits import estimate_size
from components.state.settings import Settings
from components.state.uploads import UploadKind
from components.views import notices
from components.views.blocks import Blocks, caption, table
from components.views.scores import truncate_text

_EXAMPLE_BYTES = 120
_PREVIEW_ROW_COUNT = 6
_MAX_PREVIEW_LABELS = 18


@dataclass(frozen=True, eq=False)
class Dataset:
    """A parsed file and its training examples. Creating the examples raises if the file is unusable."""

    source: Any  # the return value of the task's reader
    examples: Examples
    label_counts: Counter[str]
    skipped: dict[int, str]  # reason for each skipped row, by line number
    line_numbers: list[int]  # one per table row; empty for other sources

    @property
    def nbytes(self) -> int:
        """The estimated size. Texts count once, because `examples` shares them with `source`."""
        return (
            estimate_size(self.source)
            + estimate_size(self.examples.groups)
            + _EXAMPLE_BYTES * len(self.examples.inputs)
        )


def _create_dataset(source: Any, create_examples: Callable[[Any], Examples]) -> Dataset:
    examples = create_examples(source)
    label_counts = Counter(label for labels in examples.labels for label in labels if label is not None)
    if isinstance(source, bertlab.Table):
        return Dataset(source, examples, label_counts, source.skipped, source.lines)
    return Dataset(source, examples, label_counts, {}, [])


def _create_classification_dataset(rows: bertlab.Table) -> Dataset:
    return _create_dataset(rows, training_datasets.build_classification_examples)


def _read_next_sentence_dataset(file: Upload) -> Dataset:
    return _create_dataset(bertlab.read_text(file), training_datasets.build_next_sentence_examples)


def _read_tagging_dataset(file: Upload) -> Dataset:
    return _create_dataset(bertlab.read_tagged(file), training_datasets.build_tagging_examples)


@dataclass(frozen=True)
class TrainingTask:
    kind: UploadKind
    variable_name: str  # the variable that holds the data in "Show the code"
    reader: Callable[..., Any]
    trainer: Callable[..., Any]


def _create_upload_kind(task: str, read: Callable[[Any], Dataset], sample_pattern: str) -> UploadKind:
    return UploadKind(
        task, read, "train.upload", f"train.{task}_help", sample_pattern, has_columns=task == "classify"
    )


TASKS = {
    "classify": TrainingTask(
        _create_upload_kind("classify", _create_classification_dataset, "reviews.{}.tsv"),
        "table",
        bertlab.read_table,
        bertlab.train_classifier,
    ),
    "next_sentence": TrainingTask(
        _create_upload_kind("next_sentence", _read_next_sentence_dataset, "paragraphs.{}.txt"),
        "text",
        bertlab.read_text,
        bertlab.train_next_sentence,
    ),
    "tag": TrainingTask(
        _create_upload_kind("tag", _read_tagging_dataset, "tagged.{}.tsv"),
        "sentences",
        bertlab.read_tagged,
        bertlab.train_tagger,
    ),
}


def format_pooling(t: Translator, task: str, pooling: str) -> str:
    return t(f"train.word_{pooling}" if task == "tag" else f"train.text_{pooling}")


def format_label(t: Translator, task: str, label: str) -> str:
    if task == "next_sentence":
        return t("predict.is_next" if label == training_datasets.IS_NEXT else "predict.not_next")
    return label


def build_preview(settings: Settings, name: str, dataset: Dataset) -> Blocks:
    t, examples, task = settings.t, dataset.examples, dataset.examples.task
    most_common = dataset.label_counts.most_common(_MAX_PREVIEW_LABELS)
    label_summary = t("notice.comma").join(
        t("train.label_count", label=format_label(t, task, label), count=count)
        for label, count in most_common
    )
    yield caption(
        t(
            "train.data_summary",
            task=t(f"train.tab_{task}"),
            name=name,
            count=len(examples.inputs),
            class_count=len(dataset.label_counts),
            labels=label_summary,
        )
    )
    rows = []
    for item, labels in zip(examples.inputs[:_PREVIEW_ROW_COUNT], examples.labels, strict=False):
        if task == "tag":
            tagged = "  ".join(f"{word}/{tag or '_'}" for word, tag in zip(item, labels, strict=True))
            rows.append(("", [truncate_text(tagged, 200)]))
        else:
            rows.append(("", [*map(truncate_text, item), format_label(t, task, labels[0] or "")]))
    text_headers = [t("bar.a"), t("bar.b")][: len(examples.inputs[0])]
    preview_table = table(
        [t("train.words")] if task == "tag" else [*text_headers, t("train.label")], rows, text_column_count=3
    )
    preview_table.source = [name]
    yield preview_table
    yield from notices.report_skipped_lines(settings, t("train.skipped_rows"), dataset.skipped)
