"""The state of one browser tab: its settings, its current page, and its navigation through a lesson."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from uuid import uuid4
from weakref import WeakValueDictionary

from bertlab.errors import InputError
from components import migrations
from components.catalog import LESSON
from components.lessons import Step
from components.runtime import model_cache, server_config
from components.runtime.model_cache import ModelIdentity
from components.state import query_params, view_context
from components.state.lesson_draft import LessonDraft
from components.state.lesson_navigation import LessonNavigation
from components.state.query_params import ParsedQuery, Query
from components.state.setting_spec import serialize_value
from components.state.settings import Action, Settings, set_values
from components.state.uploads import UploadKind, format_reference
from components.state.workspaces import Workspace

if TYPE_CHECKING:
    from bertlab.model import Model

_KEYS_IGNORED_IN_HISTORY = ("lang", "present")

sessions_by_id: WeakValueDictionary[str, "SessionState"] = WeakValueDictionary()


@dataclass(eq=False)
class SessionState:
    """Other modules read these fields, and change them only through the methods."""

    settings: Settings  # during a lesson, the step's
    page: str
    id: str = field(default_factory=lambda: uuid4().hex)  # a secret that only this tab has
    workspace: Workspace = field(default_factory=Workspace)
    draft: LessonDraft = field(default_factory=LessonDraft)
    navigation: LessonNavigation = field(init=False)
    last_query: Query = field(default_factory=dict)  # of the last link that was opened
    accepted_params: Query = field(default_factory=dict)  # its valid ones, until they are fitted
    ignored_params: Query = field(default_factory=dict)  # invalid ones, until the next action
    notices: list[tuple[str, str]] = field(default_factory=list)  # (text, kind), until the next action
    failed_model_name: str = ""  # as typed, until the next action
    initialized_pages: set[str] = field(default_factory=set)  # their initial view has been selected
    model_identity: ModelIdentity | None = None  # of the last model that loaded
    encoded_input: view_context.EncodedInput | None = None
    is_rendered: bool = False  # a complete page has been rendered on this connection
    _preview_finished: threading.Event | None = None  # set when the live preview in progress ends

    def __post_init__(self) -> None:
        self.navigation = LessonNavigation(self.draft)
        sessions_by_id[self.id] = self

    def apply_action(self, action: Action) -> None:
        updated = action(self.settings)
        if (updated.layer, updated.head) != (self.settings.layer, self.settings.head):
            self.initialized_pages.add("attention")  # so that its default does not replace a selected L0 H0
        if (
            self.settings.is_presenting
            and not updated.is_presenting
            and self.navigation.get_draft_index() is not None
        ):
            self.navigation.close_step()  # edits in presenter mode are not saved
        if (
            not self.settings.visible_blocks or updated.page == self.settings.page
        ):  # a step that shows only some blocks cannot navigate to another page
            self.settings = updated
            self._save_step_view(is_undoable=True)

    def add_notice(self, text: str, kind: str) -> None:
        self.notices.append((text, kind))

    def report_error(self, error: InputError) -> None:
        self.add_notice(self.settings.t.format_message(error), "error")

    def report_evictions(self) -> None:
        if counts := self.settings.t.format_counts("notice.evicted", **self.workspace.pop_evicted_counts()):
            self.add_notice(self.settings.t("notice.evicted") + counts, "warning")

    def revert_model(self, fallback: str, error: InputError, is_typed: bool) -> None:
        """Revert to the model `fallback`. If the failed name `is_typed`, retain it for correction."""
        self.report_error(error)
        self.failed_model_name = self.settings.model if is_typed else ""
        self.apply_action(set_values(model=fallback))

    def mark_rendered(self) -> None:
        self.is_rendered = True

    @contextmanager
    def track_preview(self) -> Iterator[None]:
        self._preview_finished = finished = threading.Event()
        try:
            yield
        finally:
            finished.set()

    def wait_for_preview(self, timeout_seconds: float) -> None:
        if self._preview_finished:
            self._preview_finished.wait(timeout_seconds)

    def set_drafts(self, title: str = "", text: str = "", question: str = "") -> None:
        self.settings = self.settings.with_values(
            menu__draft_title=title, menu__draft_text=text, menu__draft_question=question
        )

    def clear_notices(self) -> None:
        self.ignored_params, self.notices, self.failed_model_name = {}, [], ""

    def prepare_context(
        self, identity: ModelIdentity, model: "Model | InputError"
    ) -> view_context.ViewContext:
        requested = self.settings
        self.settings, context, self.encoded_input = view_context.prepare_context(
            requested, identity, model, self.workspace, self.encoded_input
        )
        if not isinstance(model, InputError):
            self.model_identity = identity
            self.workspace.trust_models([identity[0]])
            if (
                model_cache.is_loaded(self.settings.compare.other_model)
                or self.settings.compare.other_model in self.workspace.get_trained_models()
            ):
                self.workspace.trust_models([self.settings.compare.other_model])
            self.ignored_params |= query_params.get_clamped_params(
                self.accepted_params, requested, self.settings
            )
            self.accepted_params = {}
        self.navigation.mark_fitted(self.settings)
        self._save_step_view(is_undoable=False)
        return context

    def get_loaded_model(self) -> "Model | None":
        """Return the last model that loaded, if it is still in memory."""
        if self.model_identity is None:
            return None
        _, model = self.workspace.get_trained_models().get(self.model_identity[0]) or (
            None,
            model_cache.get_loaded_model(self.model_identity),
        )
        return model

    def select_file(self, kind: UploadKind, digest: str) -> None:
        """Use the upload with `digest`, or the bundled sample if that is empty."""
        upload_group = self.workspace.get_upload_group(kind)
        if not (self.settings.is_lesson_step and kind.is_view_data):
            upload_group.select_upload(digest)
            return
        references = [
            reference for reference in self.settings.step_files if not reference.startswith(f"{kind.slot}:")
        ]
        if digest in upload_group.uploads:
            references.append(format_reference(kind, upload_group.uploads[digest]))
        self.apply_action(set_values(step_files=tuple(references)))

    # Starting and restoring

    def start_session(self, page: str, query: Query, locale: str) -> None:
        self.page, self.settings = page, query_params.build_default_settings(page, query, locale)
        if page == LESSON:  # the link's sentences belong to the step, so the user's own start as an example
            self.settings = query_params.build_default_settings(page, {"lang": self.settings.language}, "")
        self.open_link(query)

    def adopt_workspace(self, previous: Workspace) -> None:
        """Continue with the workspace of this tab's previous connection."""
        previous.owner.add_connections(self.workspace.owner.connections)
        previous.trust_models(self.workspace.trusted_models)
        self.workspace = previous

    def restore_settings(self, page: str, settings: Settings, suspended_settings: Settings | None) -> None:
        self.settings, self.page, self.encoded_input, self.accepted_params = settings, page, None, {}
        self.initialized_pages.add(page)
        self.navigation.close_lesson()
        for key in ("model", "other", "own_lesson", "step"):
            self.ignored_params.pop(key, None)
        if page == LESSON and suspended_settings:
            self.relocate_step()
            self.navigation.resume(self.settings, suspended_settings)

    # Pages and links

    @property
    def requested_page(self) -> str | None:
        """The page that an action has requested, or None if it is the current page."""
        current_page = self.step.page if self.step else self.page
        return None if current_page in (self.settings.page, LESSON) else self.settings.page

    def mark_page_initialized(self, context: view_context.ViewContext) -> bool:
        """Mark the page as initialized, and return whether its initial settings must now be applied.

        This is True once for each page, unless a link or a click has selected the page's view.
        """
        if (
            self.page in self.initialized_pages
            or self.page == LESSON
            or isinstance(context.encoding_or_error, InputError)
        ):
            return False
        self.initialized_pages.add(self.page)
        return True

    def navigate_to(self, page: str, query: Query) -> None:
        """Handle the browser's navigation to `page`. Only Back and Forward supply a `query`."""
        is_requested = self.requested_page == page
        if is_requested:
            self.initialized_pages.add(page)
        if (suspended := self.navigation.suspended_settings) and not is_requested:
            self.settings, self.encoded_input = (
                suspended.with_values(**self.settings.get_personal_values()),
                None,
            )
        self.page = page
        self.navigation.close_lesson()
        self.clear_notices()
        if page != LESSON:
            self.settings = self.settings.with_values(
                page=page, is_lesson_step=False, visible_blocks=(), highlighted_part="", step_files=()
            )
        if query and not is_requested:
            self.open_history_entry(query)

    def open_history_entry(self, query: Query) -> None:
        self.open_link({name: text for name, text in query.items() if name not in _KEYS_IGNORED_IN_HISTORY})

    def open_link(self, query: Query) -> None:
        self.last_query, query = (
            query,
            migrations.migrate_link(self.page, query, query_params.has_view_keys(query)),
        )
        if query_params.has_view_keys(query):
            self.initialized_pages.add(self.page)
        if "layer" in query or "head" in query:
            self.initialized_pages.add("attention")
        if self.page != LESSON:
            self._apply_parsed_query(
                query_params.apply_query(
                    self.settings.with_values(page=self.page), query, self.workspace.trusted_models
                )
            )
            return
        session_params = {
            name: text
            for name, text in query.items()
            if name in query_params.PERSONAL_KEYS or name in ("model", "v")
        }
        is_served = "step" not in query and bool(server_config.get_served_lesson())
        defaults = self.settings.with_values(
            lesson__step=0,
            lesson__is_revealed=False,
            lesson__is_own=False,
            lesson__is_served=is_served,
            lesson__step_digest="",
        )
        self._apply_parsed_query(
            query_params.apply_query(defaults, session_params, self.workspace.trusted_models)
        )
        self.settings, step_exists = self.navigation.find_linked_step(self.settings, query)
        ignored, is_revealed = self.ignored_params, self.settings.lesson.is_revealed and step_exists
        self.navigation.close_step()
        # A step of the user's own lesson holds its latest view, which an older link must not overwrite.
        has_edits = step_exists and "a" in query and "step" in query and not self.settings.lesson.is_own
        self.open_selected_step(edited_view=query if has_edits else None)
        self.ignored_params = (
            ignored | self.ignored_params | ({} if step_exists else {"own_lesson": serialize_value(True)})
        )
        self.settings = self.settings.with_values(lesson__is_revealed=is_revealed)

    def trust_model(self, model: str) -> None:
        """Trust `model` and reapply the link or step, since the fallback may lack its layer or heads."""
        self.workspace.trust_models([model])
        if self.step and self.step.view.get("model") == model:
            self.navigation.close_step()
        else:
            self.open_link(self.last_query)

    def _apply_parsed_query(self, parsed: ParsedQuery) -> None:
        self.settings, self.accepted_params, self.ignored_params = (
            parsed.settings,
            parsed.accepted,
            parsed.ignored,
        )
        self.encoded_input = None  # the query's token positions refer to the new text

    # Lessons

    @property
    def step(self) -> Step | None:
        return self.navigation.step

    @property
    def steps(self) -> list[Step]:
        return self.navigation.get_steps(self.settings)

    @property
    def is_question_pending(self) -> bool:
        """Whether the step has a question whose answer, with the view, is not yet revealed."""
        return bool(self.step and self.step.question and not self.settings.lesson.is_revealed)

    def _save_step_view(self, is_undoable: bool) -> None:
        try:
            self.navigation.save_view(self.settings, is_undoable)
        except InputError as error:
            self.report_error(error)

    def relocate_step(self) -> None:
        self.settings, exists = self.navigation.relocate_step(self.settings)
        if not exists and self.page == LESSON:
            self.add_notice(self.settings.t("lesson.removed_in_other_tab"), "info")

    def open_selected_step(self, edited_view: Query | None = None) -> None:
        """Open the selected step's view, unless it is open already."""
        requested_index = self.settings.lesson.step
        self.settings = self.navigation.clamp_selection(self.settings)
        if parsed := self.navigation.open_step(self.settings, edited_view, self.workspace.trusted_models):
            self._apply_parsed_query(parsed)
        if requested_index != self.settings.lesson.step:
            self.ignored_params["step"] = serialize_value(requested_index)
