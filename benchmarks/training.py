"""Time linear probe training against a conventional training loop."""

from functools import partial
from typing import Any

import torch
import transformers

import bertlab
from benchmarks import report
from benchmarks.harness import DATA_DIRECTORY, time_call
from components.catalog import BASE


def train_baseline(table: Any, test_rows: list[int]) -> float:
    """Return test accuracy after three epochs that run the frozen model on padded batches in file order."""
    torch.manual_seed(0)
    layer, classes = torch.nn.Linear(768, 2), sorted(set(table.labels))
    optimiser = torch.optim.AdamW(layer.parameters(), 3e-3)
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(BASE),
        transformers.AutoModel.from_pretrained(BASE),
    )

    def iter_batches(rows: list[int]) -> Any:
        for start in range(0, len(rows), 32):
            batch_rows = rows[start : start + 32]
            with torch.no_grad():
                inputs = tokenizer(
                    [table.texts[row] for row in batch_rows], padding=True, return_tensors="pt"
                )
                features = model(**inputs).last_hidden_state[:, 0]
            yield layer(features), torch.tensor([classes.index(table.labels[row]) for row in batch_rows])

    for _ in range(3):
        for logits, labels in iter_batches(sorted(set(range(len(table.texts))) - set(test_rows))):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
    return sum(
        int((logits.argmax(dim=1) == labels).sum()) for logits, labels in iter_batches(test_rows)
    ) / len(test_rows)


def main() -> None:
    if not DATA_DIRECTORY.exists():
        print(f"\nThe training benchmark needs the public data in {DATA_DIRECTORY}: see docs/development.md")
        return
    table = bertlab.read_table(DATA_DIRECTORY / "amazon_cells_labelled.txt")
    # Warm-up: triggers the lazy imports
    bertlab.train_classifier(bertlab.load(BASE), bertlab.Table(table.texts[:20], table.labels[:20]))
    ours, result = time_call(lambda: bertlab.train_classifier(bertlab.load(BASE, device="cpu"), table))
    retrain_seconds, _ = time_call(
        lambda: bertlab.train_classifier(result.model, table, layer=8, pooling="cls", seed=1)
    )
    theirs, accuracy = time_call(
        partial(train_baseline, table, [input for input, _ in result.report.row_indices])
    )
    rows = [
        ["Textbook loop", f"{theirs:.1f} s", f"{accuracy:.3f}", ""],
        ["bertlab", f"{ours:.1f} s", f"{result.test_accuracy:.3f}", report.format_speedup(theirs / ours, 8)],
        ["bertlab, with other settings", f"{retrain_seconds:.2f} s", "", ""],
    ]
    report.print_table("Training on 1,000 reviews", ["", "Time", "Test accuracy", "Ratio"], rows)
