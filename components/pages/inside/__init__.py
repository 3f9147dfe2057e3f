"""The Layers page: forward pass, scaled dot-product attention, hidden states and common bugs."""

from components.pages.inside import attention_computation, common_bugs, forward_pass, hidden_states
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import controls
from components.views.blocks import Blocks, row

_TAB_BUILDERS = {
    "walk": forward_pass.build_blocks,
    "arithmetic": attention_computation.build_blocks,
    "drift": hidden_states.build_blocks,
    "slips": common_bugs.build_blocks,
}


def add_implicit_mask(context: ViewContext, settings: Settings) -> ViewContext:
    return common_bugs.add_mask(context, settings) if settings.inside.tab == "slips" else context


def _build_controls(context: ViewContext, settings: Settings) -> Blocks:
    yield from controls.tabs(settings)
    tab = settings.inside.tab
    if tab == "slips":
        yield common_bugs.build_bug_menu(settings)
    if tab in ("arithmetic", "slips"):
        yield from controls.head_picker(context, settings)
    elif tab == "walk" and (settings.inside.part, settings.inside.stage) == ("layer", "weights"):
        yield controls.head_menu(context, settings)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    yield row(*_build_controls(context, settings))
    yield from _TAB_BUILDERS[settings.inside.tab](context, settings)
