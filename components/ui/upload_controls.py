"""Controls for uploading a file, and for viewing and adjusting how it is parsed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from bertlab.errors import InputError
from bertlab.readers import files
from bertlab.readers.column_inference import UNDECIDED, Columns
from components.runtime import streamlit_compat
from components.state.session_state import SessionState
from components.state.uploads import ParsedUpload, UploadGroup, UploadKind, compute_digest
from components.ui import controls, progress, prose
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label

_NO_COLUMN = -2
_MAX_LABEL_BUTTONS = 12
_ROLES = ("text", "second", "label")


def _get_current_file(state: SessionState, kind: UploadKind) -> ParsedUpload | None:
    try:
        return state.workspace.get_file(kind, state.settings)
    except InputError:  # a lesson step's file is missing, which its view reports
        return None


def _get_adjustable_file(state: SessionState, kind: UploadKind) -> ParsedUpload | None:
    """Return the file that the controls apply to. A rejected one may only need another sheet or column."""
    rejected = state.workspace.get_upload_group(kind).rejected
    return rejected if rejected and rejected.file.data else _get_current_file(state, kind)


def _remove_file(state: SessionState, kind: UploadKind, data: ParsedUpload) -> None:
    upload_group = state.workspace.get_upload_group(kind)
    if data is upload_group.rejected:
        upload_group.clear_rejected()
    elif data is _get_current_file(state, kind):
        upload_group.remove_upload(data.digest)
        state.select_file(kind, "" if state.settings.is_lesson_step else upload_group.selected_digest)


def draw_menu(dispatcher: EventDispatcher, kind: UploadKind) -> None:
    t, upload_group = dispatcher.state.settings.t, dispatcher.state.workspace.upload_groups.get(kind.slot)
    # The keys change after an upload, which clears the uploader and closes the popover covering the result.
    key = f"upload-{kind.slot}-{dispatcher.upload_count}"
    with st.popover(to_label(t(kind.button_key)), key=f"menu-{key}"):
        limits = t("upload.limits", megabytes=files.MAX_BYTES // 10**6, rows=files.MAX_ROWS)
        prose.draw_caption(t(kind.help_key), *([limits] if kind.sample_filename else []))
        # No filter by extension: the reader detects the format from the content, and names a wrong one.
        file = st.file_uploader(to_label(t(kind.button_key)), key=key, label_visibility="collapsed")
        if (
            upload_group
            and kind.is_view_data
            and (data := upload_group.rejected or _get_current_file(dispatcher.state, kind))
        ):
            remove = partial(_remove_file, dispatcher.state, kind, data)
            dispatcher.draw_button(
                t("upload.remove", name=data.file.name[:60]), f"remove-{kind.slot}", remove
            )
    if file:
        _accept_upload(dispatcher, kind, file)
        st.rerun()


def _accept_upload(dispatcher: EventDispatcher, kind: UploadKind, file: Any) -> None:
    workspace, upload = dispatcher.state.workspace, files.Upload(file.name, file.getvalue())
    if cached := workspace.get_upload_group(kind).uploads.get(
        compute_digest(upload.data)
    ):  # reuse its options
        workspace.start_upload(kind, replace(cached.file, name=upload.name, data=upload.data), cached.columns)
    else:
        workspace.start_upload(kind, upload)
    dispatcher.upload_count += 1
    dispatcher.state.clear_notices()
    streamlit_compat.release_upload(file.file_id)


def wait_for_uploads(dispatcher: EventDispatcher) -> Iterator[tuple[str, ParsedUpload, ParsedUpload | None]]:
    """Wait for uploads that are being parsed, and yield (slot, data, previous data) for each accepted one.

    The previous data is the same file as last parsed, or None.
    """
    workspace, t = dispatcher.state.workspace, dispatcher.state.settings.t
    for slot, upload_group in list(workspace.upload_groups.items()):
        if upload_group.pending:
            (file, job), placeholder = upload_group.pending, st.empty()
            while not job.wait(0.3):
                with placeholder:
                    prose.draw_note(f"{t('upload.reading', name=file.name)} {progress.format_status(job, t)}")
            placeholder.empty()
            previous = dict(upload_group.uploads)
            if data := workspace.finish_upload(upload_group, dispatcher.state.get_loaded_model()):
                dispatcher.state.select_file(upload_group.kind, data.digest)
                yield slot, data, previous.get(data.digest)


def draw_status(dispatcher: EventDispatcher, kind: UploadKind, default_title: str = "") -> None:
    t, upload_group = dispatcher.state.settings.t, dispatcher.state.workspace.upload_groups.get(kind.slot)
    with st.container(key=f"status-{kind.slot}"):  # always drawn, so later elements keep their index
        if upload_group is None:
            return
        if upload_group.rejected and upload_group.rejected.error:
            message, dismiss = (
                t.format_message(upload_group.rejected.error),
                upload_group.clear_rejected,
            )
            prose.draw_note_with_button(
                dispatcher, message, "error", t("upload.dismiss"), f"dismiss-{kind.slot}", dismiss
            )
        data, current = (
            _get_adjustable_file(dispatcher.state, kind),
            _get_current_file(dispatcher.state, kind),
        )
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            if upload_group.uploads and kind.sample_filename and data is current:
                _draw_file_picker(dispatcher, kind, upload_group, current, default_title)
            if data:
                _draw_sheet_or_encoding(dispatcher, kind, data)
        if data and data.columns:
            _draw_column_menus(dispatcher, kind, data)
        for warning in data.warnings if data else ():
            prose.draw_note(t.format_message(warning), "warning")
        if data and data.adjustable_labels:
            _draw_label_buttons(dispatcher, kind, data)


def _draw_label_buttons(dispatcher: EventDispatcher, kind: UploadKind, data: ParsedUpload) -> None:
    t, retained_labels = dispatcher.state.settings.t, data.file.keep_labels
    titles = {label: t("upload.keep", label=label[:30]) for label in data.adjustable_labels}
    on_change = partial(_reread_file, dispatcher.state, kind, "keep_labels")
    control_kind = "pills" if len(titles) <= _MAX_LABEL_BUTTONS else "multiselect"
    controls.draw_unbound_control(
        dispatcher,
        control_kind,
        f"keep-{kind.slot}",
        t("upload.keep_labels"),
        retained_labels,
        on_change,
        titles,
    )


def _draw_file_picker(
    dispatcher: EventDispatcher,
    kind: UploadKind,
    upload_group: UploadGroup,
    current: ParsedUpload | None,
    default_title: str,
) -> None:
    t = dispatcher.state.settings.t
    titles = {"": default_title or t("upload.sample")}
    for key, data in upload_group.uploads.items():
        title = t("upload.file", name=data.file.name)
        titles[key] = f"{title} ({len(titles)})" if title in titles.values() else title
    on_change = partial(dispatcher.state.select_file, kind)
    controls.draw_unbound_control(
        dispatcher,
        "menu",
        f"file-{kind.slot}",
        t("upload.file", name=""),
        current.digest if current else "",
        on_change,
        titles,
    )


def _reread_file(state: SessionState, kind: UploadKind, option: str, value: Any) -> None:
    workspace, data = state.workspace, _get_adjustable_file(state, kind)
    if data is None:
        return
    if option == "sheet":
        workspace.start_upload(kind, replace(data.file, sheet=value))
    elif option == "encoding":
        workspace.start_upload(kind, replace(data.file, encoding=value), data.columns)
    elif option == "keep_labels":
        workspace.start_upload(kind, replace(data.file, keep_labels=tuple(value)), data.columns)
    elif data.columns and option == "header":
        workspace.start_upload(kind, data.file, replace(data.columns, header=value))
    elif data.columns:
        workspace.start_upload(
            kind, data.file, _assign_column(data.columns, option, None if value == _NO_COLUMN else value)
        )


def _assign_column(columns: Columns, role: str, selected: int | None) -> Columns:
    """Assign column `selected` to `role`. If another role has that column, the two roles swap columns."""
    values: dict[str, Any] = {role: selected}
    previous = getattr(columns, role)
    for other in _ROLES:
        if (
            other != role
            and selected is not None
            and previous is not None
            and getattr(columns, other) == selected
        ):
            values[other] = None if (other, previous) == ("second", UNDECIDED) else previous
    return replace(columns, **values)


def _draw_option_menu(
    dispatcher: EventDispatcher, kind: UploadKind, name: str, label: str, titles: dict[Any, str], value: Any
) -> None:
    on_change = partial(_reread_file, dispatcher.state, kind, name)
    controls.draw_unbound_control(dispatcher, "menu", f"{name}-{kind.slot}", label, value, on_change, titles)


def _draw_sheet_or_encoding(dispatcher: EventDispatcher, kind: UploadKind, data: ParsedUpload) -> None:
    t, file = dispatcher.state.settings.t, data.file
    if data.sheets:
        titles = {name: t("upload.sheet", name=name) for name in data.sheets}
        _draw_option_menu(dispatcher, kind, "sheet", t("upload.sheet", name=""), titles, file.sheet)
    elif file.encoding:
        titles = {name: t("upload.encoding", name=title) for name, title in files.ENCODINGS.items()}
        _draw_option_menu(dispatcher, kind, "encoding", t("upload.encoding", name=""), titles, file.encoding)
        if data.excerpt:
            (line, text), encoding_name = data.excerpt, files.ENCODINGS[file.encoding]
            prose.draw_note(
                t("error.encoding_inferred", name=file.name, encoding=encoding_name, line=line, text=text)
            )


def _draw_column_menus(dispatcher: EventDispatcher, kind: UploadKind, data: ParsedUpload) -> None:
    assert data.columns
    t = dispatcher.state.settings.t
    names = [
        t("train.column", number=index, first=first_cell[:14])
        for index, first_cell in enumerate(data.first_row, 1)
    ]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        for role in _ROLES:
            titles = {_NO_COLUMN: t("train.no_second")} if role == "second" else {}
            titles |= {index: t(f"train.column_{role}", column=name) for index, name in enumerate(names)}
            selected = getattr(data.columns, role)
            if selected == UNDECIDED:
                titles = {UNDECIDED: t(f"train.column_{role}", column=t("upload.choose_column"))} | titles
            label = t(f"train.column_{role}", column="")
            _draw_option_menu(
                dispatcher, kind, role, label, titles, _NO_COLUMN if selected is None else selected
            )
        on_change = partial(_reread_file, dispatcher.state, kind, "header")
        controls.draw_unbound_control(
            dispatcher, "toggle", "header", t("train.header"), data.columns.header, on_change
        )
