"""The Attention page: the attention weights of every head, in the explorer or in BertViz."""

from collections.abc import Iterator

from components.pages.attention import bertviz_views, explorer, patterns
from components.pages.attention.selection import MEASURES
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import controls
from components.views.blocks import Blocks, PartialView, row


def get_initial_settings(context: ViewContext, settings: Settings) -> Settings:
    """Select the head with the clearest pattern, unless another page has selected a layer or a head."""
    if settings.layer or settings.head:
        return settings
    layer, head = divmod(int(patterns.compute_clarity(context).argmax()), context.model.head_count)
    return settings.with_values(layer=layer, head=head)


def iter_partial_views(context: ViewContext, settings: Settings) -> Iterator[PartialView]:
    if settings.attention.tab == "explorer":
        yield from explorer.iter_partial_views(context, settings)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    tabs = controls.tabs(settings)
    if settings.attention.tab in MEASURES:
        yield row(*tabs, *explorer.build_controls(context, settings))
        yield from explorer.build_blocks(context, settings)
    else:
        yield row(*tabs, bertviz_views.build_layer_selector(context, settings))
        yield from bertviz_views.build_blocks(context, settings)
