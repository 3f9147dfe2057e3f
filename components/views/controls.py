"""Controls bound to one setting. `value` overrides the setting, for when it is empty or does not apply."""

from collections.abc import Iterable, Sequence
from typing import Any

from components.state.page_settings import TABS
from components.state.setting_spec import Interval
from components.state.settings import SPECS, Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, Control, row


def _build_control(
    kind: str,
    settings: Settings,
    name: str,
    label: str,
    titles: dict[Any, str] | None = None,
    value: Any = None,
    **props: Any,
) -> Control:
    return Control(
        kind=kind,
        name=SPECS[name].key,
        label=label,
        value=settings.get_value(name) if value is None else value,
        reducer=lambda current, new_value: current.with_values(**{name: new_value}),
        titles=titles or {},
        props=props,
    )


def choice(
    settings: Settings,
    name: str,
    label: str,
    titles: dict[Any, str],
    value: Any = None,
    disabled: bool = False,
) -> Control:
    """Return a single-select row of buttons."""
    return _build_control("choice", settings, name, label, titles, value, disabled=disabled)


def menu(
    settings: Settings, name: str, label: str, titles: dict[Any, str], value: Any = None, width: int = 170
) -> Control:
    return _build_control("menu", settings, name, label, titles, value, width=width)


def pills(settings: Settings, name: str, label: str, titles: dict[Any, str], value: Any = None) -> Control:
    """Return a multi-select row of buttons."""
    return _build_control("pills", settings, name, label, titles, value)


def toggle(settings: Settings, name: str, label: str) -> Control:
    return _build_control("toggle", settings, name, label)


def text_input(
    settings: Settings, name: str, label: str, placeholder: str = "", kind: str = "text"
) -> Control:
    """Return a text input, multi-line if `kind` is "area". A `placeholder` replaces the visible label."""
    return _build_control(
        kind,
        settings,
        name,
        label,
        placeholder=placeholder,
        label_visibility="collapsed" if placeholder else "visible",
    )


def number_input(
    settings: Settings, name: str, label: str, bounds: Interval, value: Any = None, **props: Any
) -> Control:
    return _build_control(
        "number",
        settings,
        name,
        label,
        None,
        value,
        min_value=bounds.minimum,
        max_value=bounds.maximum,
        **props,
    )


def tabs(
    settings: Settings, names: Sequence[str] | None = None, value: str | None = None, as_menu: bool = False
) -> Blocks:
    """Yield the tab selector for `names`, by default all of the page's tabs.

    The selected tab is always included, so that a link to an unavailable tab can show the reason.
    """
    page, name = settings.page, f"{settings.page}.tab"
    if not settings.is_lesson_step:  # a lesson step fixes the tab
        titles = settings.t.get_labels(
            f"{page}.tab_", [*(TABS[page] if names is None else names), value or settings.get_value(name)]
        )
        yield (menu if as_menu else choice)(settings, name, settings.t("bar.view"), titles, value)


def build_index_labels(prefix: str, indices: Iterable[int]) -> dict[int, str]:
    return {index: f"{prefix}{index}" for index in indices}


def _build_index_menu(settings: Settings, name: str, prefix: str, count: int) -> Control:
    label = settings.t(f"bar.{SPECS[name].key}")
    return menu(settings, name, label, build_index_labels(prefix, range(count)), width=88)


def layer_menu(context: ViewContext, settings: Settings, name: str = "layer") -> Control:
    return _build_index_menu(settings, name, "L", context.model.layer_count)


def head_menu(context: ViewContext, settings: Settings, name: str = "head") -> Control:
    return _build_index_menu(settings, name, "H", context.model.head_count)


def head_picker(
    context: ViewContext, settings: Settings, layer_setting: str = "layer", head_setting: str = "head"
) -> Blocks:
    yield row(
        layer_menu(context, settings, layer_setting),
        head_menu(context, settings, head_setting),
        width="content",
        gap="xsmall",
    )
