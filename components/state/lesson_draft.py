"""The user's own lesson, its undo history, and the timestamps by which browser tabs merge edits."""

import time
from collections import Counter
from dataclasses import dataclass, field

from components import lessons
from components.lessons import Step

_MAX_UNDO_COUNT = 50
_MAX_TIMESTAMP_COUNT = 1000  # removed steps keep their timestamps, so that a merge does not restore them
# Keys of `LessonDraft.timestamps`, besides those of the steps
_ORDER, _DRAFTS = "/order", "/drafts"


def _index_steps(steps: list[Step]) -> dict[str, Step]:
    """Return the steps, in order, by a key that is unique and stable across edits."""
    occurrences: Counter[str] = Counter()
    steps_by_key = {}
    for step in steps:
        occurrences[step.digest] += 1
        steps_by_key[f"{step.digest}/{occurrences[step.digest]}"] = step
    return steps_by_key


def _merge_orders(primary: list[str], secondary: list[str]) -> list[str]:
    """Insert each key that only `secondary` has after its predecessor there."""
    merged, index = list(primary), 0
    for key in secondary:
        if key not in merged:
            merged.insert(index, key)
        index = merged.index(key) + 1
    return merged


@dataclass
class LessonDraft:
    steps: list[Step] = field(default_factory=list)
    drafts: dict[str, str] = field(default_factory=dict)  # unsaved text of the next step's fields
    timestamps: dict[str, int] = field(default_factory=dict)  # of the last edit of each part, in microseconds
    revision: int = 0  # also a timestamp. The browser stores the lesson whenever it changes
    undo_stack: list[tuple[list[Step], int]] = field(default_factory=list)  # (steps, selected index)

    def apply_edit(self, steps: list[Step], step_index: int | None) -> None:
        """Replace the steps. Every edit uses this method; an invalid one raises and changes nothing.

        `step_index` is the selected step. With None, the edit joins the last entry of the undo history.
        """
        lessons.validate_steps(steps)
        if step_index is not None:
            self._push_undo(step_index)
        self._replace_steps(steps)

    def undo(self) -> int:
        steps, step_index = self.undo_stack.pop()
        self._replace_steps(steps)
        return step_index

    def copy_undo_stack(self, source: "LessonDraft") -> None:
        self.undo_stack = list(source.undo_stack)

    def set_drafts(self, drafts: dict[str, str]) -> None:
        if drafts != self.drafts:
            self.drafts = drafts
            self._update_timestamps([_DRAFTS])

    def merge(self, other: "LessonDraft", step_index: int) -> None:
        """Merge another tab's copy. For each step, the order and the drafts, the later edit wins."""

        def is_ours_newer(key: str) -> bool:
            return self.timestamps.get(key, 0) > other.timestamps.get(key, 0)

        ours, theirs = _index_steps(self.steps), _index_steps(other.steps)
        primary, secondary = (ours, theirs) if is_ours_newer(_ORDER) else (theirs, ours)
        steps = []
        for key in _merge_orders(list(primary), list(secondary)):
            # An equal step stays the same object, so that its view is not set up again.
            if step := (ours if is_ours_newer(key) or ours.get(key) == theirs.get(key) else theirs).get(key):
                steps.append(step)
        if self.steps and steps != self.steps:
            lessons.validate_steps(steps)
            self._push_undo(step_index)
        newer = {key: timestamp for key, timestamp in self.timestamps.items() if is_ours_newer(key)}
        self.steps, self.drafts = steps, self.drafts if _DRAFTS in newer else other.drafts
        self.timestamps = other.timestamps | newer
        if (steps, self.drafts) == (other.steps, other.drafts):
            self.timestamps, self.revision = other.timestamps, other.revision
        else:  # the stored copy lacks an edit of ours
            self.revision = max(self.revision, other.revision)
            self._update_timestamps([])

    def _push_undo(self, step_index: int) -> None:
        self.undo_stack = [*self.undo_stack[1 - _MAX_UNDO_COUNT :], (self.steps, step_index)]

    def _replace_steps(self, steps: list[Step]) -> None:
        old, new = _index_steps(self.steps), _index_steps(steps)
        changed_keys = [key for key in old | new if old.get(key) != new.get(key)]
        self._update_timestamps(changed_keys if list(old) == list(new) else [*changed_keys, _ORDER])
        self.steps = steps

    def _update_timestamps(self, keys: list[str]) -> None:
        self.revision = max(self.revision + 1, time.time_ns() // 1000)
        timestamps = self.timestamps | dict.fromkeys(keys, self.revision)
        self.timestamps = dict(sorted(timestamps.items(), key=lambda item: item[1])[-_MAX_TIMESTAMP_COUNT:])
