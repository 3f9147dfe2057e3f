"""Fine-tune all weights of a copy of a model, on the same train/test split as a linear probe."""

import copy
import math
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
import transformers

from bertlab.engine import fast_linear
from bertlab.engine.batches import Batch, Progress
from bertlab.engine.devices import convert_out_of_memory, seed_generators
from bertlab.engine.loading import build_model
from bertlab.errors import InputError, warn, warn_if_truncated
from bertlab.model import Model
from bertlab.readers.table import Table
from bertlab.training import evaluation
from bertlab.training.datasets import (
    Examples,
    LabelledData,
    build_classification_examples,
    build_next_sentence_examples,
    split_examples,
)
from bertlab.training.evaluation import Evaluation
from bertlab.training.features import encode_inputs
from bertlab.training.trained_model import TrainedModel, check_hyperparameters

BATCH_SIZE = 16
_MICRO_BATCH_TOKENS = 1024  # a larger batch is split, with gradient accumulation
_SORT_WINDOW_ROWS = 50 * BATCH_SIZE
_MAX_EPOCHS = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FineTuningResult(TrainedModel):
    report: Evaluation  # on the test rows
    losses: list[float]  # of each step
    epochs: int
    learning_rate: float
    train_count: int
    has_learned: bool  # whether the final loss is below the label entropy

    @property
    def test_accuracy(self) -> float:
        return self.report.accuracy


def get_default_hyperparameters(model: Model, row_count: int) -> tuple[int, float]:
    """Return (epochs, learning rate), which depend only on the hidden size and the training `row_count`."""
    epochs, rate, min_steps = (4, 3e-4, 120) if model.config.hidden_size <= 256 else (2, 4e-5, 36)
    return min(_MAX_EPOCHS, max(epochs, math.ceil(min_steps / math.ceil(row_count / BATCH_SIZE)))), rate


def estimate_memory_bytes(model: Model) -> float:
    """Estimate the memory that fine-tuning needs in addition to `model`.

    It covers a copy of the weights, the gradients, Adam's two moments and one micro-batch's activations.
    """
    return 4.2 * model.nbytes + 4 * 24 * _MICRO_BATCH_TOKENS * model.config.hidden_size * model.layer_count


def _build_classifier(model: Model, classes: list[str]) -> Any:
    """Return a copy of `model` with a new classification head and its pre-training dropout."""
    labels = {"id2label": dict(enumerate(classes)), "label2id": {name: id for id, name in enumerate(classes)}}
    values = model.config.to_dict() | labels | {"problem_type": "single_label_classification"}
    values.pop("is_causal", None)  # the classifier reads [CLS], which would attend only to itself
    config = type(model.config).from_dict(copy.deepcopy(values))
    classifier = transformers.AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    weights = model.encoder.backbone.state_dict()
    classifier.base_model.load_state_dict(weights, strict=False)  # either model may lack a pooler
    classifier.config.architectures = [type(classifier).__name__]
    classifier.to(model.encoder.device).train()
    fast_linear.convert_to_onednn(classifier)
    return classifier


def _generate_batches(
    model: Model, examples: Examples, rows: list[int], rng: random.Random
) -> Iterator[Batch]:
    """Yield one epoch of batches in random order, grouped by text length to minimise padding."""
    order = rng.sample(rows, len(rows))
    for window_start in range(0, len(order), _SORT_WINDOW_ROWS):
        window = order[window_start : window_start + _SORT_WINDOW_ROWS]
        encoded = sorted(
            encode_inputs(model, [examples.inputs[row] for row in window], False),
            key=lambda pair: len(pair[1].ids),
        )
        groups = [encoded[start : start + BATCH_SIZE] for start in range(0, len(encoded), BATCH_SIZE)]
        for group in rng.sample(groups, len(groups)):
            yield Batch([window[index] for index, _ in group], [encoding for _, encoding in group])


