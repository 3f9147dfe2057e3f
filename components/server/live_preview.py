"""Update the view as the user types. widgets/live_preview.js sends each text over a WebSocket.

A rerun makes the browser redraw the whole page, which takes longer than a short forward pass. This handler
builds the page's blocks itself, and abandons an outdated text at the next layer. The rerun then finds the
results cached.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from starlette.websockets import WebSocket, WebSocketDisconnect

from components.runtime import compute
from components.server import access, preview_frames
from components.state.session_state import SessionState

_MAX_OUTDATED_SECONDS = 0.3  # for which a text that has shown nothing yet may delay the next keystroke


@dataclass(eq=False)
class _Request:
    texts: tuple[str, str]
    is_keystroke: bool  # more input is likely, so it may be dropped. A paste or a commit is always served
    successor: "_Request | None" = None
    is_cancelled: bool = False
    has_sent_frame: bool = False
    is_done: bool = False
    start_time: float = field(default_factory=time.monotonic)

    def raise_if_outdated(self) -> None:
        """Raise `CancelledError`. A keystroke preempts only later, or typing would paint nothing."""
        is_preemptible = self.has_sent_frame or time.monotonic() - self.start_time > _MAX_OUTDATED_SECONDS
        latest = self
        while latest.successor:
            latest = latest.successor
        if self.is_cancelled or (latest is not self and (is_preemptible or not latest.is_keystroke)):
            raise CancelledError


class _Throttle:
    """Limits keystrokes to one at a time, and to half of the time when several sessions send them."""

    def __init__(self) -> None:
        self.active_requests: set[_Request] = set()
        self.last_session_id: str | None = None  # the session that was served last
        self.cooldown_until = 0.0

    def admit(self, request: _Request, session_id: str) -> bool:
        """Return whether to serve `request`. A paste or a commit cancels other sessions' keystrokes."""
        if request.is_keystroke:
            is_cooling_down = session_id != self.last_session_id and time.monotonic() < self.cooldown_until
            if self.active_requests or is_cooling_down:
                return False
        for other in self.active_requests:
            other.is_cancelled |= other.is_keystroke
        self.active_requests.add(request)
        request.start_time = time.monotonic()
        return True

    def release(self, request: _Request, session_id: str) -> None:
        self.active_requests.remove(request)
        now = time.monotonic()
        self.last_session_id, self.cooldown_until = session_id, now + (now - request.start_time)


_throttle = _Throttle()


async def handle_websocket(socket: WebSocket) -> None:
    """Serve previews. The subprotocol is the session id, and each request is [a, b, is_keystroke]."""
    session_id = socket.headers.get("sec-websocket-protocol", "")
    if not access.is_origin_allowed(socket) or not access.find_session(session_id):
        await socket.close()
        return
    await socket.accept(session_id)
    requests = asyncio.Queue[_Request | None]()
    receiver = asyncio.create_task(_receive_requests(socket, requests))
    try:
        while (request := await requests.get()) and (state := access.find_session(session_id)):
            with state.track_preview():
                await _serve_latest(socket, state, request)
            del state  # an idle socket must not keep its session alive
    finally:
        receiver.cancel()


async def _receive_requests(socket: WebSocket, requests: asyncio.Queue[_Request | None]) -> None:
    """Queue a request if the handler is idle, and otherwise make it the successor of the previous one."""
    latest = None
    with suppress(ValueError, TypeError, KeyError, WebSocketDisconnect):  # the browser then uses reruns only
        async for a, b, is_keystroke in socket.iter_json():
            request = _Request((str(a), str(b)), bool(is_keystroke))
            if latest is None or latest.is_done:
                requests.put_nowait(request)
            elif (
                latest.texts == request.texts and not latest.is_cancelled
            ):  # the commit of a text in progress
                latest.is_keystroke &= request.is_keystroke
                continue
            else:
                latest.successor = request
            latest = request
    if latest:
        latest.is_cancelled = True
    requests.put_nowait(None)


async def _serve_latest(socket: WebSocket, state: SessionState, request: _Request | None) -> None:
    """Serve `request` and its successors, skipping those that are outdated before they start."""
    loop = asyncio.get_running_loop()

    def send_frame(frame: bytes) -> None:
        asyncio.run_coroutine_threadsafe(socket.send_bytes(frame), loop)

    while request:
        if not request.successor and _throttle.admit(request, state.id):
            try:
                await asyncio.wrap_future(compute.submit(partial(_send_frames, state, request, send_frame)))
            finally:
                _throttle.release(request, state.id)
        request.is_done, request = True, request.successor


def _send_frames(state: SessionState, request: _Request, send_frame: Callable[[bytes], None]) -> None:
    if state.is_question_pending or not state.settings.uses_sentences:
        return
    a, b = request.texts
    if prepared := access.build_view_context(state, state.settings.with_values(a=a, b=b)):
        context, settings = prepared
        context = replace(context, before_layer=request.raise_if_outdated)
        with suppress(CancelledError):
            for frame in preview_frames.iter_frames(context, settings, request.is_keystroke):
                send_frame(frame)
                request.has_sent_frame = True
