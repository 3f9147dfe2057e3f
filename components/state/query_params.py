"""Convert between settings and URL query parameters. A lesson step's `view` has the same format."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from bertlab.engine import hub
from components import migrations
from components.catalog import (
    BASELINE,
    DEFAULT_MODELS,
    EXAMPLES,
    LESSON,
    MODELS,
    OVERVIEW_EXAMPLES,
    RANDOM,
    TRAINED_PREFIX,
)
from components.lessons import Step
from components.runtime import server_config
from components.state.setting_spec import serialize_value
from components.state.settings import SPECS, Settings

Query = dict[str, str]

PERSONAL_KEYS = {spec.query_key for spec in SPECS.values() if spec.is_personal}
_MAX_QUERY_LENGTH = 30_000  # characters. Servers reject much longer URLs, which breaks a reload
_ALWAYS_WRITTEN_KEYS = ("lang", "model", "a", "b", "step")  # their defaults depend on the browser


@dataclass(frozen=True)
class ParsedQuery:
    settings: Settings
    accepted: Query  # the parameter values that were applied, by setting path
    ignored: Query  # the invalid parameters, by query key


def get_clamped_params(accepted: Query, requested: Settings, fitted: Settings) -> Query:
    """Return the `accepted` parameters whose values were changed to fit the model or the input."""
    return {
        SPECS[name].query_key: text
        for name, text in accepted.items()
        if fitted.get_value(name) != requested.get_value(name)
    }


def format_params(params: Query) -> str:
    return ", ".join(f"{name}={text[:40]}" for name, text in params.items())


def has_view_keys(query: Mapping[str, str]) -> bool:
    """Return whether `query` selects a view, rather than only personal preferences such as the language."""
    return any(spec.query_key in query for spec in SPECS.values() if spec.pages and not spec.is_personal)


def get_root_page(query: Mapping[str, str]) -> str:
    if has_view_keys(query):
        return migrations.ROOT_PAGE_V1
    return LESSON if server_config.get_served_lesson() else "overview"


def build_default_settings(page: str, query: Query, locale: str) -> Settings:
    """Return the settings before `query` is applied: a language, its default model and an example input.

    The language defaults to the browser's `locale`. The example is in a language that the model supports.
    """
    language = query.get("lang", "")
    if language not in DEFAULT_MODELS:
        language = "zh" if locale.lower().startswith("zh") else "en"
    defaults = Settings().with_values(
        language=language,
        lesson__is_served=bool(server_config.get_served_lesson()),
        model=server_config.resolve_allowed_model(DEFAULT_MODELS[language]),
    )
    if "a" in query or "b" in query:
        return defaults
    entry = MODELS.get(query.get("model", defaults.model))
    if entry and language not in entry.languages:
        language = entry.languages[0]
    example = next(example for example in EXAMPLES.values() if example.language == language)
    if page == "overview":
        example = EXAMPLES[OVERVIEW_EXAMPLES[language]]
    return defaults.with_values(a=example.a, b=example.b)


def is_model_trusted(model: str, trusted_models: Collection[str]) -> bool:
    """Return whether a link may load `model`.

    A link starts a download or opens a directory only for a listed model or one in `trusted_models`.
    """
    if model.startswith(TRAINED_PREFIX):
        return model in trusted_models
    if server_config.get_allowed_models():
        return server_config.is_model_allowed(model)
    if any(
        model in step.models for step in server_config.get_served_lesson()
    ):  # the host trusts the lesson that it serves
        return True
    if model in MODELS or model in trusted_models:
        return True
    # Only a valid Hub id may reach the file system: on Windows, accessing a UNC path contacts its host.
    return bool(hub.find_cached_directory(model)) and not hub.find_local_directory(model)


def apply_query(settings: Settings, query: Mapping[str, str], trusted_models: Collection[str]) -> ParsedQuery:
    """Apply `query` to `settings`. Settings of `settings.page` that it omits are reset to their defaults."""
    values, accepted, ignored = {}, {}, {}
    for name, spec in SPECS.items():
        is_on_page = settings.page in spec.pages
        if (
            is_on_page
            and not (spec.is_personal or spec.is_step_only)
            and spec.query_key not in _ALWAYS_WRITTEN_KEYS
        ):
            values[name] = spec.default
        text = query.get(spec.query_key)
        if text is None or not spec.pages or (spec.query_key == "view" and not (is_on_page and text)):
            continue
        try:
            is_model_name = name == "model" or (
                spec.query_key == "other" and text not in ("", BASELINE, RANDOM)
            )
            if is_model_name:
                text = server_config.get_public_name(text)
                if not is_model_trusted(text, trusted_models):
                    raise ValueError(text)
            values[name], accepted[name] = spec.parse(text), text
        except ValueError:
            ignored[spec.query_key] = text
    if "v" in query:
        ignored["v"] = query["v"]
    return ParsedQuery(settings.with_values(**values), accepted, ignored)


def apply_step(settings: Settings, step: Step, view: Query, trusted_models: Collection[str]) -> ParsedQuery:
    """Apply a step's `view` to the defaults. Keep personal settings, and the model if it names none."""
    step_defaults = Settings(
        page=step.page,
        is_lesson_step=True,
        visible_blocks=step.visible_blocks,
        highlighted_part=step.highlighted_part,
        model=settings.model,
    ).with_values(**settings.get_personal_values())
    step_params = {name: text for name, text in view.items() if name not in PERSONAL_KEYS}
    parsed, known_keys = (
        apply_query(step_defaults.with_values(lesson__is_revealed=False), step_params, trusted_models),
        {spec.query_key for spec in SPECS.values()},
    )
    parsed.ignored.update({name: text for name, text in step.view.items() if name not in {*known_keys, "v"}})
    return parsed


def serialize_settings(settings: Settings, include_personal: bool = True) -> Query:
    """Return the current page's query parameters. Without `include_personal`, they are a step's `view`."""
    pages = {settings.page, LESSON} if settings.is_lesson_step else {settings.page}
    return {
        spec.query_key: serialize_value(settings.get_value(name))
        for name, spec in SPECS.items()
        if pages & set(spec.pages)
        and (include_personal or not spec.is_personal)
        and (settings.is_lesson_step or not include_personal or not spec.is_step_only)
        and (spec.query_key in _ALWAYS_WRITTEN_KEYS or settings.get_value(name) != spec.default)
    }


def build_url_query(settings: Settings) -> Query:
    query = {"v": str(migrations.LINK_VERSION)} | serialize_settings(settings)
    if len(urlencode(query)) > _MAX_QUERY_LENGTH:
        return {
            name: text
            for name, text in query.items()
            if len(urlencode({name: text})) < _MAX_QUERY_LENGTH / 20
        }
    return query
