"""The settings of each page, as one frozen dataclass for each. `Settings` holds one instance of each.

They are not in the pages' packages, because those import torch, and links are parsed before it loads.
"""

from dataclasses import dataclass
from typing import Any

from bertlab.architecture import Architecture
from components.catalog import BASE, CHINESE, LARGE, MODELS
from components.locales import get_translator
from components.state import setting_spec
from components.state.setting_spec import (
    Interval,
    filter_below,
    group,
    one_of,
    parse_bool,
    parse_index,
    restrict_to,
    setting,
    tuple_of,
)

# Each page's tabs. On the Embeddings page, "all" is "sum" followed by the position map.
TABS = {
    "embeddings": ("all", "tokens", "sum", "token", "positions"),
    "attention": ("explorer", "norms", "rollout", "bertviz_head", "bertviz_model"),
    "inside": ("walk", "arithmetic", "drift", "slips"),
    "predict": ("masked", "next", "own", "mistakes"),
    "heads": ("find", "link", "corpus", "off", "sweep", "patch", "pairs"),
    "parameters": ("model", "compare", "calculator"),
    "train": ("pretrain", "classify", "next_sentence", "tag"),
}
# Taken from the locale, since the modules that define these lists import torch
_PATTERNS, _FAULTS = (get_translator("en").sections[name] for name in ("pattern", "architecture_ablation"))
_BUGS = ("swapped_axes", "relu", "no_embedding_norm", "no_scaling", "no_padding_mask")
PENALTY_RANGE = Interval(0.01, 1e6)
SEED_RANGE = Interval(0, 2**31)
EPOCH_RANGE = Interval(0, 50)  # 0 selects the default, as it does in LEARNING_RATE_RANGE
LEARNING_RATE_RANGE = Interval(0.0, 1.0)
SAMPLE_SIZE_RANGE = Interval(2, 100_000)
MAX_SIZES = {
    "vocab": 1_000_000,
    "layers": 200,
    "hidden": 32_768,
    "heads": 256,
    "feed_forward": 131_072,
    "tokens": 512,
}


def _declare_tab(page: str, default: str | None = None) -> Any:
    return setting(
        f"{page}_tab", TABS[page][0] if default is None else default, one_of(*TABS[page]), query_key="view"
    )


def _declare_size(key: str, default: int) -> Any:
    return setting(key, default, restrict_to(int, Interval(1, MAX_SIZES[key])))


@dataclass(frozen=True)
class OverviewSettings:
    # The token whose contributions are drawn; None follows the output
    focus: int | None = setting(
        "focus",
        None,
        parse_index,
        is_positional=True,
        fit=lambda value, sizes: value if value < sizes.tokens else None,
    )
    expanded: str = setting("opened", "auto", one_of("auto", "layer", "none"))


@dataclass(frozen=True)
class EmbeddingsSettings:
    tab: str = _declare_tab("embeddings")
    # The position last clicked in the tokenization figure, which tells a click from the default `token`
    clicked_token: int | None = setting("clicked", None, parse_index, is_positional=True)
    center_token: int = setting("around", 0, parse_index, is_positional=True, is_step_only=True)


@dataclass(frozen=True)
class AttentionSettings:
    tab: str = _declare_tab("attention")
    combine: str = setting("combine", "one", one_of("one", "overlay", "average"))
    other_heads: tuple[int, ...] = setting(
        "others", (), tuple_of(parse_index), fit=lambda value, sizes: filter_below(sizes.heads, value)
    )
    block: str = setting("block", "all", one_of("all", "AA", "AB", "BA", "BB"))
    hide_special: bool = setting("hide_special", False, parse_bool)
    merge_words: bool = setting("words", False, parse_bool)
    # (query, key)
    cell: tuple[int, ...] = setting(
        "cell", (), tuple_of(parse_index, allow_duplicates=True), is_positional=True
    )
    show_badges: bool = setting("badges", False, parse_bool)
    bertviz_layers: tuple[int, ...] = setting(
        "bertviz_layers",
        (),
        tuple_of(parse_index),
        fit=lambda value, sizes: filter_below(sizes.layers, value),
    )


@dataclass(frozen=True)
class InsideSettings:
    tab: str = _declare_tab("inside")
    part: str = setting("part", "layer", one_of("embeddings", "layer", "pooler"))
    stage: str = setting("stage", "query", str)
    tracked_tokens: tuple[int, ...] = setting(
        "followed",
        (),
        tuple_of(parse_index),
        is_positional=True,
        fit=lambda value, sizes: filter_below(sizes.tokens, value),
    )
    bug: str = setting("slip", "swapped_axes", one_of(*_BUGS))


@dataclass(frozen=True)
class MetricSettings:
    """The target metric, which the Predict and Heads pages share."""

    kind: str = setting("outcome", "", str)  # empty follows the input
    target: str = setting("target", "", str)  # a word to score at the masks
    versus: str = setting("versus", "", str)
    label: str = setting("label", "", str)


@dataclass(frozen=True)
class PredictSettings:
    tab: str = _declare_tab("predict", "")  # empty follows the model
    # Of a word's first token
    replaced_position: int | None = setting("word", None, parse_index, is_positional=True)
    replacement: str = setting("instead", "", str)
    # One for each pair of a file and a model
    label_mappings: tuple[str, ...] = setting("label_mappings", (), tuple_of(str), is_step_only=True)
    error_count: int = setting("listed", 10, parse_index, is_step_only=True)


