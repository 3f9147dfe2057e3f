"""The Parameters page: the loaded model's parameter counts, a size comparison and a calculator."""

from components.pages.parameters import counts, sizes
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import codegen, controls
from components.views.blocks import Blocks, attach_source, columns, row
from components.views.codegen import Code


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    model_selector = [sizes.build_model_selector(settings)] if settings.parameters.tab == "compare" else []
    yield row(*controls.tabs(settings), *model_selector)
    match settings.parameters.tab:
        case "model":
            model, t = context.model, settings.t
            yield counts.build_headline(model, t)
            yield columns([2, 1], counts.build_treemap(model, t), counts.build_summary(model, t))
            yield from counts.build_module_table(model, t)
            yield Code(
                "{0}.count_parameters().backbone, {0}.count_parameters().total", codegen.bind_model(context)
            )
        case "compare":
            yield from attach_source([], sizes.build_comparison(settings))
        case "calculator":
            yield from attach_source([], sizes.build_calculator(settings))