def _accumulate_gradients(classifier: Any, batch: Batch, labels: torch.Tensor, pad_id: int) -> float:
    """Accumulate the gradient of the batch's mean loss, and return that loss."""
    inputs = {
        "input_ids": batch.pad_rows((item.ids for item in batch.encodings), pad_id),
        "attention_mask": batch.padding_mask.long(),
        "labels": labels[batch.indices],
    }
    if getattr(classifier.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = batch.pad_rows(item.segment_ids for item in batch.encodings)
    total_loss, count = 0.0, len(batch.indices)
    for indices in torch.arange(count).split(max(1, _MICRO_BATCH_TOKENS // batch.padding_mask.shape[1])):
        micro_batch = {name: item[indices].to(classifier.device) for name, item in inputs.items()}
        loss = classifier(**micro_batch).loss * len(indices) / count
        loss.backward()
        total_loss += loss.item()
    return total_loss


def _run_training_steps(
    classifier: Any,
    model: Model,
    examples: Examples,
    rows: list[int],
    epochs: int,
    learning_rate: float,
    seed: int,
) -> Iterator[tuple[float, float]]:
    """Train with AdamW, 10% warm-up and linear decay. Yield (fraction completed, loss) after each step."""
    label_ids = {name: id for id, name in enumerate(examples.classes)}
    labels = torch.tensor([label_ids[label or ""] for (label,) in examples.labels])
    rng = random.Random(int(seed))
    total_steps = epochs * math.ceil(len(rows) / BATCH_SIZE)
    optimiser = torch.optim.AdamW(classifier.parameters(), learning_rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, total_steps // 10, total_steps)
    batches = (batch for _ in range(epochs) for batch in _generate_batches(model, examples, rows, rng))
    for step, batch in enumerate(batches, 1):
        loss = _accumulate_gradients(classifier, batch, labels, model.tokenizer.pad_id or 0)
        norm = torch.nn.utils.clip_grad_norm_(classifier.parameters(), 1.0)
        if not (loss < 20 * math.log(len(label_ids)) and norm.isfinite()):
            raise InputError("diverged", step=step, rate=learning_rate)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        yield step / total_steps, loss


def _build_examples(data: Table | Sequence[Sequence[str]] | Examples) -> Examples:
    if isinstance(data, Examples):
        return data
    return (
        build_classification_examples(data) if isinstance(data, Table) else build_next_sentence_examples(data)
    )


def get_test_split(data: Table | Sequence[Sequence[str]] | Examples, *, seed: int = 0) -> Table:
    """Return the rows of `data` that `fine_tune` and `train_classifier` hold out for `seed`."""
    examples = _build_examples(data)
    _, rows = split_examples(examples, range(len(examples.inputs)), seed)
    texts, *seconds = map(list, zip(*(examples.inputs[row] for row in rows), strict=True))
    return Table(
        texts=texts,
        labels=[examples.labels[row][0] or "" for row in rows],
        seconds=seconds[0] if seconds else None,
        lines=[data.lines[row] for row in rows] if isinstance(data, Table) and data.lines else [],
    )


def _is_below_label_entropy(losses: list[float], labels: list[tuple[str | None, ...]]) -> bool:
    """Return whether the mean of the last 20% of `losses` is below 97% of the entropy of `labels`."""
    frequencies = torch.tensor(list(Counter(labels).values())) / len(labels)
    return fmean(losses[-max(1, len(losses) // 5) :]) < 0.97 * float(torch.special.entr(frequencies).sum())


@torch.inference_mode(False)
@torch.enable_grad()
def fine_tune(
    model: Model,
    data: Table | Sequence[Sequence[str]] | Examples,
    *,
    seed: int = 0,
    epochs: int | None = None,
    learning_rate: float | None = None,
    name: str | None = None,
    progress: Progress | None = None,
) -> FineTuningResult:
    """Fine-tune a copy of `model` for classification (a table) or next sentence prediction (paragraphs).

    `progress` receives the losses so far. The test rows are used once, at the end. `model` is not modified.
    """
    start_time = time.perf_counter()
    examples = _build_examples(data)
    model.warn_if_out_of_vocabulary(examples.sample_texts())
    train_rows, test_rows = split_examples(examples, range(len(examples.inputs)), seed)
    default_epochs, default_rate = get_default_hyperparameters(model, len(train_rows))
    epochs = default_epochs if epochs is None else epochs
    rate = default_rate if learning_rate is None else learning_rate
    check_hyperparameters(epochs, "epochs", rate)
    warn_if_truncated(
        sum(any(encoding.truncated_counts) for _, encoding in encode_inputs(model, examples.inputs, False))
    )

    losses: list[float] = []
    # The new head and dropout sample from torch's global generators.
    with seed_generators(seed, model.encoder.device), convert_out_of_memory():
        classifier = _build_classifier(model, examples.classes)
        for fraction, loss in _run_training_steps(
            classifier, model, examples, train_rows, epochs, rate, seed
        ):
            losses.append(loss)
            if progress:
                progress(0.97 * fraction, list(losses))
    if not losses:
        raise InputError("too_few_rows")
    name = name or f"{model.name}, fine-tuned"
    tuned = build_model(
        name,
        classifier.config,
        classifier.state_dict(),
        model.tokenizer.copy_hf_tokenizer(),
        model.encoder.device,
    )

    test_data = LabelledData(
        examples.task,
        [examples.inputs[row] for row in test_rows],
        [examples.labels[row] for row in test_rows],
    )
    has_learned = _is_below_label_entropy(losses, [examples.labels[row] for row in train_rows])
    if not has_learned:
        warn("loss_not_decreased")
    return FineTuningResult(
        model=tuned,
        report=evaluation.predict_labels(tuned, test_data).compute_metrics(
            test_data, {label: label for label in examples.classes}
        ),
        losses=losses,
        epochs=epochs,
        learning_rate=rate,
        train_count=len(train_rows),
        has_learned=has_learned,
        seconds=time.perf_counter() - start_time,
    )
