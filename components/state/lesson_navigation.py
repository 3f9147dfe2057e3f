"""A session's position in a lesson: which step is open, and the settings to return to afterwards."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from components import lessons, migrations
from components.catalog import LESSON
from components.lessons import Step
from components.runtime import server_config
from components.state import query_params
from components.state.lesson_draft import LessonDraft
from components.state.query_params import ParsedQuery, Query
from components.state.settings import Settings


@dataclass
class LessonNavigation:
    draft: LessonDraft
    step: Step | None = None  # the step whose view the settings hold
    suspended_settings: Settings | None = None  # the user's own, while a lesson is open
    _saved_fields: Query | None = None  # the step's view as last saved; None until it is fitted to the model

    def get_steps(self, settings: Settings) -> list[Step]:
        if settings.lesson.is_own and self.draft.steps:
            return self.draft.steps
        if settings.lesson.is_served and server_config.get_served_lesson():
            return server_config.get_served_lesson()
        return lessons.load_tour(settings.language)

    def get_draft_index(self) -> int | None:
        """Return the index of the open step in the user's own lesson, if it is there."""
        return next((index for index, step in enumerate(self.draft.steps) if step is self.step), None)

    def find_linked_step(self, settings: Settings, query: Query) -> tuple[Settings, bool]:
        """Select the step that a link was made on, and return whether it exists. If not, select the tour."""
        if not (settings.lesson.is_own or settings.lesson.is_served) or not (
            settings.lesson.step_digest or "step" in query
        ):
            return settings, not settings.lesson.is_own or bool(self.draft.steps)

        def is_linked(is_own: bool, index: int, step: Step) -> bool:
            if settings.lesson.step_digest:
                return step.digest == settings.lesson.step_digest
            is_at_index = (is_own, index) == (settings.lesson.is_own, settings.lesson.step)
            return is_at_index and migrations.matches_link_v1(step.view, query)

        for is_own, steps in ((True, self.draft.steps), (False, server_config.get_served_lesson())):
            if indices := [index for index, step in enumerate(steps) if is_linked(is_own, index, step)]:
                index = settings.lesson.step if settings.lesson.step in indices else indices[0]
                return settings.with_values(
                    lesson__is_own=is_own, lesson__is_served=not is_own, lesson__step=index
                ), True
        return settings.with_values(lesson__is_own=False, lesson__is_served=False, lesson__step=0), False

    def relocate_step(self, settings: Settings) -> tuple[Settings, bool]:
        """Follow the selected step after another tab has reordered the lesson. Return whether it remains."""
        digests = [step.digest for step in self.draft.steps]
        if not (settings.lesson.is_own and settings.lesson.step_digest) or digests[settings.lesson.step :][
            :1
        ] == [settings.lesson.step_digest]:
            return settings, True
        if settings.lesson.step_digest in digests:
            return settings.with_values(lesson__step=digests.index(settings.lesson.step_digest)), True
        return settings.with_values(lesson__step=max(0, min(settings.lesson.step, len(digests) - 1))), False

    def clamp_selection(self, settings: Settings) -> Settings:
        """Return `settings` with a lesson and a step index that exist, and with that step's digest."""
        steps = self.get_steps(settings)
        index = min(settings.lesson.step, len(steps) - 1)
        is_own = settings.lesson.is_own and bool(self.draft.steps)
        is_served = settings.lesson.is_served and bool(server_config.get_served_lesson())
        digest = steps[index].digest if is_own or is_served else ""
        return settings.with_values(
            lesson__step=index,
            lesson__is_own=is_own,
            lesson__is_served=is_served and not is_own,
            lesson__step_digest=digest,
        )

    def open_step(
        self, settings: Settings, edited_view: Query | None, trusted_models: Collection[str]
    ) -> ParsedQuery | None:
        """Return the selected step's view, or None if it is open already, since it may have been edited."""
        step = self.get_steps(settings)[settings.lesson.step]
        if step is self.step:
            return None
        self.suspended_settings = self.suspended_settings or settings
        self.step, self._saved_fields = step, None
        tab = {key: text for key, text in step.view.items() if key == "view"}
        return query_params.apply_step(
            settings, step, tab | edited_view if edited_view else step.view, trusted_models
        )

    def resume(self, settings: Settings, suspended_settings: Settings) -> None:
        """Treat restored `settings` as the selected step's view, unless another tab has since changed it."""
        self.suspended_settings = suspended_settings
        step = self.get_steps(settings)[settings.lesson.step]
        is_outdated = settings.lesson.is_own and step.view != query_params.serialize_settings(
            settings, include_personal=False
        )
        if settings.is_presenting or not is_outdated:
            self.step, self._saved_fields = step, None

    def replace_step(self, step: Step) -> None:
        """Replace the open step with its edited version `step`, without resetting the displayed view."""
        self.step = step

    def close_step(self) -> None:
        """Make `open_step` return the stored view again."""
        self.step = None

    def close_lesson(self) -> None:
        self.step = self.suspended_settings = None

    def mark_fitted(self, settings: Settings) -> None:
        """Record a step's first fitted `settings` as its saved view, so that fitting is not an edit."""
        if self.step and self._saved_fields is None:
            self._saved_fields = query_params.serialize_settings(settings, include_personal=False)

    def save_view(self, settings: Settings, is_undoable: bool) -> None:
        """Write the changed fields into the user's own step, except in presenter mode.

        Raises `InputError` if the lesson would be too large.
        """
        index, saved = self.get_draft_index(), self._saved_fields
        if index is None or saved is None or settings.is_presenting:
            return
        step, fields = (
            self.draft.steps[index],
            query_params.serialize_settings(settings, include_personal=False),
        )
        if fields == saved or step.page != settings.page or step.page == LESSON:
            return
        view = {key: text for key, text in step.view.items() if key in fields or key not in saved}
        view |= {key: text for key, text in fields.items() if saved.get(key) != text}
        steps = list(self.draft.steps)
        steps[index] = replace(step, id=step.digest, view=view)
        self.draft.apply_edit(steps, index if is_undoable else None)
        self.step, self._saved_fields = steps[index], fields
