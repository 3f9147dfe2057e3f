"""Authorize a request made outside a rerun, and look up its session and view context."""

from starlette.requests import HTTPConnection

from components.runtime import streamlit_compat
from components.state import view_context
from components.state.session_state import SessionState, sessions_by_id
from components.state.settings import Settings
from components.state.view_context import ViewContext


def is_origin_allowed(connection: HTTPConnection) -> bool:
    """Check the Origin and Host headers with Streamlit's own rule."""
    return streamlit_compat.is_origin_allowed(
        connection.headers.get("origin"), connection.headers.get("host")
    )


def find_session(session_id: str | None) -> SessionState | None:
    return sessions_by_id.get(session_id or "")


def build_view_context(state: SessionState, settings: Settings) -> tuple[ViewContext, Settings] | None:
    """Return the context and fitted settings, or None if the model is not loaded. `state` is not modified."""
    identity, model = state.model_identity, state.get_loaded_model()
    if identity is None or identity[0] != settings.model or model is None:
        return None
    settings, context, _ = view_context.prepare_context(
        settings, identity, model, state.workspace, state.encoded_input
    )
    return context, settings
