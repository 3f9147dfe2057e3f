"""Time fine-tuning on the public reviews against transformers' Trainer at its default batch size of 8."""

import contextlib
import io
import tempfile
from functools import partial
from statistics import fmean

import torch
import transformers

import bertlab
from benchmarks import report
from benchmarks.harness import DATA_DIRECTORY, time_call
from bertlab.training.datasets import Examples, build_classification_examples, split_examples
from bertlab.training.fine_tuning import get_default_hyperparameters
from components.catalog import BASE, TINY

SEEDS = {TINY: range(10, 15), BASE: range(10, 11)}


def _run_trainer(name: str, examples: Examples, seed: int, epochs: int, learning_rate: float) -> float:
    """Return Trainer's test accuracy with the same split, `epochs` and `learning_rate` as bertlab."""
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    train, test = (
        [{**tokenizer(*examples.inputs[row]), "label": int(examples.labels[row][0] or 0)} for row in rows]
        for rows in split_examples(examples, range(len(examples.inputs)), seed)
    )
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        arguments = transformers.TrainingArguments(
            directory,
            num_train_epochs=epochs,
            learning_rate=learning_rate,
            seed=seed,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = transformers.Trainer(model, arguments, train_dataset=train, processing_class=tokenizer)
        trainer.train()
        output = trainer.predict(test)  # type: ignore[arg-type]
    return float(
        (torch.tensor(output.predictions).argmax(dim=1) == torch.tensor(output.label_ids)).double().mean()
    )


def _run_bertlab(name: str, table: bertlab.Table, seed: int) -> float:
    return bertlab.fine_tune(bertlab.load(name, device="cpu"), table, seed=seed).test_accuracy


def main() -> None:
    table, rows = bertlab.read_table(DATA_DIRECTORY / "amazon_cells_labelled.txt"), []
    examples = build_classification_examples(table)
    for name, seeds in SEEDS.items():
        options = get_default_hyperparameters(bertlab.load(name, device="cpu"), 800)
        ours, theirs = zip(
            *(
                (
                    time_call(partial(_run_bertlab, name, table, seed)),
                    time_call(partial(_run_trainer, name, examples, seed, *options)),
                )
                for seed in seeds
            ),
            strict=True,
        )
        (our_time, our_accuracy), (their_time, their_accuracy) = (
            map(fmean, zip(*side, strict=True)) for side in (ours, theirs)
        )
        cells = [f"{our_time:.1f} s, {our_accuracy:.3f}", f"{their_time:.1f} s, {their_accuracy:.3f}"]
        rows.append([name, len(seeds), options[0], *cells, report.format_speedup(their_time / our_time, 2)])
    report.print_table(
        "Time and test accuracy", ["Model", "Seeds", "Epochs", "bertlab", "Trainer", "Ratio"], rows
    )
