"""The figure of a pre-training run: its learning curves, and every snapshot for the step slider."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from bertlab.training.corpus import Corpus
from bertlab.training.pretraining import PretrainingState
from components.locales import Translator, format_percent
from components.views.blocks import CanvasFigure

Curves = dict[str, list[float]]


def _extract_curves(run: PretrainingState) -> Curves:
    curves = {
        name: [getattr(snapshot, name) for snapshot in run.snapshots]
        for name in ("step", "word_loss", "next_loss")
    }
    if run.noun_position is None:
        return curves | {"held_out_loss": [snapshot.held_out_loss for snapshot in run.snapshots]}
    return curves | {
        "agreement": [snapshot.agreement or 0.0 for snapshot in run.snapshots],
        "link": [
            float(snapshot.attention[:, :, run.mask_position, run.noun_position].max())
            for snapshot in run.snapshots
        ],
    }


def _format_panel(panel: dict[str, Any], values: list[float]) -> dict[str, Any]:
    """Return the texts of a panel's `values` and chance level. `fixedMax` marks a panel of fractions."""
    format_value = format_percent if "fixedMax" in panel else "{:.2f}".format
    chance_level = panel.get("chanceLevel")
    return {
        "valueTexts": [format_value(value) for value in values],
        "chanceText": format_value(chance_level) if chance_level else "",
    }


def build_figure(t: Translator, corpus: Corpus, runs: list[tuple[str, PretrainingState]]) -> CanvasFigure:
    """Return a figure with the curves of all `runs`, given as (title, run), and the first run's snapshots."""
    (title, run), curves = runs[0], [_extract_curves(item) for _, item in runs]
    panels: list[dict[str, Any]] = [
        {"name": "word_loss", "chanceLevel": math.log(run.vocab_size)},
        {"name": "next_loss", "chanceLevel": math.log(2)},
    ]
    if run.noun_position is None:
        panels.insert(1, {"name": "held_out_loss", "chanceLevel": math.log(run.vocab_size)})
    else:
        panels += [{"name": "link", "fixedMax": 1}, {"name": "agreement", "chanceLevel": 0.5, "fixedMax": 1}]
    link_tokens = {"mask": run.tokens[run.mask_position], "source": run.tokens[run.noun_position or 0]}
    words_by_category = corpus.grammar.words_by_category if corpus.grammar else {}
    category_indices = {
        word: index for index, words in enumerate(words_by_category.values()) for word in words
    }

    def get_rows() -> Iterator[list[object]]:
        yield ["run", "step", "measure", "value"]
        for (name, _), run_curves in zip(runs, curves, strict=True):
            for measure in list(run_curves)[1:]:
                yield from (
                    [name, step, measure, value]
                    for step, value in zip(run_curves["step"], run_curves[measure], strict=True)
                )

    data = {
        "title": title,
        "steps": run.steps,
        "runs": [{"name": name, **run_curves} for (name, _), run_curves in zip(runs, curves, strict=True)],
        "panels": [
            panel
            | {"title": t(f"curve.{panel['name']}", **link_tokens)}
            | _format_panel(panel, curves[0][panel["name"]])
            for panel in panels
        ],
        "tokens": run.tokens,
        "mask": run.mask_position,
        "sourceToken": run.noun_position,
        "attention": torch.stack([item.attention for item in run.snapshots]),
        "predictionTitle": t("curve.prediction", answer=run.answer),
        "predictions": [
            [(word, value, format_percent(value)) for word, value in item.guesses] for item in run.snapshots
        ],
        "points": torch.stack([item.points for item in run.snapshots]),
        "plottedWords": [(word, category_indices.get(word, 0)) for word in run.plotted_words],
        "categories": [t(f"word_category.{category}") for category in words_by_category],
    }
    return CanvasFigure(title, get_rows, "pretraining", "learning", data, source=[title])
