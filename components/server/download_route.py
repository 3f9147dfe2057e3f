"""Serve a page's downloads. They are generated one at a time, into temporary files deleted once sent.

Streamlit's own button would generate all requested downloads concurrently, and keep them in memory.
"""

import asyncio
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from bertlab.errors import InputError
from components import pages
from components.export import downloads
from components.runtime import jobs
from components.runtime.limits import get_limits
from components.server import access
from components.state.session_state import SessionState
from components.state.view_context import ViewContext
from components.views.blocks import Download, walk_blocks

_SESSION_GONE_STATUS = 410  # the download widget then restores the session and retries

_executor = ThreadPoolExecutor(1, "download", jobs.lower_priority)


class _Spool:
    """A temporary file that is deleted when this object is garbage collected."""

    def __init__(self, download: Download) -> None:
        self.file, self.size_bytes = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        free_bytes = get_limits().download_bytes - sum(other.size_bytes for other in _active_spools)
        for chunk in download.generate_chunks():
            self.size_bytes += len(chunk)
            if self.size_bytes > free_bytes:
                raise InputError("too_many_downloads")
            self.file.write(chunk)
        self.file.flush()  # a full disk must fail here, before the response has begun
        _active_spools.add(self)

    def iter_chunks(self) -> Iterator[bytes]:
        with self.file:
            self.file.seek(0)
            yield from iter(partial(self.file.read, 1 << 20), b"")
        self.size_bytes = 0


_active_spools: weakref.WeakSet[_Spool] = weakref.WeakSet()


async def handle_request(request: Request) -> Response:
    if not access.is_origin_allowed(request):
        return Response(status_code=403)
    state = access.find_session(request.headers.get("bertlab-session-id"))
    if state is None or not state.is_rendered:
        return Response(status_code=_SESSION_GONE_STATUS)
    try:
        spool = await asyncio.wrap_future(
            _executor.submit(_spool_download, state, request.query_params.get("name", ""))
        )
    except InputError as error:
        return PlainTextResponse(state.settings.t.format_message(error), 409)
    except OSError as error:
        return PlainTextResponse(state.settings.t("error.job_failed", cause=error.strerror), 507)
    headers = {
        "content-length": str(spool.size_bytes),
        "content-encoding": "identity",
        "cache-control": "no-store",
    }
    return StreamingResponse(spool.iter_chunks(), media_type="application/octet-stream", headers=headers)


def _iter_downloads(state: SessionState) -> Iterator[Download]:
    """Yield the downloads that the session's page offers, by building its blocks again."""
    from components.export import lesson_html  # needs torch

    yield downloads.build_lesson_download("", state.draft.steps)
    if state.step:
        yield from (block for block in lesson_html.build_export_blocks(state) if isinstance(block, Download))
    settings = state.settings
    if state.model_identity:
        _, load = state.workspace.request_model(state.model_identity[0])
        load.future.exception()  # blocks until an evicted model is reloaded
    error = InputError("no_such_download")
    empty_context = ViewContext(("", ()), error, error, settings.interventions, state.workspace)
    context, settings = access.build_view_context(state, settings) or (empty_context, settings)
    yield from downloads.build_trace_downloads(context, settings)
    blocks = list(pages.build_page_blocks(context, settings))
    yield from downloads.build_figure_downloads(blocks)
    yield from (block for block in walk_blocks(blocks) if isinstance(block, Download))


def _spool_download(state: SessionState, name: str) -> _Spool:
    for download in _iter_downloads(state):
        if download.name == name:
            return _Spool(download)
    raise InputError("no_such_download")
