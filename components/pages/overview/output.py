"""The output of the checkpoint's task heads, displayed at the end of the overview's token rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bertlab import predictions
from bertlab.engine.task_heads import FINE_TUNED_KINDS
from bertlab.predictions import AnswerOutput, ClassificationOutput
from components.locales import format_percent
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import masks, task_outputs
from components.views.canvas_figures import compute_colour_limit, format_number

_MAX_MARKED_TOKENS = 10
MAX_MASKS = 4  # whose predictions are displayed, including the selected mask
_TOP_K = 5  # words or classes


@dataclass(frozen=True)
class HeadOutput:
    """The output of one task head at one token position."""

    position: int
    tab: str  # of the Predict page
    values: list[tuple[str, float]]  # (label, value)
    has_probabilities: bool = True

    def to_payload(self) -> dict[str, Any]:
        limit = 1 if self.has_probabilities else max(1, *(abs(value) for _, value in self.values))
        bars = [
            {
                "label": label,
                "length": abs(value) / limit,
                "text": format_percent(value) if self.has_probabilities else format_number(value),
                "preciseText": format_number(value),
            }
            for label, value in self.values
        ]
        return {"position": self.position, "tab": self.tab, "bars": bars}


@dataclass(frozen=True)
class ModelOutput:
    kind: str  # "words", "next", "classes", "tags", "answer", "pending" or, with no output head, "vectors"
    size_label: str
    focus_position: int  # the token whose contributions are displayed by default
    stable_layer: int  # where the top MLM prediction last changes; the last layer for other kinds
    head_outputs: list[HeadOutput] = field(default_factory=list)
    layer_predictions: list[tuple[str, str]] = field(default_factory=list)  # (token, probability)
    tags: list[tuple[str, str]] = field(default_factory=list)  # (label, probability) per token
    marked_positions: Sequence[int] = ()  # the answer span, or the tagged tokens
    tag_probabilities: Sequence[float] = ()

    @property
    def required_positions(self) -> list[int]:
        """The positions that must not be collapsed in a long input."""
        return [
            *(head_output.position for head_output in self.head_outputs),
            *self.marked_positions[:_MAX_MARKED_TOKENS],
        ]

    def to_payload(self, context: ViewContext, positions: list[int]) -> dict[str, Any]:
        data: dict[str, Any] = {
            "headOutputs": [
                head_output.to_payload()
                for head_output in sorted(self.head_outputs, key=lambda item: item.position)
            ],
            "predictions": self.layer_predictions,
            "maskedPosition": self.focus_position,
            "hasPhrases": self.kind == "answer",
            "span": list(self.marked_positions) if self.kind == "answer" else [],
        }
        if self.kind == "tags":
            data["tags"] = [
                {
                    "label": self.tags[position][0],
                    "text": format_percent(self.tag_probabilities[position]),
                    "preciseText": self.tags[position][1],
                }
                for position in positions
            ]
        elif self.kind == "vectors":
            vectors = context.trace.hidden[-1, positions]
            data |= {"vectors": vectors, "limit": compute_colour_limit(vectors)}
        return data


def has_task_output(context: ViewContext) -> bool:
    """Return whether a fine-tuned output head applies to the input."""
    output_heads = context.model.output_heads
    lacks_passage = "span" in output_heads and len(context.encoding.texts) == 1
    return bool(output_heads.keys() & set(FINE_TUNED_KINDS)) and not lacks_passage


def has_nsp_output(context: ViewContext) -> bool:
    return "next_sentence" in context.model.output_heads and len(context.encoding.texts) == 2


def compute_output(context: ViewContext, settings: Settings) -> ModelOutput:
    t, model, encoding = settings.t, context.model, context.encoding
    if has_task_output(context):
        return _compute_task_output(context, settings)
    pair = []
    if has_nsp_output(context):
        labels = t("predict.is_next"), t("predict.not_next")
        values = list(zip(labels, task_outputs.get_nsp_probabilities(context).tolist(), strict=True))
        pair = [HeadOutput(0, "next", sorted(values, key=lambda pair: -pair[1]))]
    if "masked_word" in model.output_heads and encoding.find_positions("mask"):
        mlm_output = _compute_mlm_output(context, settings)
        return replace(mlm_output, head_outputs=mlm_output.head_outputs + pair)
    if pair:
        return ModelOutput("next", t("overview.labels", count=2), 0, model.layer_count - 1, pair)
    size_label = t("overview.vector_size", count=model.config.hidden_size)
    return ModelOutput("vectors", size_label, settings.token, model.layer_count - 1)


def build_pending_output(context: ViewContext, settings: Settings) -> ModelOutput:
    """Return a placeholder for the output, while the forward pass is still running."""
    output_heads, layer_count = context.model.output_heads, context.model.layer_count
    position, layer_predictions = settings.token, []
    if (
        not has_task_output(context)
        and "masked_word" in output_heads
        and context.encoding.find_positions("mask")
    ):
        position, layer_predictions = (
            masks.get_selected_position(context, settings),
            [("…", "")] * layer_count,
        )
    elif has_nsp_output(context) or "sequence" in output_heads:
        position = 0
    return ModelOutput(
        "pending", settings.t("widget.pending"), position, 0, layer_predictions=layer_predictions
    )


def _format_mlm_label(context: ViewContext, settings: Settings) -> str:
    t, encoding = settings.t, context.encoding
    mask_count = len(encoding.find_positions("mask"))
    if mask_count > MAX_MASKS:
        return t("overview.visible_masks", count=MAX_MASKS, total=mask_count)
    if has_nsp_output(context):
        return t("overview.pretraining_outputs")
    if mask_count == 1 and encoding.masked_tokens:
        return t("overview.masked_word", word=encoding.masked_tokens[0][1].label)
    return t("overview.vocabulary", count=context.model.config.vocab_size)


def _compute_mlm_output(context: ViewContext, settings: Settings) -> ModelOutput:
    position = masks.get_selected_position(context, settings)
    _, *by_layer = context.get_or_compute(
        ("guesses", position),
        lambda: predictions.predict_by_layer(context.model, context.trace, position, _TOP_K),
    )
    final = {position: by_layer[-1].candidates}
    if len(mask_positions := context.encoding.find_positions("mask")) > 1:
        others = [
            entry
            for entry in zip(mask_positions, masks.get_predictions(context, settings), strict=True)
            if entry[0] != position
        ]
        final = {position: final[position][:3]} | {
            mask_position: prediction.candidates[:2] for mask_position, prediction in others[: MAX_MASKS - 1]
        }
    best = [prediction.candidates[0] for prediction in by_layer]
    changed_layers = [layer for layer in range(1, len(best)) if best[layer].id != best[layer - 1].id]
    return ModelOutput(
        kind="words",
        size_label=_format_mlm_label(context, settings),
        focus_position=position,
        stable_layer=max(changed_layers, default=0),
        head_outputs=[
            HeadOutput(mask_position, "masked", [(c.token, c.probability) for c in entry])
            for mask_position, entry in final.items()
        ],
        layer_predictions=[(candidate.token, format_number(candidate.probability)) for candidate in best],
    )


def _compute_task_output(context: ViewContext, settings: Settings) -> ModelOutput:
    t, result, last_layer = settings.t, task_outputs.get_output(context), context.model.layer_count - 1
    if isinstance(result, AnswerOutput):
        position = result.positions[0] if result.text else 0
        values = [(result.best_span, result.span_probability), (t("overview.no_answer"), result.no_answer)]
        values.sort(key=lambda pair: -pair[1])
        return ModelOutput(
            "answer",
            t("overview.span"),
            position,
            last_layer,
            [HeadOutput(position, "own", values)],
            marked_positions=result.positions,
        )
    size_label = t("overview.labels", count=context.model.config.num_labels)
    if isinstance(result, ClassificationOutput):
        best = sorted(result.scores.items(), key=lambda pair: -pair[1])[:_TOP_K]
        return ModelOutput(
            "classes", size_label, 0, last_layer, [HeadOutput(0, "own", best, result.kind != "score")]
        )
    tagged_positions = task_outputs.get_tagged_positions(result) or [settings.token]
    tags = list(zip(result.labels, map(format_number, result.probabilities), strict=True))
    return ModelOutput(
        "tags",
        size_label,
        tagged_positions[0],
        last_layer,
        tags=tags,
        marked_positions=tagged_positions,
        tag_probabilities=result.probabilities,
    )
