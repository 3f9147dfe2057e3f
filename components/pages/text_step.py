"""The page of a lesson step that has text and no view."""

from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    """Return no blocks: this page is used by text-only steps."""
    return ()