@dataclass(frozen=True)
class CompareSettings:
    other_model: str = setting("other", "", str)  # a model name, "intact" or "random"; empty for the default
    selected_heads: tuple[tuple[int, int], ...] = setting(
        "picked", (), tuple_of(setting_spec.parse_head), fit=setting_spec.fit_heads
    )
    # For a model of another size; None follows `layer` and `head`
    other_layer: int | None = setting("other_layer", None, parse_index)
    other_head: int | None = setting("other_head", None, parse_index)


@dataclass(frozen=True)
class HeadsSettings:
    tab: str = _declare_tab("heads")
    pattern: str = setting("behaviour", "previous", one_of(*_PATTERNS))
    lowest_first: bool = setting("lowest", False, parse_bool)
    word_pair: tuple[int, ...] = setting(
        "linked", (), tuple_of(parse_index, allow_duplicates=True), is_positional=True
    )
    corpus_score: str = setting("shown", "syntax", one_of("syntax", "behaviour"), query_key="heads-shown")
    relation: str = setting("relation", "det", str, query_key="heads-relation")
    source: str = setting("source", "", str)  # the sentence to patch from
    source_b: str = setting("source_b", "", str)  # empty if B is unchanged
    sample_size: int = setting("sample", 8, restrict_to(int, SAMPLE_SIZE_RANGE), query_key="heads-sample")


@dataclass(frozen=True)
class CalculatorSettings:
    vocab: int = _declare_size("vocab", Architecture.vocab)
    layers: int = _declare_size("layers", Architecture.layers)
    hidden: int = _declare_size("hidden", Architecture.hidden)
    heads: int = _declare_size("heads", Architecture.heads)
    feed_forward: int = _declare_size("feed_forward", Architecture.feed_forward)
    tokens: int = _declare_size("tokens", 128)


@dataclass(frozen=True)
class ParametersSettings:
    tab: str = _declare_tab("parameters")
    compared_models: tuple[str, ...] = setting(
        "compared", (BASE, LARGE, CHINESE), tuple_of(one_of(*MODELS)), query_key="parameters-compared"
    )
    calculator: CalculatorSettings = group(CalculatorSettings, "parameters", "calculator.", "parameters-")


@dataclass(frozen=True)
class TrainingOptions:
    """The options for one task. None selects that task's default."""

    pooling: str | None = setting("pooling", None, one_of("cls", "mean"))
    layer: int | None = setting(
        "after", None, parse_index, fit=lambda value, sizes: value if value < sizes.layers else None
    )
    penalty: float | None = setting("penalty", None, restrict_to(float, PENALTY_RANGE))
    crf: bool = setting("crf", False, parse_bool)
    seed: int = setting("seed", 0, restrict_to(int, SEED_RANGE))
    epochs: int = setting("epochs", 0, restrict_to(int, EPOCH_RANGE))  # of fine-tuning
    learning_rate: float = setting("rate", 0.0, restrict_to(float, LEARNING_RATE_RANGE))
    trial_text: str = setting("tried", "", str, is_step_only=True)  # an input for the trained probe
    trial_text_b: str = setting("tried_second", "", str, is_step_only=True)


@dataclass(frozen=True)
class TrainSettings:
    tab: str = _declare_tab("train", "classify")
    weights: str = setting("weights", "frozen", one_of("frozen", "all"))
    pretraining_part: str = setting(
        "pretrain_part", "example", one_of("example", "run", "code"), query_key="pretraining"
    )
    corpus: str = setting("corpus", "", one_of("en", "zh", "text"))  # empty follows the language
    example_index: int = setting("example", 0, parse_index)
    fault: str = setting("fault", "none", one_of(*_FAULTS))
    pretraining_seed: int = setting("pretrain_seed", 0, restrict_to(int, SEED_RANGE), query_key="seed")
    compared_run: str = setting("against", "", str, "")  # an earlier run, or "none"; empty for the last
    # Two lines: the default fine-tuning result when the user selected another, and that selection
    selected_result: str = setting("result", "", str, "")
    output_directory: str = setting("folder", "", str, "")
    trial_text: str = setting("tried", "", str, is_step_only=True)  # an input for an uploaded probe
    trial_text_b: str = setting("tried_second", "", str, is_step_only=True)
    classify: TrainingOptions = group(TrainingOptions, "train", "classify.", "train-classify-")
    next_sentence: TrainingOptions = group(TrainingOptions, "train", "next_sentence.", "train-next_sentence-")
    tag: TrainingOptions = group(TrainingOptions, "train", "tag.", "train-tag-")


@dataclass(frozen=True)
class LessonSettings:
    step: int = setting("step", 0, parse_index, is_personal=True)
    is_revealed: bool = setting("revealed", False, parse_bool, is_personal=True)
    is_own: bool = setting("own_lesson", False, parse_bool, is_personal=True)
    is_served: bool = setting("class_lesson", False, parse_bool, is_personal=True)  # by `bertlab --lesson`
    step_digest: str = setting("which", "", str, is_personal=True)  # empty in the tour


@dataclass(frozen=True)
class MenuSettings:
    """The menu at the end of the input bar."""

    tab: str = setting("menu_tab", "files", one_of("files", "code", "lesson", "share"), is_personal=True)
    share_url: str = setting("share_url", "", str, is_personal=True)  # empty for the first
    chart_format: str = setting("chart_format", "png", one_of("png", "svg"), is_personal=True)
    draft_title: str = setting("draft_title", "", str, is_personal=True)
    draft_text: str = setting("draft_text", "", str, is_personal=True)
    draft_question: str = setting("draft_question", "", str, is_personal=True)
