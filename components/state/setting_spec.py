"""Declare settings, and parse and serialize their values."""

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field, fields, replace
from typing import Any

Parser = Callable[[str], Any]  # raises ValueError for a value that is not allowed


@dataclass(frozen=True)
class ModelDimensions:
    """The model's dimensions and the input's token count, which bound the settings' values."""

    layers: int
    heads: int
    parts: Collection[str]
    tokens: int


@dataclass(frozen=True)
class SettingSpec:
    key: str  # stored in session snapshots and a lesson's `show`, so it must not change with the field name
    default: Any
    parse: Parser
    pages: Collection[str] = ()  # the pages whose URLs include it
    query_key: str = ""  # its key in URLs and in a lesson's `view`, if not `key`
    fit: Callable[[Any, ModelDimensions], Any] | None = None  # returns the nearest valid value
    is_positional: bool = False  # it holds token positions, which are valid for one input only
    is_personal: bool = False  # a user preference, which a lesson step does not override
    is_step_only: bool = False  # stored in lesson steps on these pages, but not in the pages' URLs


def setting(key: str, default: Any, parse: Parser, pages: str | None = None, **spec_options: Any) -> Any:
    """Declare a setting. `pages` are space-separated: "" for none, and None for those of its group."""
    return field(
        default=default, metadata={"spec": SettingSpec(key, default, parse, **spec_options), "pages": pages}
    )


def group(settings_class: type, pages: str, key_prefix: str = "", query_prefix: str = "") -> Any:
    """Declare a nested dataclass of settings. The prefixes keep several instances' stored keys apart."""
    return field(default=settings_class(), metadata={"prefixes": (key_prefix, query_prefix), "pages": pages})


def collect_specs(
    settings_class: Any, pages: Collection[str], key_prefix: str = "", query_prefix: str = ""
) -> dict[str, SettingSpec]:
    """Return the specs of a dataclass and of its groups, by dotted path."""
    specs = {}
    for declaration in fields(settings_class):
        own_pages = pages if declaration.metadata["pages"] is None else declaration.metadata["pages"].split()
        if spec := declaration.metadata.get("spec"):
            query_key = spec.query_key or query_prefix + spec.key
            specs[declaration.name] = replace(
                spec, key=key_prefix + spec.key, query_key=query_key, pages=own_pages
            )
        else:
            nested = collect_specs(declaration.default, own_pages, *declaration.metadata["prefixes"])
            specs |= {f"{declaration.name}.{path}": spec for path, spec in nested.items()}
    return specs


def one_of(*choices: str) -> Parser:
    return restrict_to(str, choices)


def restrict_to(convert: Parser, allowed: Container[Any]) -> Parser:
    def parse(text: str) -> Any:
        if (value := convert(text)) not in allowed:
            raise ValueError(text)
        return value

    return parse


@dataclass(frozen=True)
class Interval:
    minimum: float
    maximum: float

    def __contains__(self, value: Any) -> bool:
        return self.minimum <= value <= self.maximum


parse_index = restrict_to(int, Interval(0, 2**31))


def parse_bool(text: str) -> bool:
    return one_of("0", "1")(text) == "1"


def parse_head(text: str) -> tuple[int, int]:
    layer, head = text.split(".")
    return parse_index(layer), parse_index(head)


def tuple_of(parse: Parser, allow_duplicates: bool = False) -> Parser:
    def parse_all(text: str) -> tuple[Any, ...]:
        values = [parse(item) for item in text.split(",") if item]
        return tuple(values if allow_duplicates else dict.fromkeys(values))

    return parse_all


def serialize_value(value: Any, separator: str = ",") -> str:
    if isinstance(value, tuple):
        return separator.join(serialize_value(item, ".") for item in value)
    return str(int(value) if isinstance(value, bool) else value)


def fit_heads(heads: tuple[tuple[int, int], ...], sizes: ModelDimensions) -> tuple[tuple[int, int], ...]:
    return tuple((layer, head) for layer, head in heads if layer < sizes.layers and head < sizes.heads)


def filter_below(limit: int, values: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(value for value in values if value < limit)
