"""Evaluate a fine-tuned model on labelled data, storing only one label and probability per row."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bertlab import predictions
from bertlab.engine.batches import Batch, Progress, iter_batches
from bertlab.errors import InputError, check_choice, check_type, warn, warn_if_truncated
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.readers.table import Table
from bertlab.readers.treebanks import Sentence
from bertlab.training import label_mapping
from bertlab.training.classification_metrics import ClassificationMetrics
from bertlab.training.datasets import LabelledData, convert_sentences, convert_table
from bertlab.training.features import (
    build_token_mask,
    compute_row_offsets,
    encode_inputs,
    select_first_subwords,
)

EvaluationData = Table | Sequence[Sentence]
_NO_LABEL = -1


@dataclass(frozen=True)
class Misclassification:
    row: int  # the index of the table row or, for a tagger, of the sentence
    texts: tuple[str, ...]  # the text or pair; for a tagger, the sentence's words
    word_index: int  # for a tagger, an index into `texts`
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(ClassificationMetrics):
    inputs: list[tuple[str, ...]]
    match: dict[str, str]  # from the file's labels to the model's
    truncated_count: int  # inputs truncated to the model's maximum length
    skipped_count: int  # rows with no token, or with a label that maps to None

    def __repr__(self) -> str:
        return f"<Evaluation: {int(self.is_correct.sum()):,} of {len(self.targets):,} right>"

    @property
    def mistakes(self) -> list[Misclassification]:
        """The misclassified rows, by descending confidence."""
        return [
            Misclassification(
                row=self.row_indices[row][0],
                texts=self.inputs[self.row_indices[row][0]],
                word_index=self.row_indices[row][1],
                label=self.labels[self.targets[row]],
                predicted=self.labels[self.predicted[row]],
                probability=float(self.confidence[row]),
            )
            for row in self.get_error_rows()
        ]


@dataclass(frozen=True, eq=False)
class Predictions:
    """The model's prediction for each row, which can be scored again with another label mapping."""

    labels: list[str]
    predicted: Tensor  # −1 for a row with no token
    confidence: Tensor
    truncated_count: int

    def compute_metrics(self, data: LabelledData, label_map: Mapping[str, str | None]) -> Evaluation:
        mapped_labels = {label: name for label, name in label_map.items() if name is not None}
        label_ids = {label: self.labels.index(name) for label, name in mapped_labels.items()}
        rows = [
            (input_index, word, label)
            for input_index, labels in enumerate(data.labels)
            for word, label in enumerate(labels)
        ]
        targets = torch.tensor([label_ids.get(label or "", _NO_LABEL) for _, _, label in rows])
        is_valid = (targets != _NO_LABEL) & (self.predicted != _NO_LABEL)
        if not is_valid.any():
            raise InputError("no_mapped_rows")
        return Evaluation(
            labels=self.labels,
            is_word_level=data.task == "tag",
            row_indices=[rows[row][:2] for row in is_valid.nonzero()[:, 0].tolist()],
            targets=targets[is_valid],
            predicted=self.predicted[is_valid],
            confidence=self.confidence[is_valid],
            inputs=data.inputs,
            match=mapped_labels,
            truncated_count=self.truncated_count,
            skipped_count=int((~is_valid).sum()),
        )


def is_tagger(model: Model) -> bool:
    """Return True for a tagger and False for a single-label classifier; otherwise raise `InputError`."""
    if "tags" in model.output_heads:
        return True
    if "sequence" not in model.output_heads or predictions.get_score_kind(model) != "probability":
        raise InputError("cannot_evaluate", name=model.name)
    return False


def convert_data(model: Model, data: EvaluationData) -> LabelledData:
    return convert_sentences(data) if is_tagger(model) else convert_table(data)  # type: ignore[arg-type]


def predict_labels(
    model: Model, data: LabelledData, progress: Progress | None = None, **interventions: Any
) -> Predictions:
    is_word_level, parsed_interventions = is_tagger(model), Interventions.from_keywords(**interventions)
    starts, truncated_count = compute_row_offsets(data.inputs, is_word_level), 0
    predicted, confidence = torch.full((starts[-1],), _NO_LABEL), torch.zeros(starts[-1], dtype=torch.double)
    for batch in iter_batches(encode_inputs(model, data.inputs, is_word_level)):
        token_mask = build_token_mask(model, data.inputs, batch, is_word_level)
        is_valid = token_mask.any(dim=-1)
        rows = [
            starts[batch.indices[input_index]] + unit for input_index, unit in is_valid.nonzero().tolist()
        ]
        logits = _compute_logits(model, batch, parsed_interventions, token_mask, is_word_level)[is_valid]
        confidence[rows], predicted[rows] = logits.double().softmax(dim=-1).max(dim=-1)
        truncated_count += sum(any(encoding.truncated_counts) for encoding in batch.encodings)
        if progress:
            progress(batch.processed_count / len(data.inputs), None)
    return Predictions(predictions.get_label_names(model), predicted, confidence, truncated_count)


def _compute_logits(
    model: Model, batch: Batch, interventions: Interventions, token_mask: Tensor, is_word_level: bool
) -> Tensor:
    """Return logits of shape (input, unit, label), where a unit is a word or the whole input.

    A word's logits are those of its first subword.
    """
    (hidden,) = deque(batch.iter_hidden_states(model, interventions), maxlen=1)
    if is_word_level:
        return select_first_subwords(token_mask) @ model.output_heads["tags"](hidden).logits.cpu()
    parts = [hidden[:, :1]]
    if predictions.uses_mean_pooling(model):  # the head pools all tokens, so remove the padding
        parts = [
            states[None, attention_mask]
            for states, attention_mask in zip(hidden, batch.padding_mask, strict=True)
        ]
    return torch.cat([model.output_heads["sequence"](part).logits for part in parts])[:, None].cpu()


def evaluate(
    model: Model,
    data: EvaluationData,
    *,
    labels: Mapping[str, str | None] | None = None,
    progress: Progress | None = None,
    **interventions: Any,
) -> Evaluation:
    """Evaluate a classifier on a table, or a tagger on tagged sentences.

    `labels` maps the file's labels to the model's, or to None for rows to skip. Other labels are matched by
    name or, with a warning, by polarity or class index. An ambiguous label raises `InputError`.
    """
    rows, names = convert_data(model, data), predictions.get_label_names(model)
    check_type(labels, (Mapping, type(None)), "labels= as a dict, from the file's labels to the model's")
    explicit_map = {str(label): name for label, name in (labels or {}).items()}
    for name in filter(None, explicit_map.values()):
        check_choice(name, names)
    label_map: dict[str, str | None] = {**label_mapping.infer_mapping(rows.classes, names), **explicit_map}
    if unmatched := [label for label in rows.classes if label not in label_map]:
        raise InputError("labels_unmapped", labels=", ".join(unmatched[:8]), names=", ".join(names[:20]))
    if inferred := sorted(
        label_map.keys() - explicit_map.keys() - label_mapping.match_by_name(rows.classes, names).keys()
    ):
        warn(
            "label_mapping_inferred", mapping=", ".join(f"{label} → {label_map[label]}" for label in inferred)
        )
    model.warn_if_out_of_vocabulary(rows.sample_texts())
    predicted = predict_labels(model, rows, progress, **interventions)
    warn_if_truncated(predicted.truncated_count)
    return predicted.compute_metrics(rows, label_map)
