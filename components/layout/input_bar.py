"""The bar that every page shares: model, sentences, examples and language."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import streamlit as st

from bertlab.errors import InputError
from components.catalog import DEFAULT_MODELS, EXAMPLES, MODELS, TRAINED_PREFIX
from components.runtime import model_cache, server_config
from components.state.session_state import SessionState
from components.state.settings import Settings, set_values
from components.ui import controls as ui_controls
from components.ui import progress, prose
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label
from components.views import controls, model_names

if TYPE_CHECKING:
    from bertlab.model import Model

_CUSTOM_MODEL_OPTION = "?"  # the picker's last option, which only explains how to enter a model name


def get_visible_inputs(state: SessionState) -> tuple[bool, bool]:
    """Return whether the model picker and the sentence inputs are visible.

    The sentences are hidden during a lesson question, since they would reveal the answer.
    """
    return state.settings.uses_model, state.settings.uses_sentences and not state.is_question_pending


def draw_bar(dispatcher: EventDispatcher) -> Any:
    """Draw the input bar and return its export popover, which the caller fills after the page."""
    settings, t = dispatcher.state.settings, dispatcher.state.settings.t
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="bar"):
        if settings.uses_model:
            _draw_model_picker(dispatcher)
        if get_visible_inputs(dispatcher.state)[1]:
            for name in ("a", "b"):
                ui_controls.draw_control(
                    dispatcher, controls.text_input(settings, name, t(f"bar.{name}"), t(f"bar.{name}_hint"))
                )
            _draw_long_text_editor(dispatcher)
            _draw_examples_menu(dispatcher)
        else:
            st.space("stretch")
        with st.container(horizontal=True, gap="xsmall", width="content", key="app-menus"):
            other_language = "zh" if settings.language == "en" else "en"
            switch_language = dispatcher.bind_action(set_values(language=other_language))
            dispatcher.draw_button(t("bar.other_language"), "language", switch_language)
            return st.popover(to_label(t("export.menu")), key="export-menu", on_change="rerun")


def _draw_long_text_editor(dispatcher: EventDispatcher) -> None:
    settings, t = dispatcher.state.settings, dispatcher.state.settings.t
    editor = st.popover(to_label(t("bar.long_text")), key="long-texts", on_change="rerun")
    if not editor.open:
        return
    with editor, st.container(key="long-editor"):
        for name in ("a", "b"):
            area = controls.text_input(settings, name, t(f"bar.long_{name}"), kind="area")
            area = replace(area, name=f"long-{name}", props={"height": 190})
            ui_controls.draw_control(dispatcher, area)
        prose.draw_caption(t("bar.long_text_caption"))


def _get_model_titles(state: SessionState) -> dict[str, str]:
    titles = model_names.get_titles(state.settings, state.workspace, state.settings.model)
    return (
        titles
        if server_config.get_allowed_models()
        else titles | {_CUSTOM_MODEL_OPTION: state.settings.t("bar.custom_model")}
    )


def _select_model(state: SessionState, name: str | None) -> None:
    if name == _CUSTOM_MODEL_OPTION:
        state.add_notice(state.settings.t("bar.custom_model_help"), "info")
    elif name:
        state.apply_action(set_values(model=model_names.resolve_name(name, state.settings, state.workspace)))


def _draw_model_picker(dispatcher: EventDispatcher) -> None:
    state, t = dispatcher.state, dispatcher.state.settings.t
    width = 190 if state.settings.model in MODELS else 270
    picker = controls.menu(state.settings, "model", t("bar.model"), _get_model_titles(state), width=width)
    props = {"accept_new_options": not server_config.get_allowed_models(), "placeholder": t("bar.model_hint")}
    ui_controls.draw_control(
        dispatcher, replace(picker, props=picker.props | props), partial(_select_model, state)
    )


def draw_model_name_input(dispatcher: EventDispatcher) -> None:
    """Draw a text input with the model name that failed, since the picker has reverted to a working one."""
    state = dispatcher.state
    if state.failed_model_name:
        label = state.settings.t("bar.correct_model_name")
        ui_controls.draw_unbound_control(
            dispatcher, "text", "failed-model", label, state.failed_model_name, partial(_select_model, state)
        )


def _apply_example(name: str, settings: Settings) -> Settings:
    example, catalog_entry = EXAMPLES[name], MODELS.get(settings.model)
    default_model = DEFAULT_MODELS[example.language]
    if (
        catalog_entry
        and example.language not in catalog_entry.languages
        and server_config.is_model_allowed(default_model)
    ):
        settings = settings.with_values(model=default_model)
    return settings.with_values(a=example.a, b=example.b, masked_positions=())


def _draw_examples_menu(dispatcher: EventDispatcher) -> None:
    """Draw the examples in one column for each language, the interface's first."""
    settings, t = dispatcher.state.settings, dispatcher.state.settings.t

    def select_example(name: str) -> None:
        dispatcher.state.apply_action(partial(_apply_example, name))
        st.session_state["examples"] = False  # closes the menu

    menu = st.popover(to_label(t("bar.examples")), key="examples", on_change="rerun")
    if not menu.open:
        return
    with menu, st.container(horizontal=True, key="example-groups"):
        for language in sorted(DEFAULT_MODELS, key=lambda language: language != settings.language):
            with st.container(gap=None, width="content"):
                prose.draw_caption(t(f"bar.examples_{language}"))
                for name in (name for name, example in EXAMPLES.items() if example.language == language):
                    on_click = partial(select_example, name)
                    dispatcher.draw_button(t(f"example.{name}"), f"example-{name}", on_click, type="tertiary")


def load_model(dispatcher: EventDispatcher) -> tuple[model_cache.ModelIdentity, "Model | InputError"]:
    """Return the selected model and its identity, reverting to the last working model if loading fails.

    If there is no fallback, return the `InputError` instead of the model.
    """
    state, titles = dispatcher.state, _get_model_titles(dispatcher.state)
    identity, load = state.workspace.request_model(state.settings.model)
    if not load.future.done():
        progress.wait_for_model(load, state.settings.model, state.settings.t)
    error = load.future.exception()
    fallback = state.model_identity[0] if state.model_identity else identity[0]
    if fallback == identity[0] and fallback.startswith(TRAINED_PREFIX):  # it cannot be reloaded
        fallback = server_config.resolve_allowed_model(DEFAULT_MODELS[state.settings.language])
    if isinstance(error, InputError) and fallback != identity[0]:
        is_custom = not (
            identity[0] in MODELS
            or identity[0].startswith(TRAINED_PREFIX)
            or server_config.get_allowed_models()
        )
        state.revert_model(fallback, error, is_custom)
        st.rerun()
    if isinstance(error, InputError):
        st.button(to_label(state.settings.t("bar.retry")), type="primary")  # any rerun retries
        return identity, copy(error)
    if titles != _get_model_titles(state) and not dispatcher.is_reconnecting:  # it is cached now
        st.rerun()
    return identity, load.future.result()
