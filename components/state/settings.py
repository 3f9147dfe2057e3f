"""Every choice that a user can make, declared once. Links, lessons and session snapshots derive from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from bertlab.interventions import ABLATIONS, EMBEDDING_PARTS, Interventions
from bertlab.visualization.payloads import LANGUAGES
from components.catalog import BASE, LESSON, PAGES
from components.locales import Translator, get_translator
from components.state import page_settings, setting_spec
from components.state.setting_spec import (
    ModelDimensions,
    SettingSpec,
    filter_below,
    group,
    one_of,
    parse_bool,
    parse_index,
    setting,
    tuple_of,
)


@dataclass(frozen=True)
class Settings:
    page: str = setting("page", "overview", one_of(*PAGES), "")  # in a lesson, the step's
    language: str = setting("lang", "en", one_of(*LANGUAGES), is_personal=True)
    is_presenting: bool = setting("present", False, parse_bool, is_personal=True)

    # Only in a lesson step
    is_lesson_step: bool = setting("guided", False, parse_bool, "")
    visible_blocks: tuple[str, ...] = setting("show", (), tuple_of(str), "")
    highlighted_part: str = setting("light", "", str, "")
    # The uploads that the step was made with, each from `format_reference`
    step_files: tuple[str, ...] = setting(
        "step_files", (), tuple_of(str), "predict heads train", query_key="files", is_step_only=True
    )

    # The model, the input and the interventions
    model: str = setting("model", BASE, str)
    a: str = setting("a", "", str)
    b: str = setting("b", "", str)
    masked_positions: tuple[int, ...] = setting(
        "hidden",
        (),
        tuple_of(parse_index),
        is_positional=True,
        fit=lambda value, sizes: filter_below(sizes.tokens, value),
    )
    without: tuple[str, ...] = setting(
        "without",
        (),
        tuple_of(one_of(*EMBEDDING_PARTS)),
        fit=lambda removed, sizes: tuple(part for part in removed if part in sizes.parts),
    )
    left_to_right: bool = setting("left_to_right", False, parse_bool)
    ablate: tuple[tuple[int, int], ...] = setting(
        "ablate", (), tuple_of(setting_spec.parse_head), fit=setting_spec.fit_heads
    )
    ablation: str = setting("ablation", "zero", one_of(*ABLATIONS))

    # The selection, which all pages share
    token: int = setting(
        "token", 2, parse_index, fit=lambda value, sizes: value if value < sizes.tokens else 1
    )
    layer: int = setting("layer", 0, parse_index, fit=lambda value, sizes: min(value, sizes.layers - 1))
    head: int = setting("head", 0, parse_index, fit=lambda value, sizes: min(value, sizes.heads - 1))

    overview: page_settings.OverviewSettings = group(page_settings.OverviewSettings, "overview")
    embeddings: page_settings.EmbeddingsSettings = group(page_settings.EmbeddingsSettings, "embeddings")
    attention: page_settings.AttentionSettings = group(page_settings.AttentionSettings, "attention")
    inside: page_settings.InsideSettings = group(page_settings.InsideSettings, "inside")
    predict: page_settings.PredictSettings = group(page_settings.PredictSettings, "predict")
    compare: page_settings.CompareSettings = group(page_settings.CompareSettings, "compare")
    heads: page_settings.HeadsSettings = group(page_settings.HeadsSettings, "heads")
    metric: page_settings.MetricSettings = group(page_settings.MetricSettings, "predict heads")
    parameters: page_settings.ParametersSettings = group(page_settings.ParametersSettings, "parameters")
    train: page_settings.TrainSettings = group(page_settings.TrainSettings, "train")
    lesson: page_settings.LessonSettings = group(page_settings.LessonSettings, LESSON)
    menu: page_settings.MenuSettings = group(page_settings.MenuSettings, "")

    @property
    def t(self) -> Translator:
        return get_translator(self.language)

    @property
    def uses_model(self) -> bool:
        """Whether the view uses the input bar's model."""
        if self.page == "train":
            return self.train.tab != "pretrain"
        return self.page != "parameters" or self.parameters.tab == "model"

    @property
    def uses_sentences(self) -> bool:
        """Whether the view uses the input bar's sentences."""
        if self.page == "heads":
            return self.heads.tab not in ("corpus", "pairs")
        if self.page == "predict":
            return self.predict.tab != "mistakes"
        return self.page not in ("parameters", "train", LESSON)

    @property
    def interventions(self) -> Interventions:
        return Interventions.from_keywords(self.without, self.left_to_right, self.ablate, self.ablation)

    def get_value(self, path: str) -> Any:
        """Return the setting at a dotted `path`, such as "train.tag.seed"."""
        return reduce(getattr, path.split("."), self)

    def with_values(self, **values: Any) -> "Settings":
        """Return a copy with `values`, by path. In a keyword, `__` is a dot: `heads__tab="off"`."""
        return _replace_paths(self, {path.replace("__", "."): value for path, value in values.items()})

    def fit_to_dimensions(self, sizes: ModelDimensions) -> "Settings":
        values = {name: self.get_value(name) for name, spec in SPECS.items() if spec.fit}
        return self.with_values(
            **{name: _fit_value(SPECS[name], value, sizes) for name, value in values.items()}
        )

    def get_personal_values(self) -> dict[str, Any]:
        return {name: self.get_value(name) for name, spec in SPECS.items() if spec.is_personal}


def _replace_paths(instance: Any, values: Mapping[str, Any]) -> Any:
    own_values, values_by_group = {}, dict[str, dict[str, Any]]()
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if rest:
            values_by_group.setdefault(name, {})[rest] = value
        else:
            own_values[name] = value
    for name, group_values in values_by_group.items():
        own_values[name] = _replace_paths(getattr(instance, name), group_values)
    return replace(instance, **own_values)


def _fit_value(spec: SettingSpec, value: Any, sizes: ModelDimensions) -> Any:
    return value if value is None or spec.fit is None else spec.fit(value, sizes)


SPECS = setting_spec.collect_specs(Settings, tuple(PAGES))  # by path
FIELDS_BY_KEY = {spec.key: name for name, spec in SPECS.items()}

# An event handler. It receives the settings at dispatch time, not those at render time.
Action = Callable[[Settings], Settings]


def set_values(**values: Any) -> Action:
    return lambda settings: settings.with_values(**values)
