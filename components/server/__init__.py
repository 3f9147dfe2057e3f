"""The app's own routes and startup hook, which extend Streamlit's web server."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.formparsers import MultiPartParser
from starlette.routing import BaseRoute, Route, WebSocketRoute

from bertlab.readers.files import MAX_BYTES
from components.runtime import preload, server_config, streamlit_compat
from components.server import download_route, live_preview, root_redirect

streamlit_compat.disable_external_ip_lookup()
# Streamlit keeps an upload in memory anyway. Spooling it first would fail the request on a full disk.
MultiPartParser.spool_max_size = 2 * MAX_BYTES


def build_routes() -> list[BaseRoute]:
    return [
        Route(server_config.get_route_path("").rstrip("/") + "/", root_redirect.handle_request),
        WebSocketRoute(server_config.get_route_path("live-preview"), live_preview.handle_websocket),
        Route(server_config.get_route_path("download"), download_route.handle_request),
    ]


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    if not st.get_option("server.headless"):  # Streamlit opens no tab for an app with routes of its own
        streamlit_compat.open_app_in_browser()
    # A forward pass releases the GIL at each of its hundreds of operations. While a file is parsed or torch
    # is imported, it would wait Python's default 5 ms to reacquire the GIL each time.
    # Windows waits in whole milliseconds, and would spin on an interval that rounds to 0.
    sys.setswitchinterval(0.001 if sys.platform == "win32" else 0.0002)
    preload.start_imports()
    yield
