"""Classification metrics from predicted and true labels."""

from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from bertlab.analysis.confidence_intervals import compute_wilson_interval
from bertlab.readers.conll import is_entity_scheme
from bertlab.training.entities import compute_entity_f1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassificationMetrics:
    """Targets and predictions by row. A row is an input or, in tagging, a word."""

    labels: list[str]
    is_word_level: bool
    row_indices: list[tuple[int, int]]  # (input index, word index) for each row
    targets: Tensor  # (row,): indices into `labels`
    predicted: Tensor
    confidence: Tensor  # (row,): the probability of the predicted label

    @property
    def is_correct(self) -> Tensor:
        return self.targets == self.predicted

    @property
    def accuracy(self) -> float:
        return int(self.is_correct.sum()) / len(self.targets)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the accuracy."""
        return compute_wilson_interval(int(self.is_correct.sum()), len(self.targets))

    @property
    def confusion(self) -> Tensor:
        """The confusion matrix of counts, shape (true label, predicted label)."""
        label_count = len(self.labels)
        return torch.bincount(self.targets * label_count + self.predicted, minlength=label_count**2).view(
            label_count, label_count
        )

    @property
    def entity_f1(self) -> float | None:
        """The entity-level F1 score, or None unless the labels are word-level entity tags."""
        if not self.is_word_level or not is_entity_scheme(self.labels):
            return None
        lengths = [
            len(list(words)) for _, words in groupby(input_index for input_index, _ in self.row_indices)
        ]
        targets, predicted = (
            [[self.labels[index] for index in sentence.tolist()] for sentence in tags.split(lengths)]
            for tags in (self.targets, self.predicted)
        )
        return compute_entity_f1(targets, predicted)

    def get_error_rows(self) -> list[int]:
        """Return the indices of the misclassified rows, by descending confidence."""
        rows = (~self.is_correct).nonzero()[:, 0]
        return rows[self.confidence[rows].argsort(descending=True, stable=True)].tolist()
