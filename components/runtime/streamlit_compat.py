"""Every use of a Streamlit name that is not in its documented API. Check these when upgrading Streamlit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import streamlit as st
from streamlit import net_util, runtime, url_util
from streamlit.cli_util import open_browser
from streamlit.delta_generator import DeltaGenerator
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.web.server.server_util import get_url
from streamlit.web.server.starlette.starlette_websocket import _is_origin_allowed

Container = DeltaGenerator


def run_command(arguments: list[str]) -> None:
    """Run the `streamlit` command in this process."""
    from streamlit.web.cli import main

    main(arguments, prog_name="streamlit")


def open_app_in_browser() -> None:
    open_browser(get_url(st.get_option("browser.serverAddress")))


def disable_external_ip_lookup() -> None:
    """Before it rejects a foreign origin, Streamlit would ask an external service for this machine's IP."""
    net_util.get_external_ip = lambda: None  # type: ignore[assignment]


def get_hostname(url: str) -> str | None:
    """Parse `url` as Streamlit parses its allowed origins, which need no scheme."""
    return url_util.get_hostname(url)


def is_origin_allowed(origin: str | None, host: str | None) -> bool:
    """Apply Streamlit's WebSocket rule to a request's Origin and Host headers."""
    return _is_origin_allowed(origin, host)


def get_connection_check() -> Callable[[], bool] | None:
    """Return a function that says whether this rerun's browser is connected, or None without a server."""
    if (context := get_script_run_ctx()) and runtime.exists():
        return partial(runtime.get_instance().is_active_session, context.session_id)
    return None


def release_upload(file_id: str) -> None:
    """Free Streamlit's copy of an upload, which it would retain until the tab closes."""
    if context := get_script_run_ctx():
        context.uploaded_file_mgr.remove_file(context.session_id, file_id)  # type: ignore[attr-defined]


class _RecordingHashSet(frozenset[str]):
    """Records the message hashes that Streamlit looks up, which it does before sending each large element."""

    looked_up: set[object]

    def __contains__(self, message_hash: object) -> bool:
        self.looked_up.add(message_hash)
        return super().__contains__(message_hash)


@contextmanager
def restrict_message_cache() -> Iterator[None]:
    """During a rerun, treat only the elements of the last complete rerun as cached in the browser.

    Each request lists the elements that the browser holds, and Streamlit sends references to those. But the
    browser evicts unused elements when a rerun ends, which can be after it has sent the next request: on
    Back, or with two quick clicks. A reference to an evicted element stops the page with "Connection error".
    """
    context = get_script_run_ctx()
    assert context
    hashes = _RecordingHashSet(context.cached_message_hashes & st.session_state.get("last_page", set()))
    hashes.looked_up = set()
    context.cached_message_hashes = hashes
    yield
    st.session_state.last_page = hashes.looked_up
