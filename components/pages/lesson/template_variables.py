"""Lesson template variables. Each `{name}` is computed from the current view, so it holds for any input."""

import re
from collections.abc import Callable

import torch

from bertlab import predictions
from bertlab.analysis import target_metrics
from bertlab.analysis.attribution import attribute
from bertlab.errors import InputError
from bertlab.predictions import MaskPrediction
from components.catalog import BASE, LARGE, MODELS
from components.lessons import Step
from components.locales import format_head, format_percent
from components.pages import add_implicit_mask
from components.pages.inside import common_bugs
from components.pages.inside.hidden_states import get_tracked_positions
from components.pages.lesson.preconditions import is_tracking_repeated_token
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import head_map, masks, task_outputs

_MAX_ATTRIBUTION_TOKENS = 40  # attribution takes one forward pass per word
_BASE_PARAMETER_COUNT, _LARGE_PARAMETER_COUNT = (
    MODELS[BASE].architecture.backbone,
    MODELS[LARGE].architecture.backbone,
)


def _predict_first_mask(context: ViewContext, settings: Settings) -> MaskPrediction:
    context = add_implicit_mask(context, settings)
    has_default_mask = settings.page in ("predict", "heads")  # used if the input has no mask
    return masks.get_predictions(masks.ensure_mask(context) if has_default_mask else context, settings)[0]


def _format_probability(context: ViewContext, settings: Settings) -> str:
    """Format the probability of the target word, or of the top prediction if there is no target."""
    prediction = _predict_first_mask(context, settings)
    return format_percent((prediction.target or prediction.candidates[0]).probability)


def _format_similarity(context: ViewContext, settings: Settings, depth: int) -> str:
    if not is_tracking_repeated_token(context, settings) and not settings.inside.tracked_tokens:
        raise InputError("no_repeated_token")
    tracked = get_tracked_positions(context, settings)
    first, last = context.trace.hidden[depth, [tracked[0], tracked[-1]]]
    return f"{torch.cosine_similarity(first, last, dim=0):.2f}"


def _find_top_word(context: ViewContext, measure: str) -> str:
    """Return the word with the highest `measure` in the attribution of the baseline's top prediction."""
    if context.token_count > _MAX_ATTRIBUTION_TOKENS:
        raise InputError("step_input_too_long", limit=_MAX_ATTRIBUTION_TOKENS)
    position = predictions.require_mask_positions(context.model, context.encoding)[0]
    best = predictions.predict_masked_tokens(context.model, context.without_interventions.trace, top_k=1)[
        0
    ].candidates[0]
    metric = target_metrics.build_token_metric(context.model, position, best.id)
    attribution = context.get_or_compute(
        "words of the best guess",
        lambda: attribute(
            context.model, context.encoding, outcome=metric, **context.interventions.to_nondefault_keywords()
        ),
    )
    return attribution.words[int(getattr(attribution, measure).argmax())]


def _describe_bug_effect(context: ViewContext, settings: Settings) -> str:
    results = common_bugs.predict_with_and_without_bug(common_bugs.add_mask(context, settings), settings)
    correct, buggy = (prediction.candidates[0] for prediction in results)
    message_args = {
        "word": correct.token,
        "before": format_percent(correct.probability),
        "after": format_percent(buggy.probability),
    }
    if correct.id == buggy.id:
        return settings.t("bug.prediction_same", **message_args)
    return settings.t("bug.prediction_changed", other=buggy.token, **message_args)


def _format_top_head(context: ViewContext, settings: Settings) -> str:
    best = int(head_map.get_pattern_scores(context)[settings.heads.pattern].argmax())
    return format_head(*divmod(best, context.model.head_count))


def _count_layer_parameters(context: ViewContext, block: str | None = None) -> int:
    rows = context.model.count_parameters().rows
    return sum(row.count for row in rows if row.layer == 0 and block in (None, row.block))


