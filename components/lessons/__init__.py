"""Parse and serialize lessons: TOML files of steps, each with text and a view. See docs/teaching.md."""

import hashlib
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import tomli_w

from bertlab.errors import InputError
from bertlab.readers import files
from components import migrations
from components.catalog import BASELINE, LESSON, PAGES, RANDOM

FORMAT = "bertlab-lesson"
MAX_STEPS = 200
_MAX_FILE_BYTES = 2_000_000
# tomllib's time and memory are quadratic in the number of a key's dotted parts.
_MAX_KEY_PARTS = 50
_KEY_PART = r"""\.[ \t]*+(?:[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{_MAX_KEY_PARTS}}}")
MODEL_LOCATIONS = ("tokens", "embeddings", "attention", "feed_forward", "output", "training")
_CHOICES = {
    "place": (*MODEL_LOCATIONS, "layer"),
    "light": ("tokens", "embeddings", "layers", "output", "qkv", "heads", "feed_forward"),
}
_TEXT_KEYS = ("title", "text", "question", "exercise", "chapter", "id", *_CHOICES)
_LIST_KEYS = ("show", "needs")
# The field of `Step` for each key of a lesson file
_FIELDS_BY_KEY = {
    "title": "title",
    "text": "text",
    "page": "page",
    "view": "view",
    "question": "question",
    "exercise": "exercise",
    "chapter": "chapter",
    "place": "model_location",
    "show": "visible_blocks",
    "light": "highlighted_part",
    "needs": "preconditions",
    "id": "id",
}


@dataclass(frozen=True)
class Step:
    title: str
    text: str
    page: str = LESSON  # a step on the `LESSON` page has text and no view
    view: dict[str, str] = field(default_factory=dict)  # as in the page's query string
    question: str = ""  # asked before the text and the view are shown
    exercise: str = ""  # a task for the reader to do in the app
    chapter: str = ""
    model_location: str = ""  # the part of the model that the "you are here" indicator marks
    visible_blocks: tuple[str, ...] = ()  # block keys; empty for the whole page
    highlighted_part: str = ""  # a part of the model diagram
    preconditions: tuple[str, ...] = ()  # for `text` to be true: see pages/lesson/preconditions.py
    id: str = ""  # assigned on copy or edit, so that links to the step survive edits

    @property
    def digest(self) -> str:
        """The identifier that links use: `id`, or else a hash of the step's content."""
        content = repr((self.title, self.text, self.page, sorted(self.view.items())))
        return self.id or hashlib.sha256(content.encode()).hexdigest()[:8]

    def with_new_id(self) -> "Step":
        """Return a copy with a new `id`, which no existing link matches."""
        return replace(self, id=uuid4().hex[:8])

    def rename_models(self, rename: Callable[[str], str]) -> "Step":
        """Return this step with `rename` applied to its models' names. Links to it keep working."""
        view = {key: rename(text) if key in ("model", "other") else text for key, text in self.view.items()}
        return self if view == self.view else replace(self, view=view, id=self.digest)

    @property
    def models(self) -> list[str]:
        names = (self.view.get(name, "") for name in ("model", "other"))
        return [name for name in names if name not in ("", BASELINE, RANDOM)]


def read_lesson(source: files.Source) -> list[Step]:
    file = files.read_source(source)
    if len(file.data) > _MAX_FILE_BYTES:
        raise InputError("file_too_large", name=file.name, megabytes=_MAX_FILE_BYTES // 10**6)
    text = "\n".join(files.decode_lines(file))
    if deep_key := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep_key.start()) + 1
        raise InputError("key_too_deep", name=file.name, line=line, limit=_MAX_KEY_PARTS)
    try:
        return parse_steps(file.name, tomllib.loads(text, parse_float=str))  # head 1.10 is not 1.1
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError("bad_toml", name=file.name, cause=str(error)) from error


def parse_steps(name: str, lesson: dict[str, Any]) -> list[Step]:
    tables, version = lesson.get("step"), lesson.get("version")
    if (
        lesson.get("format") != FORMAT
        or not isinstance(version, int)
        or not isinstance(tables, list)
        or not tables
    ):
        raise InputError("not_a_lesson", name=name)
    if version > migrations.LESSON_VERSION:
        raise InputError("newer_format", name=name, version=version)
    if len(tables) > MAX_STEPS:
        raise InputError("too_many_steps", limit=MAX_STEPS)
    steps = [_parse_step(name, number, step, version) for number, step in enumerate(tables, 1)]
    for previous, step in pairwise(candidate for candidate in steps if candidate.page != LESSON):
        if "model" in previous.view:
            step.view.setdefault("model", previous.view["model"])
    return steps


def _serialize_value(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_serialize_value, value))
    return str(int(value) if isinstance(value, bool) else value)


def _validate_keys_and_choices(name: str, number: int, step: dict[str, Any]) -> None:
    checks = [(key, tuple(_FIELDS_BY_KEY)) for key in step]
    checks += [(step[key], choices) for key, choices in _CHOICES.items() if step.get(key)]
    for value, choices in checks:
        if value not in choices:
            raise InputError(
                "bad_step_value", name=name, step=number, value=value, choices=", ".join(choices)
            )


def _parse_step(name: str, number: int, step: object, version: int) -> Step:
    pages = [page for page in PAGES if page != LESSON]
    if (
        not isinstance(step, dict)
        or step.get("page") not in (*pages, None)
        or not isinstance(step.get("view", {}), dict)
        or ("view" in step and "page" not in step)
        or not all(isinstance(step.get(key, []), list | tuple) for key in _LIST_KEYS)
    ):
        raise InputError("bad_step", name=name, step=number, pages=", ".join(pages))
    if not migrations.allows_unknown_step_keys(version):
        _validate_keys_and_choices(name, number, step)
    view = {key: _serialize_value(value) for key, value in step.get("view", {}).items()}
    view = migrations.migrate_step_view(version, step.get("page"), view)
    values: dict[str, Any] = {key: str(step.get(key, "")) for key in _TEXT_KEYS}
    values |= {key: tuple(map(str, step.get(key, ()))) for key in _LIST_KEYS}
    values |= {"page": step.get("page", LESSON), "view": view}
    return Step(**{_FIELDS_BY_KEY[key]: value for key, value in values.items()})


def to_tables(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [
        {
            key: value
            for key, name in _FIELDS_BY_KEY.items()
            if (value := getattr(step, name)) and (key, value) != ("page", LESSON)
        }
        for step in steps
    ]


def to_toml(steps: Sequence[Step]) -> str:
    return tomli_w.dumps(
        {"format": FORMAT, "version": migrations.LESSON_VERSION, "step": to_tables(steps)},
        multiline_strings=True,
    )


def validate_steps(steps: Sequence[Step]) -> None:
    """Raise `InputError` if `steps` would serialize to a file that `read_lesson` rejects."""
    if len(steps) > MAX_STEPS:
        raise InputError("too_many_steps", limit=MAX_STEPS)
    try:
        data = to_toml(steps).encode()
    except UnicodeEncodeError as error:
        raise InputError("unpaired_surrogate") from error
    if len(data) > _MAX_FILE_BYTES:
        raise InputError("lesson_too_large", megabytes=_MAX_FILE_BYTES // 10**6)
    if steps:
        read_lesson(files.Upload("lesson.toml", data))


@cache
def load_tour(language: str) -> list[Step]:
    return read_lesson(Path(__file__).with_name(f"tour.{language}.toml"))
