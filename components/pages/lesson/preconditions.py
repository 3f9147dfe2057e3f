"""Preconditions on the input and the settings that must hold for a lesson step's text to be true."""

from collections.abc import Callable

from components.lessons import Step
from components.pages.inside.hidden_states import get_tracked_positions
from components.runtime import server_config
from components.state import query_params
from components.state.settings import SPECS, Settings
from components.state.view_context import ViewContext


def is_tracking_repeated_token(context: ViewContext, settings: Settings) -> bool:
    """Return whether there are several tracked positions and all have the same token id."""
    tracked = get_tracked_positions(context, settings)
    return len(tracked) > 1 and len({context.encoding.ids[position] for position in tracked}) == 1


# Each predicate takes the context, the current settings and the step's settings. Lessons store the keys.
_CONDITIONS: dict[str, Callable[[ViewContext, Settings, Settings], bool]] = {
    "sentences": lambda _, current, expected: (
        (current.a, current.b, current.masked_positions)
        == (expected.a, expected.b, expected.masked_positions)
    ),
    "changes": lambda _, current, expected: current.interventions == expected.interventions,
    "mask": lambda context, *_: (
        len(context.encoding.find_positions("mask")) == 1 and not context.encoding.truncated_mask_count
    ),
    "pair": lambda context, *_: len(context.encoding.texts) == 2,
    "single": lambda context, *_: len(context.encoding.texts) == 1,
    "twice": lambda context, current, _: (
        is_tracking_repeated_token(context, current) and len(get_tracked_positions(context, current)) == 2
    ),
    "bert": lambda context, *_: context.model.config.model_type == "bert",
    "guessing": lambda context, *_: "masked_word" in context.model.output_heads,
}


def describe_unmet(context: ViewContext, settings: Settings, step: Step) -> str:
    """Return the message for the first precondition of `step` that fails, or "" if all hold.

    A precondition that is a setting's query key requires that setting to have the step's value.
    """
    t, model = settings.t, server_config.get_public_name(step.view.get("model", settings.model))
    expected = query_params.apply_query(Settings(page=step.page), step.view, [model]).settings.with_values(
        model=model
    )
    fields = {spec.query_key: name for name, spec in SPECS.items() if step.page in spec.pages}
    for precondition in step.preconditions:
        if precondition not in _CONDITIONS and precondition not in fields:
            return t("precondition.unknown", name=precondition, choices=", ".join(_CONDITIONS))
        if precondition in _CONDITIONS and not _CONDITIONS[precondition](context, settings, expected):
            return t(f"precondition.{precondition}")
        if precondition in fields and settings.get_value(fields[precondition]) != expected.get_value(
            fields[precondition]
        ):
            return t("precondition.setting_changed", name=precondition)
    return ""