# Lesson files store these keys, so they must not change.
TEMPLATE_VARIABLES: dict[str, Callable[[ViewContext, Settings], object]] = {
    "tokens": lambda context, _: context.token_count,
    "vocabulary": lambda context, _: f"{context.model.config.vocab_size:,}",
    "hidden": lambda context, _: context.model.config.hidden_size,
    "layers": lambda context, _: context.model.layer_count,
    "heads": lambda context, _: context.model.head_count,
    "all_heads": lambda context, _: context.model.layer_count * context.model.head_count,
    "head_dim": lambda context, _: context.model.config.hidden_size // context.model.head_count,
    "token": lambda context, settings: context.encoding.labels[settings.token],
    "neighbour": lambda context, settings: (
        context.model.neighbours(context.encoding.ids[settings.token], 1)[0].token
    ),
    "head": lambda _, settings: format_head(settings.layer, settings.head),
    "next_share": lambda context, settings: format_percent(
        float(head_map.get_pattern_scores(context)["next"][settings.layer, settings.head])
    ),
    "top_head": _format_top_head,
    "followed": lambda context, settings: context.encoding.labels[
        get_tracked_positions(context, settings)[0]
    ],
    "first_similarity": lambda context, settings: _format_similarity(context, settings, 0),
    "last_similarity": lambda context, settings: _format_similarity(context, settings, -1),
    "layer_parameters": lambda context, _: f"{_count_layer_parameters(context):,}",
    "feed_forward_share": lambda context, _: (
        f"{_count_layer_parameters(context, 'feed_forward') / _count_layer_parameters(context):.0%}"
    ),
    "parameters": lambda context, _: f"{context.model.count_parameters().backbone:,}",
    "base_parameters": lambda *_: f"{_BASE_PARAMETER_COUNT:,}",
    "large_parameters": lambda *_: f"{_LARGE_PARAMETER_COUNT:,}",
    "large_times": lambda *_: f"{_LARGE_PARAMETER_COUNT / _BASE_PARAMETER_COUNT:.1f}",
    "two_class_parameters": lambda context, _: f"{2 * (context.model.config.hidden_size + 1):,}",
    "guess": lambda context, settings: _predict_first_mask(context, settings).candidates[0].token,
    "intact_guess": lambda context, settings: (
        _predict_first_mask(context.without_interventions, settings).candidates[0].token
    ),
    "guess_probability": lambda context, settings: format_percent(
        _predict_first_mask(context, settings).candidates[0].probability
    ),
    "intact_guess_probability": lambda context, settings: format_percent(
        _predict_first_mask(context.without_interventions, settings).candidates[0].probability
    ),
    "intact_last_similarity": lambda context, settings: _format_similarity(
        context.without_interventions, settings, -1
    ),
    "heads_off": lambda context, _: len(context.interventions.ablate),
    "slip": lambda _, settings: settings.t(f"bug.{settings.inside.bug}_description"),
    "slip_effect": _describe_bug_effect,
    "strongest_word": lambda context, _: _find_top_word(context, "scores"),
    "most_attended": lambda context, _: _find_top_word(context, "attention"),
    "probability": _format_probability,
    "intact_probability": lambda context, settings: _format_probability(
        context.without_interventions, settings
    ),
    "is_next": lambda context, _: format_percent(float(task_outputs.get_nsp_probabilities(context)[0])),
}


def render_template(text: str, context: ViewContext, settings: Settings, step: Step) -> str:
    """Substitute the known `{name}` variables in `text`. Raise InputError if one cannot be computed."""
    if "target" not in step.view:  # the text does not refer to a target word that the user entered
        settings = settings.with_values(metric__target="")

    def substitute(match: re.Match[str]) -> str:
        return (
            str(TEMPLATE_VARIABLES[match[1]](context, settings))
            if match[1] in TEMPLATE_VARIABLES
            else match[0]
        )

    return re.sub(r"\{(\w+)\}", substitute, text)
