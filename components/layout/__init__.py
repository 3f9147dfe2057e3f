"""The layout around every page. `run_app` is the entry point of each Streamlit rerun."""

from functools import cache, partial
from pathlib import Path

import streamlit as st

from bertlab.palette import CSS_VARIABLES
from components import pages
from components.catalog import LESSON, PAGE_GROUPS, PAGES
from components.layout import input_bar, lesson, save_menu, session_restore
from components.locales import get_translator
from components.runtime import preload, server_config, streamlit_compat
from components.state import query_params
from components.state.view_context import ViewContext
from components.ui import render, upload_controls, widget_mounting
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label
from components.views import notices
from components.views.blocks import Block

_PREVIEW_TIMEOUT_SECONDS = 5  # the rerun would only slow down a pending live preview


@streamlit_compat.restrict_message_cache()
def run_app() -> None:
    st.set_page_config(page_title="bertlab", page_icon="🔬", layout="wide")
    if server_config.get_allowed_models():
        st.set_option("client.showErrorDetails", "none")
    dispatcher, snapshot_container = session_restore.begin_rerun()
    state = dispatcher.state
    state.wait_for_preview(_PREVIEW_TIMEOUT_SECONDS)
    _route_page(dispatcher)

    st.html(_build_style(state.settings.is_presenting, state.settings.language, state.page))
    texts = [state.settings.a, state.settings.b]
    widget_mounting.mount_widget(
        dispatcher,
        "live_preview",
        "live-preview",
        {"id": state.id, "path": server_config.get_route_path("live-preview"), "texts": texts},
    )
    widget_mounting.mount_widget(dispatcher, "popover_menus", "popover-menus", {})
    menu = input_bar.draw_bar(dispatcher)
    visible_inputs = input_bar.get_visible_inputs(state)
    with st.container(key="notices"):
        for slot, data, previous_data in upload_controls.wait_for_uploads(dispatcher):
            if slot == lesson.FILE.slot:
                lesson.import_steps(dispatcher, data, previous_data)
        context = state.prepare_context(*input_bar.load_model(dispatcher))
        session_restore.draw_warnings(dispatcher)
        input_bar.draw_model_name_input(dispatcher)
        if state.page != LESSON:  # a lesson draws them above its view, so Next does not move
            render.draw_blocks(dispatcher, notices.build_notices(context, state.settings))
    preload.ensure_imported()  # after the layout, so that the layout is displayed first
    if state.mark_page_initialized(context):
        state.apply_action(partial(pages.get_initial_settings, context))
    if (
        visible_inputs != input_bar.get_visible_inputs(state) and not dispatcher.is_reconnecting
    ):  # the tab has changed
        st.rerun()
    with st.container(key="page-body"):
        blocks = (
            lesson.draw_lesson(dispatcher, context, _draw_page)
            if state.page == LESSON
            else _draw_page(dispatcher, context)
        )
    if menu.open:
        with menu:
            save_menu.draw_menu(dispatcher, context, blocks)
    session_restore.end_rerun(dispatcher, snapshot_container)


def _route_page(dispatcher: EventDispatcher) -> None:
    state = dispatcher.state
    page_entries = {
        name: st.Page(lambda: None, title=to_label(state.settings.t(f"page.{name}")), url_path=name)
        for name in PAGES
    }
    root = st.Page(lambda: None, title="bertlab", default=True, visibility="hidden")
    current = st.navigation([root, *page_entries.values()], position="top")
    if current is root:  # an unknown path, or a host that cannot mount server/root_redirect.py
        query = st.query_params.to_dict()
        st.switch_page(page_entries[query_params.get_root_page(query)], query_params=query)
    session_restore.enter_page(
        dispatcher, next(name for name, entry in page_entries.items() if entry is current)
    )
    if target_page := state.requested_page:
        st.switch_page(page_entries[target_page])
    if state.page == LESSON:
        state.open_selected_step()


def _draw_page(dispatcher: EventDispatcher, context: ViewContext) -> list[Block]:
    """Draw each block as soon as the view yields it, and return all of them."""
    blocks = []
    for block in pages.build_page_blocks(context, dispatcher.state.settings):
        render.draw_blocks(dispatcher, [block])
        blocks.append(block)
    return blocks


@cache
def _build_style(is_presenting: bool, language: str, page: str) -> str:
    file_names = ["prose.css", "navigation.css", "style.css", *(["presenter.css"] if is_presenting else [])]
    rules = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in file_names)
    t = get_translator(language)
    for group, first_page in PAGE_GROUPS.items():
        title = t(f"page_group.{group}")
        rules += f'a[href$="/{first_page}"]{{--page-group:"{title}";--group-gap:1}}'
    # On body too, since menus open outside the app's element.
    upload_label, page_title = t("upload.choose"), t(f"page.{page}")
    text_variables = f'--choose-file:"{upload_label}";--page:"{page_title}"'
    return f"<style>body,.stApp{{{CSS_VARIABLES}{text_variables}}}{rules}</style>"
