"""Draw text blocks, captions and notes."""

from collections.abc import Callable

import streamlit as st

from components.export import markup
from components.locales.glossary import Glossary
from components.ui.event_dispatcher import EventDispatcher
from components.views.blocks import Text


def draw_text(block: Text, glossary: Glossary | None = None) -> None:
    if block.kind == "listing":
        st.code("\n".join(block.paragraphs), wrap_lines=True)
    elif block.paragraphs:
        st.html(markup.render_text(block, glossary))


def draw_caption(*paragraphs: str) -> None:
    draw_text(Text("caption", paragraphs))


def draw_note(message: str, kind: str = "info") -> None:
    st.html(markup.render_note(message, kind))


def draw_note_with_button(
    dispatcher: EventDispatcher, message: str, kind: str, label: str, key: str, on_click: Callable[[], None]
) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        draw_note(message, kind)
        dispatcher.draw_button(label, key, on_click)
