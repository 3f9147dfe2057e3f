"""Token + segment + position = sum → LayerNorm, laid out as in Figure 2 of the BERT paper."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from torch import Tensor

from bertlab.interventions import EMBEDDING_PARTS
from bertlab.visualization.payloads import build_axis
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, CanvasFigure, Control, Group, Headline, caption, row

_MAX_DISPLAYED_DIMENSIONS = 8
_TABLE_SYMBOLS = {"token": "E", "segment": "S", "position": "P"}
_DROPOUT_CONFIG_KEYS = ("hidden_dropout_prob", "embedding_dropout", "dropout")
_WIDGET_STRING_KEYS = ("rounding", "previous_tokens", "next_tokens")


def get_row_indices(context: ViewContext) -> dict[str, list[int]]:
    """Return the row that each token selects, for each embedding table that the model has."""
    indices = {
        "token": context.encoding.ids,
        "segment": context.encoding.segment_ids,
        "position": context.get_trace(0).position_ids,
    }
    return {part: rows for part, rows in indices.items() if part in context.model.encoder.parts}


def _format_lookup(part: str, index: int) -> str:
    return f"{_TABLE_SYMBOLS[part]}[{index}]"


def build_headline(context: ViewContext, settings: Settings) -> Headline:
    lookups = [
        _format_lookup(part, indices[settings.token])
        for part, indices in get_row_indices(context).items()
        if part not in context.interventions.without
    ]
    text = settings.t(
        f"embeddings.headline_sum_{len(lookups)}",
        token=context.encoding.labels[settings.token],
        lookups=" + ".join(lookups),
    )
    return Headline(text, "embedding")


def build_payload(
    context: ViewContext, settings: Settings, row_indices: dict[str, list[int]], stages: dict[str, Tensor]
) -> dict[str, Any]:
    """Return the rows that embeddings.js draws. Each tensor in `stages` is (column, hidden)."""
    t = settings.t

    def describe_table(part: str) -> dict[str, Any]:
        description: dict[str, Any] = {"definition": t(f"definition.{part}_embedding")}
        if part not in row_indices:
            return description | {"absentText": t(f"embeddings.absent_{part}")}
        row_count, width = context.model.encoder.parts[part].weight.shape
        is_ablated = part in context.interventions.without
        return description | {
            "subtitle": t("embeddings.table_shape", symbol=_TABLE_SYMBOLS[part], rows=row_count, width=width),
            "isAblated": is_ablated,
            "lookups": [
                t("embeddings.ablated") if is_ablated else _format_lookup(part, index)
                for index in row_indices[part]
            ],
        }

    rows = {part: describe_table(part) for part in _TABLE_SYMBOLS} | {
        "sum": {"definition": t("embeddings.sum_definition")},
        "normalized": {"definition": t("definition.layer_norm")},
    }
    return {
        "tokenCount": context.token_count,
        "rows": [{"stage": stage, "title": t(f"embeddings.row_{stage}")} | rows[stage] for stage in rows],
        "values": {stage: values[:, :_MAX_DISPLAYED_DIMENSIONS] for stage, values in stages.items()},
        "dimensionLabels": [
            t("embeddings.dimension", index=index) for index in range(_MAX_DISPLAYED_DIMENSIONS)
        ],
        "strings": t.get_labels("embeddings.", _WIDGET_STRING_KEYS),
    }


def iter_csv_rows(labels: Sequence[str], stages: dict[str, Tensor]) -> Iterator[list[object]]:
    """Yield every dimension of every stage, with a row for each of `labels`."""
    yield ["vector", "token", *range(stages["sum"].shape[1])]
    for stage, values in stages.items():
        yield from ([stage, label, *vector.tolist()] for label, vector in zip(labels, values, strict=True))


def _handle_message(settings: Settings, message: dict[str, Any]) -> Settings:
    if message.get("opensTokenization"):
        return settings.with_values(embeddings__tab="tokens")
    return settings.with_values(
        token=abs(int(message["token"])), embeddings__center_token=abs(int(message["centerToken"]))
    )


def build_figure(context: ViewContext, settings: Settings) -> CanvasFigure:
    t, encoding, stages = settings.t, context.encoding, context.get_trace(0).embeddings.to_dict()
    title = t("embeddings.sum_title")
    data = build_payload(context, settings, get_row_indices(context), stages) | {
        "title": title,
        "hint": t("embeddings.sum_hint"),
        "tokens": build_axis(encoding),
        "tokensTitle": t("embeddings.row_tokens"),
        "notes": list(map(str, encoding.ids)),
        "notesTitle": t("embeddings.row_ids"),
        "texts": encoding.texts,
        "textsTitle": t("embeddings.row_text"),
        "tokenSpans": [[token.sentence, *token.span] for token in encoding.token_infos],
        "selectedToken": settings.token,
        "centerToken": settings.embeddings.center_token,
    }
    if not (settings.is_lesson_step or settings.visible_blocks):  # a step may lack the links' targets
        data["tokenizationLink"] = t("embeddings.tokenization_link")
        data["vectorsLink"] = t(
            "embeddings.vectors_link", width=stages["sum"].shape[1], token=encoding.labels[settings.token]
        )
    get_rows = partial(iter_csv_rows, encoding.labels, stages)
    return CanvasFigure(title, get_rows, "embeddings", "embedding-view", data, _handle_message)


def _toggle_embedding(part: str, settings: Settings, is_enabled: bool) -> Settings:
    ablated = set(settings.without) - {part} if is_enabled else {*settings.without, part}
    return settings.with_values(without=tuple(sorted(ablated, key=EMBEDDING_PARTS.index)))


def build_toggles(context: ViewContext, settings: Settings) -> Group:
    toggles = [
        Control(
            "toggle",
            f"use-{part}",
            settings.t(f"part.{part}"),
            part not in settings.without,
            partial(_toggle_embedding, part),
        )
        for part in EMBEDDING_PARTS
        if part in context.model.encoder.parts
    ]
    return row(*toggles, caption(settings.t("embeddings.ablation_hint")))


def build_explanation(context: ViewContext, settings: Settings) -> Blocks:
    t, encoder = settings.t, context.model.encoder
    config, width = encoder.config, encoder.parts["token"].embedding_dim
    lookup = _format_lookup("token", token_id := context.encoding.ids[settings.token])
    lines = [t("embeddings.sum_caption", lookup=lookup, index=token_id, width=width)]
    if dropout := next(getattr(config, name) for name in _DROPOUT_CONFIG_KEYS if hasattr(config, name)):
        lines.append(t("embeddings.dropout", rate=dropout))
    if "projection" in encoder.parts:
        lines.append(t("embeddings.projection", width=width, hidden=config.hidden_size))
    if encoder.first_position:
        lines.append(t("embeddings.first_position", first=encoder.first_position))
    yield caption(*lines)
