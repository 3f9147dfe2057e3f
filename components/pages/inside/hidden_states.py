"""Hidden states across layers: PCA trajectories and cosine similarities."""

from functools import partial

from bertlab.analysis import geometry
from bertlab.visualization.payloads import build_axis
from components.pages.inside import headlines
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls
from components.views.blocks import Blocks, CanvasFigure, caption, columns, heading, row
from components.views.codegen import Call, Code, Variable

_MAX_TRACKED_TOKENS = 6


def get_tracked_positions(context: ViewContext, settings: Settings) -> list[int]:
    """Return the positions that the user selected, or by default those of the longest repeated token.

    If no token repeats, the default is the selected token and the one before the final separator.
    """
    if settings.inside.tracked_tokens:
        return list(settings.inside.tracked_tokens[:_MAX_TRACKED_TOKENS])
    tokens = context.encoding.token_infos
    positions_by_id: dict[int, list[int]] = {}
    for position, token in enumerate(tokens):
        if not token.role:
            positions_by_id.setdefault(token.id, []).append(position)
    if repeated := [positions for positions in positions_by_id.values() if len(positions) > 1]:
        letter_counts = [sum(map(str.isalnum, tokens[positions[0]].source)) for positions in repeated]
        return repeated[letter_counts.index(max(letter_counts))][:_MAX_TRACKED_TOKENS]
    return list(dict.fromkeys([settings.token, len(tokens) - 2]))


def _toggle_tracking(context: ViewContext, settings: Settings, position: int) -> Settings:
    tracked = get_tracked_positions(context, settings)
    if position not in tracked:
        tracked = [*tracked, position][-_MAX_TRACKED_TOKENS:]
    elif len(tracked) > 1:
        tracked.remove(position)
    return settings.with_values(inside__tracked_tokens=tuple(tracked))


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, tracked = settings.t, get_tracked_positions(context, settings)
    hidden = Variable("hidden", lambda: context.trace.hidden, Code("{}.hidden", codegen.bind_trace(context)))
    depth_labels = canvas_figures.get_hidden_state_labels(context, settings)
    tokens = t("inside.token_axis"), build_axis(context.encoding)
    by_layer = codegen.evaluate_cached(
        context, Call(geometry.compute_similarity_by_layer, hidden, tracked[0])
    )
    yield headlines.describe_similarity(context, settings, tracked, by_layer)
    yield canvas_figures.build_token_selector(
        "followed", t("inside.tracked_tokens"), context.encoding, tracked, partial(_toggle_tracking, context)
    )

    title = t("inside.similarity_title", label=context.encoding.labels[tracked[0]], position=tracked[0])
    layers = canvas_figures.build_label_axis(t("inside.after_layer"), depth_labels)
    similarity_figure = canvas_figures.build_heatmap(
        "by-layer", title, by_layer, tokens, layers, limit=1, height=400, token_count=context.token_count
    )
    yield columns(
        [1, 1],
        _build_pca_trajectories(
            context, settings, Call(geometry.compute_pca_trajectories, hidden, tracked), tracked, depth_labels
        ),
        [similarity_figure, caption(t("inside.similarity_caption"))],
        gap="medium",
    )

    yield row(heading(t("inside.pairwise_title")), controls.layer_menu(context, settings))
    pairs = context.get_or_compute(
        ("pairs", settings.layer),
        lambda: geometry.compute_cosine_similarities(context.trace.hidden[settings.layer + 1]),
    )
    title = t("inside.pairwise_caption", layer=settings.layer, count=context.token_count)
    yield canvas_figures.build_heatmap(
        "pairs",
        title,
        pairs,
        tokens,
        tokens,
        limit=1,
        square=True,
        height=600,
        token_count=context.token_count,
    )
    yield Code("{}", Call(geometry.compute_cosine_similarities, hidden), comment="(layer + 1, token, token)")


def _build_pca_trajectories(
    context: ViewContext, settings: Settings, call: Call, tracked: list[int], depth_labels: list[str]
) -> Blocks:
    points, explained_variance = codegen.evaluate_cached(context, call)
    title, tokens = settings.t("inside.trajectories_title"), build_axis(context.encoding)
    rows = [
        [context.encoding.labels[position], position, depth_label, *point]
        for position, path in zip(tracked, points.tolist(), strict=True)
        for depth_label, point in zip(depth_labels, path, strict=True)
    ]
    data = {
        "title": title,
        "tokens": [tokens[position] for position in tracked],
        "points": points,
        "steps": depth_labels,
        "tokenCount": context.token_count,
    }
    yield CanvasFigure(
        title, lambda: [["token", "position", "after", "x", "y"], *rows], "pca_trajectories", "paths", data
    )
    yield caption(settings.t("inside.trajectories_caption", fraction=explained_variance))
