"""The cosine similarity between the rows of the position embedding table."""

from torch import Tensor

from bertlab.encoding import MAX_TOKENS
from components.runtime import compute
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures
from components.views.blocks import Blocks, Headline, caption, columns
from components.views.canvas_figures import format_number


def _get_similarity(context: ViewContext) -> Tensor:
    return compute.get_or_compute(
        (context.identity, "positions"),
        lambda: context.model.position_similarity()[:MAX_TOKENS, :MAX_TOKENS].clone(),
    )


def build_headline(context: ViewContext, settings: Settings) -> Headline:
    if "position" not in context.model.encoder.parts:
        return Headline(settings.t("embeddings.headline_no_positions"), "rope")
    similarity = _get_similarity(context)
    pair_count = len(similarity) * (len(similarity) - 1)
    text = settings.t(
        "embeddings.headline_positions",
        adjacent=format_number(float(similarity.diagonal(1).mean())),
        overall=format_number(float(similarity.sum() - similarity.trace()) / pair_count),
    )
    return Headline(text, "position_embedding")


def build_map(context: ViewContext, settings: Settings) -> Blocks:
    t, first_position, similarity = settings.t, context.model.encoder.first_position, _get_similarity(context)
    axis = canvas_figures.build_label_axis(
        t("embeddings.position"), range(first_position, first_position + len(similarity))
    )
    figure = canvas_figures.build_heatmap(
        "position-map",
        t("embeddings.positions_hint"),
        similarity,
        axis,
        axis,
        limit=1,
        square=True,
        height=470,
    )
    explanation = caption(t("embeddings.positions_caption"), t("embeddings.positions_training"))
    yield columns([1, 1], [figure], [explanation], vertical_alignment="center")
