"""Restore a session after a reload, a lost connection or a server restart.

The browser holds two copies of the session snapshot. One is in a hidden text input: Streamlit sends every
control's value with each event, so the event that opens a new connection carries the snapshot.
widgets/session_restore.js stores the other, and sends it after a reload.
"""

import json
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from components.catalog import TRAINED_PREFIX
from components.runtime import server_config, streamlit_compat
from components.runtime.streamlit_compat import Container
from components.state import query_params, session_snapshot, workspaces
from components.state.session_state import SessionState
from components.state.settings import Settings
from components.ui import prose, widget_mounting
from components.ui.event_dispatcher import EventDispatcher

_SNAPSHOT_KEY = "record"
# The `EventDispatcher` counters that a new connection continues from, by their key in the stored snapshot.
_COUNTER_FIELDS = {"edition": "revision", "heard": "last_message_time", "uploads": "upload_count"}
# The exceptions that a corrupt snapshot raises. Such a snapshot is ignored.
_SNAPSHOT_ERRORS = (ValueError, KeyError, TypeError, IndexError, AttributeError)


def begin_rerun() -> tuple[EventDispatcher, Container]:
    """Dispatch pending events, and return the dispatcher and the container of the hidden snapshot input."""
    container = st.container(key="hidden")
    if "session" not in st.session_state:
        st.session_state.session = _create_dispatcher(container.text_input(_SNAPSHOT_KEY, key=_SNAPSHOT_KEY))
        return st.session_state.session, container
    dispatcher, client_revision = st.session_state.session, 0
    with suppress(*_SNAPSHOT_ERRORS):
        client_revision = int(json.loads(st.session_state.get(_SNAPSHOT_KEY) or "{}").get("edition", 0))
    dispatcher.dispatch_events(client_revision)
    return dispatcher, container


def _create_dispatcher(snapshot_json: str) -> EventDispatcher:
    with suppress(*_SNAPSHOT_ERRORS):
        snapshot = json.loads(snapshot_json)
        state = _create_state(id=str(snapshot["id"]))
        session_snapshot.restore_workspace(state, snapshot)
        session_snapshot.restore_settings(state, snapshot)
        counters = {field: int(snapshot[key]) for key, field in _COUNTER_FIELDS.items()}
        return EventDispatcher(state, is_reconnecting=True, is_initialized=True, **counters)  # type: ignore[arg-type]
    return EventDispatcher(_create_state())


def _create_state(**kwargs: Any) -> SessionState:
    state = SessionState(Settings(), page="", **kwargs)
    if is_connected := streamlit_compat.get_connection_check():
        state.workspace.owner.add_connections([is_connected])
    return state


def enter_page(dispatcher: EventDispatcher, page: str) -> None:
    state = dispatcher.state
    if not state.page:
        state.start_session(page, st.query_params.to_dict(), st.context.locale or "")
        st.rerun()  # the snapshot input was read in this run, so it cannot also be written
    elif page != state.page:
        state.navigate_to(page, st.query_params.to_dict())
        dispatcher.requested_slot = None


def _handle_message(dispatcher: EventDispatcher, message: dict[str, Any]) -> None:
    """Handle a message from session_restore.js.

    The first message carries the stored snapshot. If its URL is the current one (a reload), the view is
    restored. Otherwise a link with ignored fields is reopened, since the restored session may resolve them.
    Later messages carry another tab's lesson edits, or the URL after Back or Forward within this page.
    """
    state, is_first, dispatcher.is_initialized = dispatcher.state, not dispatcher.is_initialized, True
    with suppress(*_SNAPSHOT_ERRORS):
        if is_first and "record" in message:
            snapshot = message["record"]
            session_snapshot.restore_workspace(state, snapshot)
            if (snapshot["page"], snapshot["address"]) == (state.page, state.last_query):
                session_snapshot.restore_settings(state, snapshot)
                return
        elif "writing" in message:
            session_snapshot.restore_lesson_draft(state, message["writing"])
        elif "address" in message:
            state.open_history_entry(dict(message["address"]))
        if is_first and state.ignored_params.keys() & {"model", "other", "own_lesson"}:
            state.open_link(state.last_query)


def draw_warnings(dispatcher: EventDispatcher) -> None:
    state, t = dispatcher.state, dispatcher.state.settings.t
    if not dispatcher.is_reconnecting:
        state.report_evictions()
    for message, kind in state.notices:
        prose.draw_note(message, kind)
    ignored = dict(state.ignored_params)
    if (model := ignored.pop("model", "")).startswith(TRAINED_PREFIX):
        prose.draw_note(t("error.trained_model_unavailable", name=model[:200]), "warning")
    elif model and server_config.get_allowed_models():
        prose.draw_note(t("error.model_not_allowed", name=model[:200]), "warning")
    elif model:
        message = t("link.ignored_model", name=model[:200])
        prose.draw_note_with_button(
            dispatcher, message, "warning", t("link.open_model"), "trust", partial(state.trust_model, model)
        )
    if ignored.pop("own_lesson", None):
        prose.draw_note(t("link.lesson_not_found"), "warning")
    if ignored.pop("v", None):
        prose.draw_note(t("link.newer_version"), "warning")
    if ignored:
        key = "lesson.ignored" if state.settings.is_lesson_step else "link.ignored"
        prose.draw_note(t(key, fields=query_params.format_params(ignored)), "warning")


def end_rerun(dispatcher: EventDispatcher, snapshot_container: Container) -> None:
    state = dispatcher.state
    workspaces.registry.register_workspace(state.id, state.workspace)
    if dispatcher.is_reconnecting:  # the controls are registered, so dispatch the pending event
        dispatcher.is_reconnecting = False
        st.rerun()
    dispatcher.finish_page()
    snapshot = session_snapshot.create_snapshot(state) | {
        key: getattr(dispatcher, field) for key, field in _COUNTER_FIELDS.items()
    }
    snapshot["unsaved"] = state.workspace.has_trained_result()
    st.session_state[_SNAPSHOT_KEY] = json.dumps(snapshot)
    snapshot_container.text_input(_SNAPSHOT_KEY, key=_SNAPSHOT_KEY)
    data = {
        "record": snapshot,
        "query": urlencode(snapshot["address"], safe="/,"),
        "language": state.settings.language,
        "isInitialized": dispatcher.is_initialized,
    }
    widget_mounting.mount_widget(
        dispatcher, "session_restore", "tab", data, partial(_handle_message, dispatcher)
    )
