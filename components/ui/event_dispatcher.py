"""Track one connection's controls and dispatch their events.

Streamlit's callbacks run in no defined order, are lost if a second click interrupts the first, and do not run
at all on a new connection. So each rerun first compares every control's value with the value it was drawn
with, and only then runs the click handlers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from components.state.session_state import SessionState
from components.state.settings import Action
from components.ui.labels import to_label

Handler = Callable[[Any], None]


@dataclass
class _ControlState:
    value: Any
    handler: Handler
    overwritten: tuple[int, Any] | None = None  # (revision, previous value) if the server set it


@dataclass(eq=False)
class EventDispatcher:
    state: SessionState
    is_reconnecting: bool = False  # the browser shows a previous connection's page, not yet redrawn
    is_initialized: bool = False  # the browser has sent its stored snapshot
    revision: int = 0  # incremented when the server overwrites a control's value
    last_message_time: int = 0  # the timestamp of the last dispatched widget message
    requested_slot: str | None = None  # the slot of the job that a click has requested
    upload_count: int = 0  # part of the file uploader's key, so that each upload resets it
    controls: dict[str, _ControlState] = field(default_factory=dict)
    widget_handlers: dict[str, Handler] = field(default_factory=dict)
    drawn_keys: set[str] = field(default_factory=set)  # controls and widgets drawn in this rerun
    pending_clicks: list[Callable[[], None]] = field(default_factory=list)

    def bind_action(self, action: Action) -> Callable[[], None]:
        return lambda: self.state.apply_action(action)

    def register_control(self, key: str, value: Any, handler: Handler) -> None:
        """Set a control's value and handler. Call this immediately before drawing the control.

        During a reconnect the browser's value is preserved, so that it can still be dispatched.
        """
        overwritten = self.controls[key].overwritten if key in self.controls else None
        if not self.is_reconnecting and (previous := st.session_state.get(key, _UNSET)) != value:
            st.session_state[key] = value
            if previous is not _UNSET:
                self.revision += 1
                overwritten = self.revision, previous
        self.controls[key] = _ControlState(value, handler, overwritten)
        self.drawn_keys.add(key)

    def register_widget(self, key: str, handler: Handler) -> None:
        """Register `handler` for the messages of the custom widget `key`."""
        self.widget_handlers[key] = handler
        self.drawn_keys.add(key)

    def finish_page(self) -> None:
        """Drop the handlers of keys not drawn in this rerun, since they may reference a model or a file."""
        self.controls = {key: control for key, control in self.controls.items() if key in self.drawn_keys}
        self.widget_handlers = {
            key: handler for key, handler in self.widget_handlers.items() if key in self.drawn_keys
        }
        self.drawn_keys, self.requested_slot = set(), None
        self.state.mark_rendered()

    def draw_button(self, label: str, key: str, on_click: Callable[[], None], **props: Any) -> None:
        if (
            st.button(
                to_label(label), key=key, on_click=self.pending_clicks.append, args=(on_click,), **props
            )
            and self.is_reconnecting
        ):
            self.pending_clicks.append(on_click)

    def get_pending_messages(self) -> list[tuple[int, str, Any]]:
        """Return the undispatched widget messages as (time, key, value), oldest first."""
        latest = {key: (st.session_state.get(key) or {}).get("message") for key in self.widget_handlers}
        messages = [(message["time"], key, message["value"]) for key, message in latest.items() if message]
        return sorted(
            (entry for entry in messages if entry[0] > self.last_message_time), key=lambda entry: entry[0]
        )

    def dispatch_events(self, client_revision: int) -> None:
        """Run the handlers of changed controls, then of widget messages, then of clicks.

        `client_revision` is the latest revision that the browser has received. If the server overwrote a
        control after it, the browser still sends the old value, which is ignored.
        """
        if self.is_reconnecting:
            return
        values = {key: st.session_state.get(key, control.value) for key, control in self.controls.items()}
        changed = [
            (control, values[key])
            for key, control in self.controls.items()
            if values[key] != control.value
            and not (
                control.overwritten
                and control.overwritten[0] > client_revision
                and control.overwritten[1] == values[key]
            )
        ]
        messages = self.get_pending_messages()
        # Streamlit interrupts a rerun only inside its own calls, and there are none from here on.
        if changed or self.pending_clicks or any(key != "tab" for _, key, _ in messages):
            self.state.clear_notices()
        for control, value in changed:
            control.value, control.overwritten = value, None
            control.handler(value)
        for self.last_message_time, key, value in messages:
            self.widget_handlers[key](value)
        while self.pending_clicks:
            self.pending_clicks.pop(0)()


_UNSET = object()
