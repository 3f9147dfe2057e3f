"""The Heads page: search for attention heads, and measure their effect by ablation and patching."""

from components.pages.heads import ablation, corpus, head_search, pairs, sweeps
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import controls, masks, metric_selector
from components.views.blocks import Blocks, FileMenu, row
from components.views.figure_sources import with_default_source

_TAB_BUILDERS = {
    "find": head_search.build_pattern_search,
    "link": head_search.build_word_pair_search,
    "corpus": corpus.build_blocks,
    "off": ablation.build_blocks,
    "sweep": sweeps.build_ablation_sweep,
    "patch": sweeps.build_patching_sweep,
    "pairs": pairs.build_blocks,
}
_PATTERN_TABS = ("find", "link", "corpus")  # these need no output head


def add_implicit_mask(context: ViewContext, settings: Settings) -> ViewContext:
    """Mask a token if the tab's metric scores a masked word and the input has no mask.

    For patching, prefer a token that both inputs share.
    """
    tab = settings.heads.tab
    if (
        tab not in ("off", "sweep", "patch")
        or not _is_tab_available(context, tab)
        or metric_selector.get_metric_kind(context, settings) != "word"
    ):
        return context
    return masks.ensure_mask(context, sweeps.find_differences(context, settings) if tab == "patch" else ())


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    available_tabs = [tab for tab in _TAB_BUILDERS if _is_tab_available(context, tab)]
    yield row(*controls.tabs(settings, available_tabs), *_build_tab_controls(context, settings), gap="xsmall")
    context = add_implicit_mask(context, settings)
    yield from with_default_source(context, settings, _TAB_BUILDERS[settings.heads.tab](context, settings))


def _is_tab_available(context: ViewContext, tab: str) -> bool:
    output_heads = context.model.output_heads.keys()
    if tab == "pairs":
        return "masked_word" in output_heads
    return tab in _PATTERN_TABS or bool(output_heads & {"masked_word", "next_sentence", "sequence", "tags"})


def _build_tab_controls(context: ViewContext, settings: Settings) -> Blocks:
    """Yield the controls that follow the tabs, which change the whole view."""
    match settings.heads.tab:
        case "find":
            yield head_search.build_pattern_menu(settings, has_sentence_b=bool(settings.b.strip()))
        case "corpus":
            yield FileMenu(corpus.CORPUS_UPLOAD)
        case "off" | "sweep":
            yield ablation.build_ablation_selector(settings)
        case "pairs":
            yield from pairs.build_controls(settings)
