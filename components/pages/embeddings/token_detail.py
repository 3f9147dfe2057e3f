"""Every dimension of the selected token's embeddings, beside its nearest neighbours."""

from bertlab.interventions import EMBEDDING_PARTS
from components.pages.embeddings import neighbours
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures
from components.views.blocks import Blocks, caption, columns, heading
from components.views.canvas_figures import Vector, compute_colour_limit


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, stages = settings.t, context.get_trace(0).embeddings.to_dict()
    # The token, segment and position embeddings use the sum's scale.
    limits = context.get_or_compute(
        "embedding limits",
        lambda: {name: compute_colour_limit(stages[name]) for name in ("sum", "normalized")},
    )
    vectors = [
        Vector(
            t(f"widget.{name}"),
            values[settings.token],
            name if name in EMBEDDING_PARTS else "muted",
            limits.get(name, limits["sum"]),
        )
        for name, values in stages.items()
    ]
    title = t(
        "embeddings.token_title",
        token=context.encoding.labels[settings.token],
        width=len(vectors[0].values),
    )
    figure = canvas_figures.build_vector_figure(
        "token-vectors", title, t("embeddings.vectors_hint"), vectors, context.token_count
    )
    yield heading(title)
    yield columns(
        [2, 1], [figure, caption(t("embeddings.vectors_caption"))], neighbours.build_table(context, settings)
    )
