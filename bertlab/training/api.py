"""The public API for training, saving and loading linear probes."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bertlab.atomic_write import write_file
from bertlab.engine.batches import Progress, scale_progress
from bertlab.errors import InputError, check_index, check_items, check_type, warn_if_truncated
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.readers import files
from bertlab.readers.table import Table
from bertlab.readers.treebanks import Sentence
from bertlab.training import datasets as tasks
from bertlab.training.datasets import Examples
from bertlab.training.feature_cache import cache
from bertlab.training.probe import Probe, ProbeSettings, read_probe
from bertlab.training.probe_training import ProbeReport, compute_accuracy_by_layer, train_probe
from bertlab.training.word_segmentation import split_words

_EXTRACTION_FRACTION = 0.9  # approximate fraction of the training time spent on feature extraction


def get_default_settings(model: Model, task: str) -> ProbeSettings:
    """Return the default probe settings for `task`.

    Those for "classify" and "next_sentence" were selected by cross-validation on training data.
    """
    if task == "tag":  # parts of speech are most separable below the last layer
        return ProbeSettings((model.layer_count - 1) * 2 // 3)
    return (
        ProbeSettings(model.layer_count - 1, "mean", 300.0)
        if task == "classify"
        else ProbeSettings(model.layer_count - 1)
    )


def parse_input(model: Model, probe: Probe, item: str | Sequence[str]) -> tuple[str, ...]:
    """Validate `item` and return it as a tuple: one text, a text pair or, for tagging, words.

    For tagging, a str is split into words.
    """
    if probe.task == "tag" and isinstance(item, str):
        return split_words(model.encode_and_warn(item), probe.segmentation_rules)
    texts = (item,) if isinstance(item, str) else item
    check_items(texts, str, "texts (str), or lists of them")
    if probe.task == "next_sentence" and (len(texts) != 2 or not texts[1].strip()):
        raise InputError("needs_b")
    if probe.task == "classify" and (
        len(texts) not in (1, 2) or (probe.expects_pairs and not "".join(texts[1:]).strip())
    ):
        raise InputError("probe_expects_pairs" if probe.expects_pairs else "probe_expects_single_text")
    return tuple(texts)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedProbe:
    """A probe and the model that computes its input features."""

    model: Model
    probe: Probe

    def __repr__(self) -> str:
        return f"<A layer for {len(self.probe.labels)} labels on {self.model.name}>"

    def predict(self, texts: Sequence[str | Sequence[str]]) -> list[Any]:
        """Return a label for each text or pair or, for a tagger, a list of (word, tag) for each sentence."""
        texts = [texts] if isinstance(texts, str) else texts
        check_type(texts, Iterable, "a list of texts")
        inputs = [parse_input(self.model, self.probe, item) for item in texts]
        labels, _ = self.probe.predict_labels(self.model, inputs)
        if self.probe.task == "tag":
            return [list(zip(words, tags, strict=True)) for words, tags in zip(inputs, labels, strict=True)]
        return [label for (label,) in labels]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(path, self.probe.to_bytes())


@dataclass(frozen=True, eq=False, repr=False)
class ProbeTrainingResult(TrainedProbe):
    """A newly trained probe with its report and data set."""

    report: ProbeReport
    examples: Examples

    @property
    def test_accuracy(self) -> float:
        return self.report.test_accuracy

    def accuracy_by_layer(self, progress: Progress | None = None) -> list[float]:
        examples, probe = self.examples, self.probe
        is_word_level = examples.task == "tag"
        features = cache.get_or_extract(
            self.model, examples.inputs, is_word_level, probe.interventions, scale_progress(progress, 0, 0)
        )
        return compute_accuracy_by_layer(examples, features, probe.settings, progress)


def load_layer(model: Model, source: files.Source) -> TrainedProbe:
    """Load a saved probe. Raise `InputError` if it was not trained on `model`."""
    probe = read_probe(source)
    probe.check_model(model)
    return TrainedProbe(model, probe)


def _train_on_examples(
    model: Model,
    examples: Examples,
    crf: bool = False,
    *,
    layer: int | None = None,
    pooling: str | None = None,
    penalty: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **interventions: Any,
) -> ProbeTrainingResult:
    overrides: dict[str, Any] = {
        "layer": layer,
        "pooling": pooling,
        "penalty": penalty,
        "crf": crf,
        "seed": seed,
    }
    settings = replace(
        get_default_settings(model, examples.task), **{k: v for k, v in overrides.items() if v is not None}
    )
    check_index("layer", settings.layer, model.layer_count)
    model.warn_if_out_of_vocabulary(examples.sample_texts())
    is_word_level = examples.task == "tag"
    features = cache.get_or_extract(
        model,
        examples.inputs,
        is_word_level,
        Interventions.from_keywords(**interventions),
        scale_progress(progress, 0, _EXTRACTION_FRACTION),
    )
    warn_if_truncated(features.truncated_count)
    report = train_probe(
        model, examples, features, settings, scale_progress(progress, _EXTRACTION_FRACTION, 1)
    )
    return ProbeTrainingResult(model, report.probe, report, examples)


def train_classifier(model: Model, table: Table, **options: Any) -> ProbeTrainingResult:
    """Train a probe on texts or pairs. `options` are `layer`, `pooling`, `penalty`, `seed` and `progress`."""
    return _train_on_examples(model, tasks.build_classification_examples(table), **options)


def train_next_sentence(
    model: Model, paragraphs: Sequence[Sequence[str]], **options: Any
) -> ProbeTrainingResult:
    """Train a probe to distinguish true from random next sentences in `paragraphs` from `read_text`."""
    return _train_on_examples(model, tasks.build_next_sentence_examples(paragraphs), **options)


def train_tagger(
    model: Model, sentences: Sequence[Sentence], *, crf: bool = False, **options: Any
) -> ProbeTrainingResult:
    """Train a token classification probe on `sentences` from `read_tagged`."""
    return _train_on_examples(model, tasks.build_tagging_examples(sentences), crf, **options)
