"""Build the data set for each task, and split it without train/test leakage."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bertlab.encoding import sample_evenly
from bertlab.errors import InputError, check_items, check_type
from bertlab.readers.cells import is_number
from bertlab.readers.labels import MAX_CLASSES, are_scores
from bertlab.readers.table import Table
from bertlab.readers.treebanks import Sentence

MAX_WORDS = 200_000
IS_NEXT, NOT_NEXT = "next", "random"
_HELD_OUT_FRACTION = 0.2
_MAX_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class LabelledData:
    """Inputs and their labels. For tagging, an input is a sentence's words, with one label per word."""

    task: str  # "classify", "next_sentence" or "tag"
    inputs: list[tuple[str, ...]]
    labels: list[tuple[str | None, ...]]

    @property
    def classes(self) -> list[str]:
        return sorted({label for labels in self.labels for label in labels if label is not None})

    def sample_texts(self) -> list[str]:
        return [" ".join(item) for item in sample_evenly(self.inputs)]


@dataclass(frozen=True, eq=False, repr=False)
class Examples(LabelledData):
    """Labelled data that is valid for training: it has 2 to `MAX_CLASSES` classes."""

    groups: list[str]  # a split never separates inputs of the same group

    def __post_init__(self) -> None:
        if len(classes := self.classes) < 2:
            raise InputError("one_class", label=", ".join(classes) or "_")
        if len(classes) > MAX_CLASSES:
            raise InputError("too_many_classes", count=len(classes), limit=MAX_CLASSES)


def _normalize_text(text: str) -> str:
    return "".join(text.casefold().split())


def _format_label(label: Any) -> str:
    """Convert `label` to a str. In a manually built table it can be a Python, numpy or torch number."""
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, Collection) and not isinstance(label, str | bytes):
        raise InputError("wrong_type", expected="one label for each text", actual=type(label).__name__)
    if label is None or label != label:
        raise InputError("label_missing")
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def convert_table(table: Table) -> LabelledData:
    check_type(table, Table, "a bertlab.Table")
    for texts in (table.texts, [] if table.seconds is None else table.seconds):
        check_items(texts, str, "a table of texts (str)")
    columns = [table.texts] if table.seconds is None else [table.texts, table.seconds]
    if len(sizes := {len(column) for column in (*columns, table.labels)}) > 1 or 0 in sizes:
        raise InputError("column_length_mismatch", texts=len(table.texts), labels=len(table.labels))
    inputs = list(zip(*columns, strict=True))
    rows = LabelledData("classify", inputs, [(_format_label(label),) for label in table.labels])
    if are_scores(classes := rows.classes):
        raise InputError("scores_not_classes", example=max(filter(is_number, classes), key=len))
    return rows


def build_classification_examples(table: Table) -> Examples:
    rows = convert_table(table)
    groups = [_normalize_text(text) for text in table.texts]
    if len(set(groups)) < min(20, len(groups) / 2):  # a few questions, each with many answers
        groups = ["\n".join(map(_normalize_text, texts)) for texts in rows.inputs]
    examples = Examples("classify", rows.inputs, rows.labels, groups)
    for label, count in Counter(label for (label,), _ in set(zip(rows.labels, groups, strict=True))).items():
        if count < 2:
            index = rows.labels.index((label,))
            raise InputError(
                "class_too_small", label=label, line=table.lines[index] if table.lines else index + 1
            )
    return examples


