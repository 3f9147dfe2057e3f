"""The menu at the end of the input bar: presenter mode, downloads, the code, and lesson steps."""

from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import segno
import streamlit as st

from bertlab.errors import InputError
from components import pages
from components.catalog import LESSON
from components.export import code, downloads
from components.layout import lesson_editor
from components.lessons import Step
from components.runtime import server_config
from components.state import query_params
from components.state.session_state import SessionState
from components.state.uploads import format_reference
from components.state.view_context import ViewContext
from components.ui import render, widget_mounting
from components.ui.event_dispatcher import EventDispatcher
from components.views import controls
from components.views.blocks import Block, FileStatus, Text, caption, heading, walk_blocks


def draw_menu(dispatcher: EventDispatcher, context: ViewContext, blocks: list[Block]) -> None:
    """Draw the menu's contents. `blocks` are the blocks of the current page."""
    settings, t, urls = dispatcher.state.settings, dispatcher.state.settings.t, server_config.get_share_urls()
    tabs = t.get_labels(
        "export.tab_", ["files", "code", "lesson", "share"] if urls else ["files", "code", "lesson"]
    )
    tab = settings.menu.tab if settings.menu.tab in tabs else "files"
    presenter = controls.toggle(settings, "is_presenting", t("export.presenter"))
    render.draw_blocks(
        dispatcher, [presenter, controls.choice(settings, "menu.tab", t("bar.view"), tabs, tab)]
    )
    if tab == "files":
        formats = controls.choice(
            settings,
            "menu.chart_format",
            t("export.chart_format"),
            t.get_labels("export.charts_", ("png", "svg")),
        )
        render.draw_blocks(
            dispatcher,
            [
                caption(t("export.caption")),
                formats,
                *downloads.build_figure_downloads(blocks),
                *downloads.build_trace_downloads(context, settings),
            ],
        )
    elif tab == "code" and (script := code.build_script(blocks)):
        render.draw_blocks(dispatcher, [Text("listing", [script]), caption(t("export.code_caption"))])
    elif tab == "code":
        render.draw_blocks(dispatcher, [caption(t("export.no_code"))])
    elif tab == "lesson":
        _draw_lesson_tab(dispatcher, context, blocks)
    else:
        _draw_share_tab(dispatcher, urls)


def _draw_share_tab(dispatcher: EventDispatcher, urls: list[str]) -> None:
    """Draw the QR code. A remote browser shows the URL it used; a local one chooses among `urls`."""
    settings, origin = dispatcher.state.settings, urlsplit(st.context.url or "")
    if origin.hostname and origin.hostname not in server_config.LOOPBACK_HOSTS:
        urls = [f"{origin.scheme}://{origin.netloc}{server_config.get_route_path('').rstrip('/')}"]
    url = settings.menu.share_url if settings.menu.share_url in urls else urls[0]
    st.image(segno.make_qr(url).png_data_uri(scale=12, light="white"))
    render.draw_blocks(dispatcher, [heading(url)])
    if len(urls) > 1:
        menu = controls.menu(
            settings,
            "menu.share_url",
            settings.t("export.share_url"),
            {option: option for option in urls},
            url,
            290,
        )
        render.draw_blocks(dispatcher, [caption(settings.t("export.share_url_caption")), menu])


def _add_step(state: SessionState, context: ViewContext, blocks: list[Block]) -> None:
    settings = state.settings
    if settings.page == "overview":  # which adds no mask in a lesson step
        with suppress(InputError):
            masked_tokens = pages.add_implicit_mask(context, settings).encoding.masked_tokens
            settings = settings.with_values(masked_positions=tuple(position for position, _ in masked_tokens))
    if not settings.is_lesson_step:
        kinds = (block.kind for block in walk_blocks(blocks) if isinstance(block, FileStatus))
        references = (
            format_reference(kind, data)
            for kind in kinds
            if (data := state.workspace.get_file(kind, settings))
        )
        settings = settings.with_values(step_files=tuple(references))
    step = Step(
        title=settings.menu.draft_title or settings.t(f"page.{settings.page}"),
        text=settings.menu.draft_text,
        page=settings.page,
        view={}
        if settings.page == LESSON
        else query_params.serialize_settings(settings, include_personal=False),
        visible_blocks=settings.visible_blocks,
        preconditions=("sentences",),
        question=settings.menu.draft_question,
    )
    if lesson_editor.set_steps(state, [*state.draft.steps, step]):
        state.set_drafts()


def _draw_lesson_tab(dispatcher: EventDispatcher, context: ViewContext, blocks: list[Block]) -> None:
    state, settings, t = dispatcher.state, dispatcher.state.settings, dispatcher.state.settings.t
    fields = [
        controls.text_input(settings, "menu.draft_title", t("export.title")),
        controls.text_input(settings, "menu.draft_text", t("export.notes"), kind="area"),
        controls.text_input(settings, "menu.draft_question", t("export.question")),
    ]
    render.draw_blocks(dispatcher, [caption(t("export.lesson_caption")), *fields])
    dispatcher.draw_button(t("export.add"), "add-step", partial(_add_step, state, context, blocks))
    if state.draft.steps:
        widget_mounting.mount_download(
            dispatcher,
            downloads.build_lesson_download(
                t("export.save_lesson", count=len(state.draft.steps)), state.draft.steps
            ),
            "menu",
        )
