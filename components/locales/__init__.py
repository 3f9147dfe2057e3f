"""Translate interface strings, using the TOML files in each language's subdirectory."""

import tomllib
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

from bertlab.errors import MESSAGES, LocalizableMessage
from bertlab.interventions import EMBEDDING_PARTS, RANDOM_WEIGHTS_SUFFIX, Interventions
from bertlab.visualization import payloads

_MAX_LISTED_HEADS = 6
_MAX_WORD_LENGTH = 24  # characters of a word that a headline quotes


def format_percent(fraction: float) -> str:
    """Return `fraction` as a whole percentage. Only exactly 0 and 1 are written "0%" and "100%"."""
    if 0 < fraction <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}".replace("-", "−")


def format_head(layer: int, head: int) -> str:
    return f"L{layer} H{head}"


def shorten_word(word: str) -> str:
    return word if len(word) <= _MAX_WORD_LENGTH else word[: _MAX_WORD_LENGTH - 1] + "…"


class _LocaleFormatter(Formatter):
    """Adds English plurals, "{count:pair|pairs}", and the specs "{fraction:percent}" and "{word:short}"."""

    def format_field(self, value: Any, spec: str) -> str:
        if spec == "percent":
            return format_percent(value)
        if spec == "short":
            return shorten_word(value)
        singular, separator, plural = spec.partition("|")
        if not separator:
            return format(value, spec)
        return singular if value == 1 else plural


_formatter = _LocaleFormatter()


class InterfaceText(str):
    """A locale string whose parameters are only numbers or `InterfaceText`. Any edit gives a plain `str`."""


class Translator:
    """The strings of one language."""

    def __init__(self, language: str) -> None:
        # The `bertlab` library provides the English `error` section, and the `widget` section.
        self.sections: dict[str, dict[str, str]] = {
            "error": MESSAGES,
            "widget": payloads.load_translations(language),
        }
        for file in sorted(Path(__file__).with_name(language).glob("*.toml")):
            self.sections |= tomllib.loads(file.read_text("utf-8"))

    def __call__(self, key: str, /, **params: Any) -> str:
        """Return the string at `key`, "section.name", formatted with `params`."""
        section, _, name = key.partition(".")
        text = _formatter.format(self.sections[section][name], **params)
        is_trusted = all(
            isinstance(value, int | float | InterfaceText) or value == "" for value in params.values()
        )
        return InterfaceText(text) if is_trusted else text

    def get_labels(self, prefix: str, names: Any) -> dict[Any, str]:
        """Return a control's option labels by name. Each locale key is `prefix` followed by the name."""
        return {name: self(f"{prefix}{name}") for name in names}

    def format_message(self, message: LocalizableMessage) -> str:
        return self(f"error.{message.key}", **message.params)

    def format_interventions(self, interventions: Interventions) -> str:
        """Return a description of `interventions`, or "" if there are none."""
        descriptions = [
            self("notice.part_ablated", part=self(f"part.{part}"))
            for part in EMBEDDING_PARTS
            if part in interventions.without
        ]
        if interventions.left_to_right:
            descriptions.append(self("notice.causal_intervention"))
        if heads := sorted(interventions.ablate):
            head_list = self("notice.comma").join(
                format_head(layer, head) for layer, head in heads[:_MAX_LISTED_HEADS]
            )
            if len(heads) > _MAX_LISTED_HEADS:
                head_list += self("notice.more_items", count=len(heads) - _MAX_LISTED_HEADS)
            descriptions.append(self(f"notice.ablated_{interventions.ablation}", heads=head_list))
        return self("notice.semicolon").join(descriptions)

    def format_model_name(self, model: str) -> str:
        """Return the display name. "Random weights" comes first, so that a menu does not truncate it."""
        base_name = model.removesuffix(RANDOM_WEIGHTS_SUFFIX)
        return model if base_name == model else self("model.untrained", name=base_name)

    def describe_model(self, name: str, interventions: Interventions) -> str:
        """Return the model's display name and its interventions, for exports."""
        parts = self.format_model_name(Path(name).name), self.format_interventions(interventions)
        return " · ".join(filter(None, parts))

    def format_truncation(self, limit: int, truncated_counts: tuple[int, int]) -> str:
        segments = zip("AB", truncated_counts, strict=True)
        parts = (
            self("notice.truncated_segment", count=count, segment=segment)
            for segment, count in segments
            if count
        )
        return self("notice.truncated", limit=limit, parts=self("notice.comma").join(parts))

    def format_counts(self, prefix: str, **counts: int) -> str:
        """Concatenate the strings at "{prefix}_{kind}" for each kind whose count is not zero."""
        return "".join(self(f"{prefix}_{kind}", count=count) for kind, count in counts.items() if count)

    def format_duration(self, seconds: float) -> str:
        if seconds < 90:
            return self("job.seconds", count=max(1, round(seconds)))
        return self("job.minutes", count=round(seconds / 60))


@cache
def get_translator(language: str) -> Translator:
    return Translator(language)
