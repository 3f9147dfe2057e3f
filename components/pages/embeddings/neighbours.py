"""The selected token's nearest neighbours in the token embedding table, and the effect of its mean."""

import torch
from torch import Tensor

from bertlab.model import Neighbour
from components.runtime import compute
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures
from components.views.blocks import Blocks, Headline, caption, table
from components.views.canvas_figures import Bar, BarGroup, format_number


def _get_neighbours(context: ViewContext, token_id: int) -> list[Neighbour]:
    return compute.get_or_compute(
        (context.identity, "near", token_id), lambda: context.model.neighbours(token_id)
    )


def _get_table_mean(context: ViewContext) -> Tensor:
    embeddings = context.model.encoder.parts["token"].weight
    return compute.get_or_compute((context.identity, "token mean"), lambda: embeddings.mean(dim=0))


def _get_centred_neighbours(context: ViewContext, token_id: int, count: int) -> list[Neighbour]:
    """Return the `count` nearest other tokens after the table's mean is subtracted from every row."""
    embeddings, mean = context.model.encoder.parts["token"].weight, _get_table_mean(context)
    # Both steps avoid a centred copy of the table, which can take hundreds of megabytes.
    norms = compute.get_or_compute(
        (context.identity, "centred token norms"),
        lambda: torch.cat([(rows - mean).norm(dim=1) for rows in embeddings.split(1024)]).clamp_min(1e-12),
    )

    def find_neighbours() -> list[Neighbour]:
        centred = embeddings[token_id] - mean
        similarity = (embeddings @ centred - mean @ centred) / (norms * norms[token_id])
        similarity[token_id] = -torch.inf
        values, ids = similarity.topk(count)
        nearest = zip(ids.tolist(), values.tolist(), strict=True)
        return [Neighbour(context.model.tokenizer.decode_token(id), id, value) for id, value in nearest]

    return compute.get_or_compute((context.identity, "centred near", token_id), find_neighbours)


def build_headline(context: ViewContext, settings: Settings) -> Headline:
    token = context.encoding.token_infos[settings.token]
    nearest, *others = _get_neighbours(context, token.id)
    is_tied = any(entry.similarity == nearest.similarity for entry in others)
    text = settings.t(
        "embeddings.headline_neighbours_tied" if is_tied else "embeddings.headline_neighbour",
        token=token.label,
        neighbour=nearest.token,
        similarity=format_number(nearest.similarity),
    )
    return Headline(text, "cosine_similarity")


def build_chart(context: ViewContext, settings: Settings) -> Blocks:
    t, token_id = settings.t, context.encoding.ids[settings.token]
    neighbours = _get_neighbours(context, token_id)
    rankings = {
        t("embeddings.neighbours_raw"): neighbours,
        t("embeddings.neighbours_centred"): _get_centred_neighbours(context, token_id, len(neighbours)),
    }
    groups = [
        BarGroup(title, [Bar(entry.token, entry.similarity) for entry in entries])
        for title, entries in rankings.items()
    ]
    yield canvas_figures.build_bar_chart("neighbours", groups, context.token_count)
    yield caption(t("embeddings.neighbours_caption"), t("embeddings.centring_caption"))


def build_table(context: ViewContext, settings: Settings) -> Blocks:
    t, neighbours = settings.t, _get_neighbours(context, context.encoding.ids[settings.token])
    embeddings = context.model.encoder.parts["token"].weight[[entry.id for entry in neighbours]]
    mean_similarities = torch.cosine_similarity(embeddings, _get_table_mean(context)[None]).tolist()
    rows = [
        ("", [entry.token, f"{entry.similarity:.4f}", f"{mean_similarity:.4f}"])
        for entry, mean_similarity in zip(neighbours, mean_similarities, strict=True)
    ]
    yield table([t("embeddings.neighbours_title"), t("embeddings.cosine"), t("embeddings.mean_cosine")], rows)
    yield caption(t("embeddings.mean_caption"))
