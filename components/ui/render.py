"""The only module that maps block types to Streamlit elements."""

import streamlit as st

from bertlab.errors import InputError
from components.export import markup
from components.locales.glossary import get_glossary
from components.runtime.streamlit_compat import Container
from components.ui import controls, progress, prose, upload_controls, widget_mounting
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label
from components.views import blocks as block_types
from components.views.blocks import Block, Blocks, Group, catch_input_errors


def draw_blocks(dispatcher: EventDispatcher, blocks: Blocks) -> None:
    for block in catch_input_errors(blocks):
        _draw_block(dispatcher, block)


def _draw_block(dispatcher: EventDispatcher, block: Block) -> None:
    settings = dispatcher.state.settings
    glossary = get_glossary(settings.language)
    match block:
        case Group():
            _draw_group(dispatcher, block)
        case block_types.CanvasFigure():
            widget_mounting.mount_figure(dispatcher, block)
        case block_types.DeferredPayload():
            widget_mounting.mount_widget(
                dispatcher,
                "deferred_payload",
                "deferred-payload",
                {"id": block.id, "weights": block.get_data() if block.is_sent else None},
            )
        case block_types.Chart():
            widget_mounting.draw_chart(block, settings)
        case block_types.Download():
            widget_mounting.mount_download(dispatcher, block)
        case block_types.Headline() | block_types.Table():
            st.html(markup.render_block(block, glossary))
        case block_types.Text():
            prose.draw_text(block, glossary)
        case block_types.TaggedWords():
            st.html(markup.render_tagged_words(block))
        case block_types.ErrorBlock(key, params):
            prose.draw_note(settings.t(f"error.{key}", **params))
        case block_types.Note(text, kind, None):
            prose.draw_note(text, kind)
        case block_types.Note(text, kind, block_types.Button(label, action, key)):
            prose.draw_note_with_button(dispatcher, text, kind, label, key, dispatcher.bind_action(action))
        case block_types.Button(label, action, key, kind):
            dispatcher.draw_button(label, key, dispatcher.bind_action(action), type=kind)
        case block_types.Control(kind="menu" | "choice") if len(block.titles) < 2:
            pass  # there is nothing to choose
        case block_types.Control():
            controls.draw_control(dispatcher, block)
        case block_types.FileMenu(kind):
            upload_controls.draw_menu(dispatcher, kind)
        case block_types.FileStatus(kind, default_title):
            upload_controls.draw_status(dispatcher, kind, default_title)
        case block_types.ModelLoading(name, load):
            progress.wait_for_model(load, name, settings.t)
            error = load.future.exception()
            if isinstance(error, InputError):  # the next rerun retries the load
                prose.draw_note(settings.t.format_message(error), "error")
            elif load.future.result() and not dispatcher.is_reconnecting:
                st.rerun()
        case block_types.Task():
            progress.draw_task(dispatcher, block, draw_blocks)


def _draw_group(dispatcher: EventDispatcher, group: Group) -> None:
    if not group.children:
        return
    if group.kind == "columns":
        for column, child in zip(st.columns(**group.props), group.children, strict=True):
            with column:
                draw_blocks(dispatcher, child.children if isinstance(child, Group) else [child])
        return
    container: Container
    if group.kind == "popover":
        container = st.popover(to_label(group.props["label"]))
    elif group.kind == "row":
        container = st.container(horizontal=True, **group.props)
    else:
        container = st.container(border=group.kind == "box", **group.props)
    with container:
        draw_blocks(dispatcher, group.children)
