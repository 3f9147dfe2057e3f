"""The lesson editor: copy a lesson, then select, insert, edit, move and remove steps, with undo."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from bertlab.errors import InputError
from components.lessons import Step
from components.state import query_params
from components.state.session_state import SessionState
from components.state.settings import set_values
from components.ui import controls, prose, widget_mounting
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label

_FIELD_CONTROL_KINDS = {
    "title": "text",
    "text": "area",
    "question": "text",
    "exercise": "text",
    "chapter": "text",
}


def set_steps(state: SessionState, steps: list[Step], target_index: int | None = None) -> bool:
    """Replace the draft's steps with `steps`. If they are invalid, report the error and return False."""
    try:
        state.draft.apply_edit(steps, state.settings.lesson.step)
    except InputError as error:
        state.report_error(error)
        return False
    if target_index is not None:
        _go_to_step(state, target_index)
    return True


def _go_to_step(state: SessionState, index: int) -> None:
    steps = state.draft.steps
    state.apply_action(
        set_values(lesson__is_own=bool(steps), lesson__step=max(0, min(index, len(steps) - 1)))
    )


def _copy_lesson(state: SessionState) -> None:
    own_steps = state.draft.steps
    set_steps(
        state, [*own_steps, *map(Step.with_new_id, state.steps)], len(own_steps) + state.settings.lesson.step
    )


def keep_steps(state: SessionState, indices: Collection[int]) -> None:
    """Remove the draft's steps that are not at `indices`, as one edit."""
    # The open step stays open or, if it is removed, the next retained one opens.
    open_index = sum(index in indices for index in range(state.settings.lesson.step))
    set_steps(state, [step for index, step in enumerate(state.draft.steps) if index in indices], open_index)


def _update_step(state: SessionState, **values: Any) -> None:
    steps, index = list(state.draft.steps), state.settings.lesson.step
    steps[index] = replace(steps[index], id=steps[index].digest, **values)
    if set_steps(state, steps):
        state.navigation.replace_step(steps[index])


def _set_step_field(state: SessionState, name: str, text: str) -> None:
    _update_step(state, **{name: text})


def _set_sentence_precondition(state: SessionState, is_required: bool) -> None:
    assert state.step
    others = [need for need in state.step.preconditions if need != "sentences"]
    _update_step(state, preconditions=(*others, "sentences") if is_required else tuple(others))


def _insert_step(state: SessionState, has_view: bool) -> None:
    assert state.step
    steps, index, title = (
        state.draft.steps,
        state.settings.lesson.step + 1,
        state.settings.t("lesson_editor.new"),
    )
    step = Step(title, "", chapter=state.step.chapter)
    if has_view:
        view = query_params.serialize_settings(state.settings, include_personal=False)
        step = replace(
            state.step,
            title=title,
            text="",
            question="",
            exercise="",
            view=view,
            preconditions=("sentences",),
        )
    set_steps(state, [*steps[:index], step.with_new_id(), *steps[index:]], index)


def _move_step(state: SessionState, offset: int) -> None:
    steps, index = list(state.draft.steps), state.settings.lesson.step
    if index + offset in range(len(steps)):
        steps.insert(index + offset, steps.pop(index))
        set_steps(state, steps, index + offset)


def _remove_step(state: SessionState) -> None:
    steps, index = state.draft.steps, state.settings.lesson.step
    set_steps(state, [*steps[:index], *steps[index + 1 :]], index)


def _clear_steps(state: SessionState) -> None:
    set_steps(state, [], 0)


def _undo_edit(state: SessionState) -> None:
    if state.draft.undo_stack:
        _go_to_step(state, state.draft.undo())


def _draw_button(
    dispatcher: EventDispatcher, name: str, on_click: Callable[[SessionState], None], disabled: bool = False
) -> None:
    label = dispatcher.state.settings.t(f"lesson_editor.{name}")
    dispatcher.draw_button(label, f"edit-{name}", partial(on_click, dispatcher.state), disabled=disabled)


def _draw_step_selector(dispatcher: EventDispatcher) -> None:
    state, t = dispatcher.state, dispatcher.state.settings.t
    # The key changes with the list of steps, which closes the popover and discards its outdated indices.
    key = f"step-selector-{zlib.crc32(repr([step.digest for step in state.steps]).encode())}"
    menu = st.popover(to_label(t("lesson_editor.select")), key=f"menu-{key}", on_change="rerun")
    if not menu.open:
        return
    data = {
        "titles": [step.title for step in state.steps],
        "chapters": [step.chapter for step in state.steps],
        "allLabel": t("lesson_editor.all_steps"),
        "submitLabel": t("lesson_editor.keep_selected"),
    }
    with menu:
        widget_mounting.mount_widget(dispatcher, "step_selector", key, data, partial(keep_steps, state))


def draw_toolbar(dispatcher: EventDispatcher) -> None:
    """Draw the buttons that edit the user's own lesson. Only the last can be absent, so that none moves."""
    state, index = dispatcher.state, dispatcher.state.settings.lesson.step
    assert state.step
    with st.container(horizontal=True, gap="xsmall"):
        _draw_step_selector(dispatcher)
        _draw_button(dispatcher, "undo", _undo_edit, not state.draft.undo_stack)
        _draw_button(dispatcher, "earlier", partial(_move_step, offset=-1), index == 0)
        _draw_button(dispatcher, "later", partial(_move_step, offset=1), index == len(state.steps) - 1)
        _draw_button(dispatcher, "remove", _remove_step)
        _draw_button(dispatcher, "clear", _clear_steps)
        _draw_button(dispatcher, "insert_text", partial(_insert_step, has_view=False))
        if state.step.view:
            _draw_button(dispatcher, "insert_view", partial(_insert_step, has_view=True))


def draw_copy_button(dispatcher: EventDispatcher) -> None:
    """Draw the button that copies the open lesson and, if the draft was just emptied, "Undo"."""
    draft = dispatcher.state.draft
    with st.container(horizontal=True, gap="xsmall"):
        _draw_button(dispatcher, "copy", _copy_lesson)
        if draft.undo_stack and not draft.steps:
            _draw_button(dispatcher, "undo", _undo_edit)


def draw_step_fields(dispatcher: EventDispatcher) -> None:
    state, t = dispatcher.state, dispatcher.state.settings.t
    assert state.step
    for name, kind in _FIELD_CONTROL_KINDS.items():
        on_change = partial(_set_step_field, state, name)
        controls.draw_unbound_control(
            dispatcher, kind, f"step-{name}", t(f"lesson_editor.{name}"), getattr(state.step, name), on_change
        )
    if state.step.view:
        needs_sentences = "sentences" in state.step.preconditions
        controls.draw_unbound_control(
            dispatcher,
            "toggle",
            "step-needs",
            t("lesson_editor.requires_sentences"),
            needs_sentences,
            partial(_set_sentence_precondition, state),
        )
    prose.draw_caption(t("lesson_editor.caption"))
