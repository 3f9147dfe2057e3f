"""Render a `Control` block as a Streamlit input widget."""

import zlib
from typing import Any

import streamlit as st

from components.locales.glossary import get_glossary
from components.ui.event_dispatcher import EventDispatcher, Handler
from components.ui.labels import to_label
from components.views.blocks import Control

_NEWLINE_SYMBOL = "⏎"  # a line break in a single-line input; widgets/live_preview.js also reads it


def draw_control(dispatcher: EventDispatcher, control: Control, handler: Handler | None = None) -> None:
    """Draw `control`. A new value goes to `handler` if given, otherwise to `control.reducer`."""

    def on_change(raw_value: Any) -> None:
        value: Any = tuple(raw_value) if isinstance(raw_value, list) else raw_value
        if control.kind == "text":
            value = (value or "").replace(_NEWLINE_SYMBOL, "\n")
        if handler:
            handler(value)
        elif value is not None:
            dispatcher.state.apply_action(lambda settings: control.reducer(settings, value))

    # Widget state includes the labels, so the key depends on them. CRC32 is stable across restarts.
    label_checksum = zlib.crc32("\n".join([control.label, *control.titles.values()]).encode())
    key, titles = f"{control.name.replace('.', '-')}-{label_checksum}", control.titles
    value: Any = list(control.value) if control.kind in ("pills", "multiselect") else control.value
    if control.kind == "text":  # the browser would drop a line break, and join the words around it
        value = value.replace("\n", _NEWLINE_SYMBOL)
    dispatcher.register_control(key, value, on_change)

    label = control.label
    props: dict[str, Any] = control.props | {"key": key}
    # A menu's options are plain text, and a button's are Markdown.
    menu_props: dict[str, Any] = {
        "label_visibility": "collapsed",
        "format_func": lambda option: titles.get(option, option),
    }
    button_props: dict[str, Any] = menu_props | {"format_func": lambda option: to_label(titles[option])}
    match control.kind:
        case "choice":
            st.segmented_control(
                to_label(label), titles, default=value, required=True, wrap=True, **button_props | props
            )
        case "pills":
            st.pills(to_label(label), titles, default=value, selection_mode="multi", **button_props | props)
        case "multiselect":
            st.multiselect(to_label(label), titles, value, placeholder=label, **menu_props | props)
        case "menu":
            st.selectbox(to_label(label), titles, list(titles).index(value), **menu_props | props)
        case "toggle":
            definition = get_glossary(dispatcher.state.settings.language).find_definition(label)
            st.toggle(to_label(label), value, help=to_label(definition), **props)
        case "text":
            st.text_input(to_label(label), value, autocomplete="off", **props)
        case "area":
            st.text_area(to_label(label), value, **props)
        case "number":
            st.number_input(to_label(label), value=value, **props)


def draw_unbound_control(
    dispatcher: EventDispatcher,
    kind: str,
    name: str,
    label: str,
    value: Any,
    handler: Handler,
    titles: dict[Any, str] | None = None,
) -> None:
    """Draw a control that is not bound to a setting. `handler` receives its new value."""
    props = {"width": 290} if kind == "menu" else {}
    draw_control(
        dispatcher,
        Control(kind, name, label, value, lambda settings, _: settings, titles or {}, props),
        handler,
    )
