"""The headlines of the Layers page. Each is computed from values that its view already has."""

import torch
from torch import Tensor

from bertlab.analysis.activations import AttentionSteps, Stage
from bertlab.predictions import MaskPrediction
from components.locales import format_head
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Headline
from components.views.canvas_figures import format_number

_DECIMALS = 4  # values that are equal at this precision are reported as equal


def _format_rounded(value: Tensor) -> str:
    return format_number(round(float(value), _DECIMALS) + 0.0)  # adding 0.0 turns −0.0 into 0.0


def _format_token(context: ViewContext, settings: Settings, position: int) -> str:
    """Return the quoted token at `position`, followed by `position` if its label is not unique."""
    labels = context.encoding.labels
    key = "repeated_token" if labels.count(labels[position]) > 1 else "token"
    return settings.t(f"inside_headline.{key}", label=labels[position], position=position)


def _format_head(settings: Settings) -> str:
    return format_head(settings.layer, settings.head)


def describe_stages(context: ViewContext, settings: Settings, part: str, stages: list[Stage]) -> Headline:
    """Describe the output of `part`, which is "embeddings", "layer" or "pooler"."""
    t, output = settings.t, stages[-1].values
    if part == "embeddings":
        text = t("inside_headline.embeddings", count=len(output), width=output.shape[1])
    elif part == "pooler":
        text = t(
            "inside_headline.pooler",
            token=_format_token(context, settings, 0),
            width=output.shape[1],
            minimum=_format_rounded(output.min()),
            maximum=_format_rounded(output.max()),
        )
    else:
        similarity = torch.cosine_similarity(stages[0].values[settings.token], output[settings.token], dim=0)
        text = t(
            "inside_headline.layer",
            layer=settings.layer,
            token=_format_token(context, settings, settings.token),
            count=len(stages) - 1,
            similarity=_format_rounded(similarity),
        )
    return Headline(text, "forward_pass")


def describe_attention(context: ViewContext, settings: Settings, steps: AttentionSteps) -> Headline:
    top_position = int(steps.weights.argmax())
    weights = list(map(_format_rounded, steps.weights))
    tie_count = weights.count(weights[top_position])
    if (settings.layer, settings.head) in context.interventions.ablate:
        key = "ablated"
    elif tie_count > 1:
        key = "tied_keys"
    else:
        key = "top_key_self" if top_position == settings.token else "top_key"
    text = settings.t(
        f"inside_headline.{key}",
        head=_format_head(settings),
        token=_format_token(context, settings, settings.token),
        key=_format_token(context, settings, top_position),
        count=tie_count,
        score=_format_rounded(steps.scores[top_position]),
        weight=weights[top_position],
    )
    return Headline(text, "scaled_dot_product")


def describe_similarity(
    context: ViewContext, settings: Settings, tracked: list[int], by_layer: Tensor
) -> Headline:
    """Compare the first two `tracked` tokens at the embeddings and after the last layer.

    `by_layer` is the cosine similarity to `tracked[0]`, shape (token, layer + 1).
    """
    t, token = settings.t, _format_token(context, settings, tracked[0])
    if len(tracked) == 1:
        states = context.trace.hidden[:, tracked[0]]
        similarity = _format_rounded(torch.cosine_similarity(states[0], states[-1], dim=0))
        return Headline(t("inside_headline.single_token", token=token, similarity=similarity), "hidden_state")
    first, last = by_layer[tracked[1], [0, -1]]
    if _format_rounded(first) == _format_rounded(last):
        key = "equally_similar"
    else:
        key = "more_similar" if last > first else "less_similar"
    text = t(
        f"inside_headline.{key}",
        token=token,
        other=_format_token(context, settings, tracked[1]),
        first=_format_rounded(first),
        last=_format_rounded(last),
    )
    return Headline(text, "hidden_state")


def describe_prediction_change(
    context: ViewContext, settings: Settings, position: int, predictions: list[MaskPrediction]
) -> Headline:
    """Compare `predictions` for the mask at `position`: the correct one, then the one with the bug."""
    correct, buggy = (prediction.candidates[0] for prediction in predictions)
    text = settings.t(
        "inside_headline.prediction_same" if correct.id == buggy.id else "inside_headline.prediction_changed",
        token=_format_token(context, settings, position),
        word=correct.token,
        other=buggy.token,
        before=correct.probability,
        after=buggy.probability,
    )
    return Headline(text, "implementation_bug")


def describe_attention_change(settings: Settings, correct: Tensor, buggy: Tensor) -> Headline:
    """Compare the selected head's weights, shape (query, key), without and with the bug."""
    difference = (buggy - correct).abs().max()
    key = "attention_same" if difference < 10**-_DECIMALS else "attention_changed"
    text = settings.t(
        f"inside_headline.{key}", head=_format_head(settings), difference=_format_rounded(difference)
    )
    return Headline(text, "implementation_bug")
