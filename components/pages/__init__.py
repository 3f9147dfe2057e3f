"""One package per page, each with a `build_blocks`. Pages are imported lazily because they import torch."""

from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Protocol, runtime_checkable

from bertlab.errors import InputError
from components.catalog import PAGES
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import (
    Block,
    DeferredPayload,
    Note,
    PartialView,
    catch_input_errors,
    filter_blocks,
)
from components.views.codegen import Code
from components.views.figure_sources import mark_previews_as_partial, with_default_source


@runtime_checkable
class HasInitialSettings(Protocol):
    def get_initial_settings(self, context: ViewContext, settings: Settings) -> Settings: ...


@runtime_checkable
class HasImplicitMask(Protocol):
    def add_implicit_mask(self, context: ViewContext, settings: Settings) -> ViewContext: ...


@runtime_checkable
class HasPartialViews(Protocol):
    def iter_partial_views(self, context: ViewContext, settings: Settings) -> Iterator[PartialView]: ...


def get_initial_settings(context: ViewContext, settings: Settings) -> Settings:
    """Return the page's initial settings, for a user whose link or click selected nothing on it."""
    page = import_module(PAGES[settings.page])
    return page.get_initial_settings(context, settings) if isinstance(page, HasInitialSettings) else settings


def add_implicit_mask(context: ViewContext, settings: Settings) -> ViewContext:
    """Return the context that the page displays. Some views mask a word if the input has no mask."""
    page = import_module(PAGES[settings.page])
    return page.add_implicit_mask(context, settings) if isinstance(page, HasImplicitMask) else context


def iter_partial_views(context: ViewContext, settings: Settings) -> Iterator[PartialView]:
    """Run the forward pass for the current page, and yield its view after each layer but the last.

    Most pages yield none. `build_page_blocks` then reuses the results, or computes what is missing.
    """
    page = import_module(PAGES[settings.page])
    if isinstance(page, HasPartialViews):
        with suppress(InputError):  # `build_page_blocks` reports it
            yield from page.iter_partial_views(context, settings)


def build_page_blocks(context: ViewContext, settings: Settings) -> Iterator[Block]:
    """Yield the current page's blocks, filtered by `settings.visible_blocks` if that is set."""
    page = import_module(PAGES[settings.page])
    blocks = with_default_source(context, settings, catch_input_errors(page.build_blocks(context, settings)))
    blocks = mark_previews_as_partial(settings, blocks)
    is_blank = bool(settings.visible_blocks)
    for block in filter_blocks(settings.visible_blocks, blocks) if settings.visible_blocks else blocks:
        is_blank = is_blank and isinstance(block, Code | DeferredPayload)
        yield block
    if is_blank:
        yield Note(settings.t("lesson.blocks_not_found", names=", ".join(settings.visible_blocks)), "warning")
