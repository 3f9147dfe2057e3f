"""Snapshot a session for the browser, and restore the session after a reload, a reconnect or a restart.

A snapshot comes from the tab itself, not from a link, so it may name a model directory that the tab opened.
"""

from typing import Any

from components import lessons, migrations
from components.catalog import LESSON
from components.runtime import server_config
from components.state import query_params, workspaces
from components.state.lesson_draft import LessonDraft
from components.state.session_state import SessionState, sessions_by_id
from components.state.setting_spec import serialize_value
from components.state.settings import FIELDS_BY_KEY, SPECS, Settings

SessionSnapshot = dict[str, Any]

_DRAFT_KEYS = ("draft_title", "draft_text", "draft_question")


def _serialize_settings(settings: Settings) -> dict[str, str]:
    return {
        spec.key: serialize_value(value)
        for name, spec in SPECS.items()
        if (value := settings.get_value(name)) != spec.default
    }


def _parse_settings(serialized: dict[str, str]) -> Settings:
    texts = {FIELDS_BY_KEY[key]: str(text) for key, text in serialized.items() if key in FIELDS_BY_KEY}
    settings = Settings().with_values(**{name: SPECS[name].parse(text) for name, text in texts.items()})
    return settings.with_values(
        model=server_config.resolve_allowed_model(settings.model),
        compare__other_model=server_config.get_public_name(settings.compare.other_model),
    )


def _save_drafts(state: SessionState) -> None:
    state.draft.set_drafts(
        {key: text for key in _DRAFT_KEYS if (text := state.settings.get_value(FIELDS_BY_KEY[key]))}
    )


def _load_drafts(state: SessionState) -> None:
    state.set_drafts(*(state.draft.drafts.get(key, "") for key in _DRAFT_KEYS))


def create_snapshot(state: SessionState) -> SessionSnapshot:
    _save_drafts(state)
    return {
        "id": state.id,
        "page": state.page,
        "address": query_params.build_url_query(state.settings),
        "settings": _serialize_settings(state.settings),
        "aside": _serialize_settings(suspended)
        if (suspended := state.navigation.suspended_settings)
        else None,
        "trusted": sorted(state.workspace.trusted_models),
        "inventory": state.workspace.count_items(),
        "writing": {
            "format": lessons.FORMAT,
            "version": migrations.LESSON_VERSION,
            "drafts": state.draft.drafts,
            "step": lessons.to_tables(state.draft.steps),
            "timestamps": state.draft.timestamps,
            "revision": state.draft.revision,
        },
    }


def restore_lesson_draft(state: SessionState, stored_draft: SessionSnapshot) -> None:
    """Merge the user's stored lesson and draft fields, which persist after their tab closes, into `state`."""
    stored = LessonDraft(
        steps=lessons.parse_steps("lesson", stored_draft) if stored_draft["step"] else [],
        drafts={key: str(text) for key in _DRAFT_KEYS if (text := stored_draft["drafts"].get(key))},
        timestamps={
            str(key): int(timestamp) for key, timestamp in stored_draft.get("timestamps", {}).items()
        },
        revision=int(stored_draft.get("revision", 0)),
    )
    _save_drafts(state)
    had_steps = bool(state.draft.steps)
    state.draft.merge(stored, state.settings.lesson.step)
    _load_drafts(state)
    if had_steps:
        state.relocate_step()


def restore_workspace(state: SessionState, snapshot: SessionSnapshot) -> None:
    if previous_workspace := workspaces.registry.reclaim_workspace(str(snapshot["id"])):
        state.adopt_workspace(previous_workspace)
    else:
        counts = {kind: int(snapshot["inventory"].get(kind, 0)) for kind in ("files", "results")}
        state.workspace.record_evictions(counts)
    state.workspace.trust_models(map(str, snapshot["trusted"]))
    restore_lesson_draft(state, snapshot["writing"])
    if previous_session := sessions_by_id.get(str(snapshot["id"])):
        state.draft.copy_undo_stack(previous_session.draft)


def restore_settings(state: SessionState, snapshot: SessionSnapshot) -> None:
    suspended = _parse_settings(snapshot["aside"]) if snapshot["page"] == LESSON else None
    state.restore_settings(str(snapshot["page"]), _parse_settings(snapshot["settings"]), suspended)
    _load_drafts(state)
