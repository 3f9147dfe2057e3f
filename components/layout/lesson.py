"""The Lesson page: each step shows its text beside selected blocks of another page."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from components import lessons
from components.export import downloads
from components.layout import lesson_editor
from components.runtime import server_config
from components.state.session_state import SessionState
from components.state.settings import Settings, set_values
from components.state.uploads import ParsedUpload, UploadKind
from components.state.view_context import ViewContext
from components.ui import prose, render, upload_controls, widget_mounting
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label
from components.views import notices
from components.views.blocks import Block, CanvasFigure, Control

FILE = UploadKind("lesson", lessons.read_lesson, "lesson.open", "export.lesson_caption")


def import_steps(dispatcher: EventDispatcher, data: ParsedUpload, previous_data: ParsedUpload | None) -> None:
    """Append the steps of an uploaded lesson file to the user's draft.

    If the file shares steps with the draft, it is another version of the same lesson: all its steps go first,
    followed by the draft's remaining steps.
    """
    state, steps = dispatcher.state, dispatcher.state.draft.steps
    replaced_steps = [*data.content, *(previous_data.content if previous_data else ())]
    own_steps = [step for step in steps if step not in replaced_steps]
    if len(own_steps) == len(steps):
        lesson_editor.set_steps(state, [*own_steps, *data.content], len(own_steps))
    elif lesson_editor.set_steps(state, [*data.content, *own_steps], 0) and own_steps:
        state.add_notice(state.settings.t("lesson.steps_appended", count=len(own_steps)), "info")
    st.rerun()


def _navigate_steps(state: SessionState, target: int | str) -> None:
    """Go to `target`: a step index, "back" or "next". During a question, "next" reveals the answer first."""
    if target == "next" and state.is_question_pending:
        state.apply_action(set_values(lesson__is_revealed=True))
        return
    index = {"next": state.settings.lesson.step + 1, "back": state.settings.lesson.step - 1}.get(
        str(target), target
    )
    state.apply_action(set_values(lesson__step=min(max(int(index), 0), len(state.steps) - 1)))


def _draw_navigation(dispatcher: EventDispatcher) -> None:
    state, t = dispatcher.state, dispatcher.state.settings.t
    data = {
        "titles": [step.title for step in state.steps],
        "chapters": [step.chapter for step in state.steps],
        "step": state.settings.lesson.step,
        "back": t("lesson.back"),
        "next": t("lesson.reveal" if state.is_question_pending else "lesson.next"),
        "hasEnded": state.settings.lesson.step == len(state.steps) - 1 and not state.is_question_pending,
    }
    widget_mounting.mount_figure(dispatcher, CanvasFigure("", None, "lesson_navigation", "steps", data))
    dispatcher.register_widget("steps", partial(_navigate_steps, state))


def _select_lesson(settings: Settings, kind: str) -> Settings:
    return settings.with_values(
        lesson__is_own=kind == "own", lesson__is_served=kind == "class", lesson__step=0
    )


def _draw_file_controls(dispatcher: EventDispatcher) -> None:
    from components.export import lesson_html  # needs torch, which must not load before the page has painted

    state, settings, t = dispatcher.state, dispatcher.state.settings, dispatcher.state.settings.t
    kinds = {"tour": True, "class": server_config.get_served_lesson(), "own": state.draft.steps}
    if len(titles := t.get_labels("lesson.", [kind for kind, steps in kinds.items() if steps])) > 1:
        current = "own" if settings.lesson.is_own else "class" if settings.lesson.is_served else "tour"
        render.draw_blocks(
            dispatcher, [Control("choice", "lesson", t("page.lesson"), current, _select_lesson, titles)]
        )
    with st.container(horizontal=True, gap="xsmall"):
        if settings.lesson.is_own:
            widget_mounting.mount_download(
                dispatcher, downloads.build_lesson_download(t("lesson.save"), state.draft.steps)
            )
        upload_controls.draw_menu(dispatcher, FILE)
        menu = st.popover(to_label(t("lesson_html.menu")), key="lesson-export", on_change="rerun")
        if menu.open:
            with menu:
                render.draw_blocks(dispatcher, lesson_html.build_export_blocks(state))
    upload_controls.draw_status(dispatcher, FILE)
    if settings.lesson.is_own:
        lesson_editor.draw_step_fields(dispatcher)
    else:
        lesson_editor.draw_copy_button(dispatcher)


def _reset_step(state: SessionState) -> None:
    state.navigation.close_step()
    state.open_selected_step()
    state.apply_action(set_values(lesson__is_revealed=True))


def draw_lesson(
    dispatcher: EventDispatcher,
    context: ViewContext,
    draw_page: Callable[[EventDispatcher, ViewContext], list[Block]],
) -> list[Block]:
    """Draw the current step and return the blocks of its page."""
    from components.pages import lesson as lesson_page  # imported lazily, since it needs torch

    state, t = dispatcher.state, dispatcher.state.settings.t
    assert state.step
    if state.settings.lesson.is_own and not state.settings.is_presenting:
        lesson_editor.draw_toolbar(dispatcher)  # above the step's text, whose height varies
    left, right = st.columns([1, 3], gap="medium")
    with left, st.container(key="lesson-text"):
        _draw_navigation(dispatcher)
        step_text = lesson_page.create_narration(context, state.settings, state.step)
        render.draw_blocks(dispatcher, step_text.build_side_panel(state.is_question_pending))
        if step_text.unmet_reason and not state.is_question_pending:
            prose.draw_note(step_text.unmet_reason, "warning")
            dispatcher.draw_button(t("lesson.restore"), "restore-step", partial(_reset_step, state))
        with st.container(key="lesson-files"):
            _draw_file_controls(dispatcher)
    with right, st.container(key="lesson-view"):
        render.draw_blocks(dispatcher, step_text.build_header(state.is_question_pending))
        if state.is_question_pending:
            return []
        with st.container(key="status-step"):
            render.draw_blocks(dispatcher, notices.build_notices(context, state.settings))
        return draw_page(dispatcher, context)