def build_next_sentence_examples(paragraphs: Sequence[Sequence[str]]) -> Examples:
    """Pair each sentence with its successor, and with a random sentence from a distant paragraph.

    Paragraphs are assigned to folds round-robin, and the random sentence comes from the same fold. Any split
    can therefore assign whole folds, and the pairs need not be rebuilt for another seed.
    """
    check_items(paragraphs, Collection, "a list of paragraphs")
    for paragraph in paragraphs:
        check_items(paragraph, str, "paragraphs that are lists of sentences")
    seen: dict[str, tuple[int, int]] = {}  # only the first occurrence of a repeated sentence is used
    deduplicated = [
        [s for i, s in enumerate(paragraph) if seen.setdefault(_normalize_text(s), (p, i)) == (p, i)]
        for p, paragraph in enumerate(paragraphs)
    ]
    adjacent_pairs = {pair for paragraph in paragraphs for pair in pairwise(paragraph)}
    usable = [paragraph for paragraph in deduplicated if len(paragraph) > 1]
    if len(usable) < 10:  # one long paragraph, or one sentence per line: use chunks of 5 sentences
        sentences = [sentence for paragraph in deduplicated for sentence in paragraph]
        adjacent_pairs = set(pairwise(sentence for paragraph in paragraphs for sentence in paragraph))
        usable = [sentences[first : first + 5] for first in range(0, len(sentences) - 1, 5)]
    if len(usable) < 10:
        raise InputError("too_little_text", count=len(seen))
    fold_count, rng = min(_MAX_FOLDS, len(usable) // 2), random.Random(0)
    inputs: list[tuple[str, ...]] = []
    labels: list[tuple[str | None, ...]] = []
    groups = []
    for fold in range(fold_count):
        fold_paragraphs = usable[fold::fold_count]
        pairs = [
            (index, pair)
            for index, paragraph in enumerate(fold_paragraphs)
            for pair in pairwise(paragraph)
            if pair in adjacent_pairs
        ]
        for index, (first, second) in pairs:
            other = fold_paragraphs[(index + rng.randrange(1, len(fold_paragraphs))) % len(fold_paragraphs)]
            # A true B is never the first sentence of a paragraph, so a random B must not be either.
            inputs += [(first, second), (first, rng.choice(other[1:]))]
            labels += [(IS_NEXT,), (NOT_NEXT,)]
            groups += [str(fold)] * 2
    return Examples("next_sentence", inputs, labels, groups)


def convert_sentences(sentences: Sequence[Sentence]) -> LabelledData:
    inputs: list[tuple[str, ...]] = []
    labels: list[tuple[str | None, ...]] = []
    word_count = 0
    check_type(sentences, Iterable, "sentences from bertlab.read_tagged")
    for sentence in sentences:
        check_type(sentence, Sentence, "sentences from bertlab.read_tagged")
        if (word_count := word_count + len(sentence.words)) > MAX_WORDS:
            raise InputError("too_many_words", limit=MAX_WORDS)
        inputs.append(tuple(sentence.words))
        labels.append(tuple(sentence.tags))
    if inputs and not any(map(any, labels)):
        raise InputError("no_tags")
    return LabelledData("tag", inputs, labels)


def build_tagging_examples(sentences: Sequence[Sentence]) -> Examples:
    rows = convert_sentences(sentences)
    if len(set(groups := [_normalize_text("".join(words)) for words in rows.inputs])) < 5:
        raise InputError("too_few_sentences", count=len(set(groups)))
    return Examples("tag", rows.inputs, rows.labels, groups)


def split_examples(examples: Examples, indices: Sequence[int], seed: int) -> tuple[list[int], list[int]]:
    """Split `indices` 4:1 into (train, held out): shuffled, by whole groups, and stratified by class."""
    indices_by_group = defaultdict(list)
    for index in indices:
        indices_by_group[examples.groups[index]].append(index)
    class_counts = (
        Counter(examples.labels[index] for index in indices) if examples.task == "classify" else None
    )
    strata = defaultdict(list)
    for group in sorted(indices_by_group):  # sorted, so that the order of the file does not matter
        labels = [examples.labels[index] for index in indices_by_group[group]]
        rarest = min(labels, key=lambda label: (class_counts[label], label)) if class_counts else ()
        strata[rarest].append(indices_by_group[group])
    train_indices, held_out_indices, rng = list[int](), list[int](), random.Random(int(seed))
    for groups in strata.values():
        rng.shuffle(groups)
        count = min(max(1, round(_HELD_OUT_FRACTION * len(groups))), len(groups) - 1)
        held_out_indices += (index for group in groups[:count] for index in group)
        train_indices += (index for group in groups[count:] for index in group)
    if not held_out_indices:
        raise InputError("too_few_rows")
    return sorted(train_indices), sorted(held_out_indices)
