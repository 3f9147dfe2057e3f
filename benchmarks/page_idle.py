"""Detect when a page is idle after an action, independently of machine and network speed."""

import time
from weakref import WeakKeyDictionary

from playwright.sync_api import Page, Request, WebSocket
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

_RENDER_DELAY_SECONDS = 0.12  # for the page to render a response
_TIMEOUT_SECONDS = 15  # Streamlit drops some rerun requests, such as those for a removed fragment

# A short timer counts as pending work: widgets use them to debounce clicks before notifying the server.
_TRACK_TIMERS_SCRIPT = """
const nativeSetTimeout = setTimeout;
window.setTimeout = (callback, delay, ...args) => {
    if (delay <= 350) window.timersUntil = Math.max(window.timersUntil ?? 0, performance.now() + delay);
    return nativeSetTimeout(callback, delay, ...args);
};
"""
_WAIT_FOR_IDLE_SCRIPT = """() => new Promise((resolve, reject) => {
    const has = (selector) => Boolean(document.querySelector(selector));
    const deadline = performance.now() + 180000;
    let idleTicks = 0;
    const timer = setInterval(() => {
        const pending = {
            rerun: !has("[data-test-script-state=notRunning]"),
            url: !window.isUrlWritten && !has("[data-testid=stException], .st-key-empty-app"),
            element: has("[data-testid=stSkeleton]"),
            timer: performance.now() < window.timersUntil,
        };
        idleTicks = Object.values(pending).includes(true) ? 0 : idleTicks + 1;
        if (idleTicks > 6) resolve(clearInterval(timer));
        if (performance.now() > deadline) reject(new Error(`Idle timeout: ${JSON.stringify(pending)}`));
    }, 20);
})"""


class _RequestTracker:
    """Tracks a page's pending requests and reruns. The DOM looks idle until their responses start."""

    def __init__(self) -> None:
        self.pending: dict[Request | WebSocket, float] = {}
        self.last_response_time = 0.0

    @property
    def is_busy(self) -> bool:
        now = time.monotonic()
        return now < self.last_response_time + _RENDER_DELAY_SECONDS or any(
            now < start + _TIMEOUT_SECONDS for start in self.pending.values()
        )

    def on_request(self, request: Request) -> None:
        if request.is_navigation_request():
            self.pending.clear()
        self.pending[request] = time.monotonic()

    def on_response(self, request: Request | WebSocket) -> None:
        if self.pending.pop(request, None):
            self.last_response_time = time.monotonic()

    def on_websocket(self, socket: WebSocket) -> None:
        def on_frame_sent(frame: bytes | str) -> None:
            assert isinstance(frame, bytes)
            message = BackMsg.FromString(frame)
            if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
                self.pending[socket] = time.monotonic()

        def on_frame_received(frame: bytes | str) -> None:
            assert isinstance(frame, bytes)
            if socket in self.pending and ForwardMsg.FromString(frame).HasField("new_session"):
                self.on_response(socket)

        if "_stcore" in socket.url:
            socket.on("framesent", on_frame_sent)
            socket.on("framereceived", on_frame_received)
            socket.on("close", self.on_response)


_trackers: WeakKeyDictionary[Page, _RequestTracker] = WeakKeyDictionary()


def track_page(page: Page) -> None:
    """Start tracking the requests and timers of `page`. Call this before it navigates."""
    tracker = _trackers[page] = _RequestTracker()
    page.add_init_script(_TRACK_TIMERS_SCRIPT)
    page.on("request", tracker.on_request)
    page.on("requestfinished", tracker.on_response)
    page.on("requestfailed", tracker.on_response)
    page.on("websocket", tracker.on_websocket)


def wait_until_idle(page: Page) -> None:
    """Wait until a tracked page has no pending request and has been idle for about 120 ms."""
    page.evaluate(_WAIT_FOR_IDLE_SCRIPT)
    while _trackers[page].is_busy:
        page.evaluate(_WAIT_FOR_IDLE_SCRIPT)
