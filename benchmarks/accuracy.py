"""Test accuracy of linear probes on public data, with the default options."""

from typing import Any

import bertlab
from benchmarks import report
from benchmarks.harness import DATA_DIRECTORY
from benchmarks.texts import read_paragraphs
from bertlab.readers.plain_text import split_sentences
from components.catalog import BASE, CHINESE

_LANGUAGES = {
    "en": ("English", BASE, "en_ewt-ud-dev.conllu"),
    "zh": ("Chinese", CHINESE, "zh_gsdsimp-ud-dev.conllu"),
}


def _build_row(task: str, target: float, train: Any, *data: Any, **options: Any) -> list[object]:
    """Return seed 0's metrics and the accuracy range over five seeds. A CRF runs seed 0 only."""
    first, *others = (
        train(*data, seed=seed, **options).report for seed in range(1 if options.get("crf") else 5)
    )
    reference_accuracy, accuracies = (
        first.pretrained_accuracy or first.linear_accuracy,
        [r.test_accuracy for r in (first, *others)],
    )
    return [
        task,
        f"{len(first.targets):,}",
        f"{first.test_accuracy:.3f} (target {target}{'' if first.test_accuracy >= target else ', missed'})",
        "{:.3f}–{:.3f}".format(*first.interval),
        f"{first.baseline:.3f}",
        f"{reference_accuracy:.3f}" if reference_accuracy else "",
        f"{min(accuracies):.3f}–{max(accuracies):.3f}" if others else "",
    ]


def main() -> None:
    if not DATA_DIRECTORY.exists():
        print(f"\nThe accuracy benchmark needs the public data in {DATA_DIRECTORY}: see docs/development.md")
        return
    reviews = bertlab.load(BASE), bertlab.read_table(DATA_DIRECTORY / "amazon_cells_labelled.txt")
    rows = [
        _build_row("Sentiment", 0.9, bertlab.train_classifier, *reviews),
        _build_row("Sentiment, from [CLS]", 0.9, bertlab.train_classifier, *reviews, pooling="cls"),
    ]
    for language, (title, name, treebank) in _LANGUAGES.items():
        model, text = (
            bertlab.load(name),
            [split_sentences(paragraph) for paragraph in read_paragraphs(language)],
        )
        rows.append(_build_row(f"Next sentence, {title}", 0.95, bertlab.train_next_sentence, model, text))
        tagged = bertlab.read_tagged(DATA_DIRECTORY / treebank)
        rows.append(
            _build_row(
                f"Part of speech with a CRF, {title}", 0.89, bertlab.train_tagger, model, tagged, crf=True
            )
        )
    header = [
        "Task",
        "Test rows",
        "Accuracy",
        "95% interval",
        "Majority",
        "Pretrained head, or no CRF",
        "Seeds 0–4",
    ]
    report.print_table("Accuracy with the defaults", header, rows)
