"""Upgrade links and lessons that earlier releases stored. No other module knows an old format."""

from collections.abc import Mapping

LINK_VERSION = LESSON_VERSION = 2
ROOT_PAGE_V1 = "embeddings"  # version 1 served this page at the root URL

# For each step index of version 1's tour, the index of the current step on the same subject
_TOUR_STEPS_V1 = {
    str(old): str(new) for old, new in enumerate((3, 4, 5, 6, 9, 8, 10, 11, 12, 14, 15, 16, 2, 23, 18))
}
# Version 1 measured a classifier by its log-probability, where the default is now the log-odds.
_HEADS_DEFAULTS_V1 = {"outcome": "label"}


def migrate_link(page: str, query: dict[str, str], has_view_keys: bool) -> dict[str, str]:
    """Return `query` in the current version, without `v`. A link without `v` is version 1.

    An unknown version is returned unchanged, so that the caller can report its `v`.
    """
    version = query.get("v", "1")
    if version not in map(str, range(1, LINK_VERSION + 1)):
        return query
    query = {key: text for key, text in query.items() if key != "v"}
    return _migrate_link_v1(page, query, has_view_keys) if version == "1" else query


def _migrate_link_v1(page: str, query: dict[str, str], has_view_keys: bool) -> dict[str, str]:
    if page == "embeddings":  # version 1 wrote a `view` for this page after the tour, and never read it
        return {key: text for key, text in query.items() if key != "view"}
    if page == "heads" and has_view_keys:
        return _HEADS_DEFAULTS_V1 | query
    if page == "lesson" and query.get("own_lesson") != "1" and query.get("step") in _TOUR_STEPS_V1:
        return query | {"step": _TOUR_STEPS_V1[query["step"]]}
    return query


def migrate_step_view(version: int, page: str | None, view: dict[str, str]) -> dict[str, str]:
    """Return the `view` of a step from a lesson of `version`, in the current version."""
    return _HEADS_DEFAULTS_V1 | view if version == 1 and page == "heads" else view


def allows_unknown_step_keys(version: int) -> bool:
    """Return whether a lesson of `version` may hold unknown keys and values, which version 1 ignored."""
    return version <= 1


def matches_link_v1(view: Mapping[str, str], query: Mapping[str, str]) -> bool:
    """Return whether a link without a step digest can refer to a step's `view`: sentence A must be equal."""
    return query.get("a", view.get("a")) == view.get("a")
