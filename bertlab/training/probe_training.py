"""Train a probe on extracted features, and evaluate it on the test split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bertlab.analysis.geometry import project_pca
from bertlab.engine.batches import Progress
from bertlab.errors import InputError
from bertlab.model import Model
from bertlab.training.classification_metrics import ClassificationMetrics
from bertlab.training.datasets import IS_NEXT, NOT_NEXT, Examples, split_examples
from bertlab.training.features import Features
from bertlab.training.probe import Probe, ProbeSettings, compute_fingerprint
from bertlab.training.probe_optimizer import FitResult, fit_probe
from bertlab.training.word_segmentation import infer_segmentation_rules

_MAX_PLOTTED_ROWS = 600  # test rows in the PCA plot


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProbeReport(ClassificationMetrics):
    """Metrics on the test rows (inputs or, in tagging, words). Exceptions: `losses` and `train_count`."""

    probe: Probe
    losses: list[float]
    train_count: int
    baseline: float  # accuracy of always predicting the majority training label
    points: Tensor  # (row, 2): principal components, for every `plot_stride`-th row
    plot_stride: int
    truncated_count: int  # inputs truncated to the model's maximum length
    skipped_count: int  # rows skipped because they have no tokens
    linear_accuracy: float | None = None  # with a CRF: that of the layer trained without it
    pretrained_accuracy: float | None = None  # for next sentence: that of the checkpoint's own head

    @property
    def test_accuracy(self) -> float:
        return self.accuracy


@dataclass(frozen=True, eq=False)
class _Split:
    """The rows of a subset of inputs that have both tokens and a label."""

    rows: list[int]
    row_indices: list[tuple[int, int]]
    labels: Tensor
    lengths: list[int]

    @classmethod
    def from_inputs(cls, examples: Examples, features: Features, inputs: Sequence[int]) -> "_Split":
        has_tokens, label_ids = (
            features.has_tokens.tolist(),
            {label: i for i, label in enumerate(examples.classes)},
        )
        rows, row_indices, labels, lengths = [], [], [], []
        for input_index in inputs:
            labelled_rows = enumerate(
                zip(features.get_rows(input_index), examples.labels[input_index], strict=True)
            )
            valid_rows = [
                (row, word, label_ids[label])
                for word, (row, label) in labelled_rows
                if has_tokens[row] and label is not None
            ]
            rows += [row for row, _, _ in valid_rows]
            row_indices += [(input_index, word) for _, word, _ in valid_rows]
            labels += [label for _, _, label in valid_rows]
            lengths += [len(valid_rows)] * bool(valid_rows)
        if not rows:
            raise InputError("too_few_rows")
        return cls(rows, row_indices, torch.tensor(labels), lengths)


def _split_train_test(examples: Examples, seed: int) -> tuple[list[int], list[int]]:
    return split_examples(examples, range(len(examples.inputs)), seed)


def _compute_accuracy(fitted: FitResult, values: Tensor, labels: Tensor) -> float:
    return int(((values @ fitted.weight.T + fitted.bias).argmax(dim=1) == labels).sum()) / len(labels)


def train_probe(
    model: Model,
    examples: Examples,
    features: Features,
    settings: ProbeSettings,
    progress: Progress | None = None,
) -> ProbeReport:
    """Train and evaluate a probe. `progress` receives the losses so far."""
    train, test = (
        _Split.from_inputs(examples, features, indices)
        for indices in _split_train_test(examples, settings.seed)
    )
    values = features.read_layer(settings.layer, settings.pooling)
    values, test_values = values[train.rows], values[test.rows]
    classes = examples.classes

    def on_step(fraction: float, losses: list[float]) -> None:
        if progress:
            progress(fraction, list(losses))

    linear_result, crf_result = fit_probe(
        values, train.labels, len(classes), settings.penalty, on_step, train.lengths if settings.crf else None
    )
    final = crf_result or linear_result
    probe = Probe(
        task=examples.task,
        labels=classes,
        weight=final.weight,
        bias=final.bias,
        crf=final.crf,
        settings=settings,
        interventions=features.interventions,
        model_name=model.name,
        model_fingerprint=compute_fingerprint(model),
        expects_pairs=not features.is_word_level and len(examples.inputs[0]) == 2,
        segmentation_rules=infer_segmentation_rules(examples.inputs) if features.is_word_level else [],
    )
    predicted, probabilities = probe.classify_features(test_values, test.lengths)
    stride = len(test_values) // _MAX_PLOTTED_ROWS + 1
    report = ProbeReport(
        labels=classes,
        is_word_level=features.is_word_level,
        row_indices=test.row_indices,
        targets=test.labels,
        predicted=predicted,
        confidence=probabilities.gather(1, predicted[:, None])[:, 0],
        probe=probe,
        losses=final.losses,
        train_count=len(train.rows),
        baseline=float((test.labels == train.labels.mode().values).double().mean()),
        points=project_pca(test_values[::stride])[0],
        plot_stride=stride,
        truncated_count=features.truncated_count,
        skipped_count=int((~features.has_tokens).sum()),
        linear_accuracy=_compute_accuracy(linear_result, test_values, test.labels) if crf_result else None,
    )
    if examples.task == "next_sentence" and "next_sentence" in model.output_heads:
        first_tokens = features.read_layer(model.layer_count - 1, "cls")[test.rows, None]
        logits = model.output_heads["next_sentence"](first_tokens).logits
        head_predictions = torch.tensor([classes.index(IS_NEXT), classes.index(NOT_NEXT)])[
            logits.argmax(dim=1).cpu()
        ]
        return replace(report, pretrained_accuracy=float((head_predictions == test.labels).double().mean()))
    return report


def compute_accuracy_by_layer(
    examples: Examples, features: Features, settings: ProbeSettings, progress: Progress | None = None
) -> list[float]:
    """Return a linear probe's accuracy at each layer, validated on 20% of the training rows."""
    splits = split_examples(examples, _split_train_test(examples, settings.seed)[0], settings.seed)
    train, validation = (_Split.from_inputs(examples, features, indices) for indices in splits)
    accuracies: list[float] = []

    def on_step(fraction: float, _: list[float]) -> None:
        if progress:
            progress((len(accuracies) + fraction) / features.layers, list(accuracies) or None)

    for layer in range(features.layers):
        values = features.read_layer(layer, settings.pooling)
        values, validation_values = values[train.rows], values[validation.rows]
        fitted, _ = fit_probe(values, train.labels, len(examples.classes), settings.penalty, on_step)
        accuracies.append(_compute_accuracy(fitted, validation_values, validation.labels))
    return accuracies
