"""Token masking and masked language modelling (MLM) predictions."""

from collections.abc import Collection, Iterator
from functools import partial

from bertlab import predictions
from bertlab.encoding import HAN_PATTERN, Encoding
from bertlab.errors import InputError
from bertlab.predictions import Candidate, MaskPrediction
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen
from components.views.blocks import CanvasFigure
from components.views.canvas_figures import Bar, BarGroup
from components.views.codegen import Call
from components.views.task_outputs import get_variants, shows_percentages

MAX_VISIBLE_MASKS = 12  # starting at the selected mask


def get_selected_position(context: ViewContext, settings: Settings) -> int:
    masks = context.encoding.find_positions("mask")
    return settings.token if settings.token in masks else masks[0]


def choose_mask_position(encoding: Encoding, avoided_positions: Collection[int] = ()) -> int:
    """Return the position of the longest whole word, preferring one that does not end its sentence.

    At the end of a sentence the prediction would only be a full stop.
    """
    # A Chinese token is one character, and characters of longer words are more informative than particles.
    lengths = {
        position: len(word.text)
        for word in encoding.words
        for position in word.positions
        if len(word.positions) == 1 or HAN_PATTERN.match(word.text)
    }

    def get_priority(position: int) -> tuple[int, ...]:
        token = encoding.token_infos[position]
        if token.sentence is None:
            return (0,)
        is_word = not token.role and token.source.isalpha()
        is_inside = encoding.token_infos[position + 1].sentence is not None
        return (
            1,
            position not in avoided_positions,
            is_word,
            position in lengths,
            is_inside,
            lengths.get(position, 0),
            position,
        )

    return max(range(len(encoding.token_infos)), key=get_priority)


def ensure_mask(context: ViewContext, avoided_positions: Collection[int] = ()) -> ViewContext:
    """Return `context` with a word masked if the input has no mask, so that there is a prediction.

    The mask is not at any of `avoided_positions`, unless there is no alternative.
    """
    encoding = context.encoding
    if (
        encoding.find_positions("mask")
        or encoding.truncated_mask_count
        or "masked_word" not in context.model.output_heads
    ):
        return context
    return context.with_masked(choose_mask_position(encoding, avoided_positions))


def get_target_error(context: ViewContext, settings: Settings) -> InputError | None:
    """Return the error that prevents scoring `settings.metric.target`, or None."""
    try:
        for position in context.encoding.find_positions("mask"):
            predictions.resolve_target_id(context.model, context.encoding, position, settings.metric.target)
    except InputError as error:
        return error
    return None


def get_valid_target(context: ViewContext, settings: Settings) -> str | None:
    return None if get_target_error(context, settings) else settings.metric.target or None


def build_prediction_call(context: ViewContext, settings: Settings) -> Call:
    predictions.require_mask_positions(context.model, context.encoding)  # raises before the model is run
    return Call(
        predictions.predict_masked_tokens,
        codegen.bind_model(context),
        codegen.bind_trace(context),
        target=get_valid_target(context, settings),
    )


def get_predictions(context: ViewContext, settings: Settings) -> list[MaskPrediction]:
    return codegen.evaluate_cached(context, build_prediction_call(context, settings))


def get_visible_candidates(prediction: MaskPrediction) -> list[Candidate]:
    if prediction.target is None or prediction.target in prediction.candidates:
        return prediction.candidates
    return [*prediction.candidates, prediction.target]


def build_candidate_bars(prediction: MaskPrediction) -> list[Bar]:
    return [
        Bar(
            candidate.token,
            candidate.probability,
            is_highlighted=candidate == prediction.target,
            note=f"#{candidate.rank:,}" if candidate == prediction.target else "",
        )
        for candidate in get_visible_candidates(prediction)
    ]


def toggle_mask(context: ViewContext, settings: Settings, position: int) -> Settings:
    token = context.encoding.token_infos[position]
    if position in settings.masked_positions:
        return settings.with_values(
            masked_positions=tuple(other for other in settings.masked_positions if other != position)
        )
    if token.role == "mask":
        return settings.with_values(token=position)
    if token.sentence is None:
        return settings
    return settings.with_values(token=position, masked_positions=(*settings.masked_positions, position))


def build_mask_selector(context: ViewContext, settings: Settings) -> CanvasFigure:
    title, masks = settings.t("predict.click_to_mask"), context.encoding.find_positions("mask")
    selector = canvas_figures.build_token_selector(
        "hide", title, context.encoding, masks, partial(toggle_mask, context)
    )
    selector.data["titleRequiresClick"] = True
    return selector


def build_candidates_chart(
    context: ViewContext, settings: Settings, selected_only: bool = False
) -> CanvasFigure:
    groups = [
        group
        for group in _iter_bar_groups(context, settings)
        if not selected_only or group.position == get_selected_position(context, settings)
    ]
    return canvas_figures.build_bar_chart(
        "candidates",
        groups,
        context.token_count,
        reducer=canvas_figures.select_token,
        as_percent=shows_percentages(settings),
    )


def _iter_bar_groups(context: ViewContext, settings: Settings) -> Iterator[BarGroup]:
    predictions_by_title = {
        title: get_predictions(variant, settings)
        for title, variant in get_variants(context, settings).items()
    }
    masks, current = context.encoding.find_positions("mask"), get_selected_position(context, settings)
    first = max(0, min(masks.index(current), len(masks) - MAX_VISIBLE_MASKS))
    for index, position in list(enumerate(masks))[first : first + MAX_VISIBLE_MASKS]:
        for prefix, mask_predictions in predictions_by_title.items():
            title = prefix + settings.t("predict.mask_at", position=position)
            yield BarGroup(
                title,
                build_candidate_bars(mask_predictions[index]),
                position=position,
                is_selected=len(masks) > 1 and position == current,
            )
