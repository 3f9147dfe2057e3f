"""The selected token beside itself at another position and in the other sentence."""

from functools import partial

import torch
from torch import Tensor

from components.pages.embeddings import embedding_sum
from components.runtime import compute
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, CanvasFigure, caption, heading
from components.views.canvas_figures import format_number

_POSITION_OFFSET = 10


def _choose_other_rows(context: ViewContext, rows: dict[str, int]) -> dict[str, int]:
    """Return an alternative to `rows` in the position table and the segment table, where there is one."""
    encoder, position_count = context.model.encoder, context.model.max_tokens
    other_rows = {}
    if "position" in rows:
        position = rows["position"] - encoder.first_position + min(_POSITION_OFFSET, position_count // 2)
        other_rows["position"] = encoder.first_position + position % position_count
    if "segment" in rows and encoder.parts["segment"].num_embeddings > 1:
        other_rows["segment"] = 0 if rows["segment"] else 1
    return other_rows


def _embed_rows(context: ViewContext, row_indices: dict[str, list[int]]) -> dict[str, Tensor]:
    """Return the embedding stages, each (column, hidden), for explicit rows of each table."""
    parts = context.model.encoder.parts
    stages = {part: parts[part].weight[indices] for part, indices in row_indices.items()}
    for part in stages.keys() & context.interventions.without:
        stages[part] = torch.zeros_like(stages[part])
    stages["sum"] = torch.stack(list(stages.values())).sum(dim=0)
    stages["normalized"] = parts["embedding_norm"](stages["sum"])
    return {stage: values.cpu() for stage, values in stages.items()}


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, label = settings.t, context.encoding.labels[settings.token]
    rows = {part: indices[settings.token] for part, indices in embedding_sum.get_row_indices(context).items()}
    other_rows = _choose_other_rows(context, rows)
    if not other_rows:
        return
    variants = [rows, *(rows | {part: index} for part, index in other_rows.items())]
    row_indices = {part: [variant[part] for variant in variants] for part in rows}
    stages = compute.run_on_compute_thread(partial(_embed_rows, context, row_indices))
    similarities = torch.cosine_similarity(stages["normalized"][1:], stages["normalized"][:1]).tolist()

    notes = [t("embeddings.contrast_original")]
    if "position" in other_rows:
        notes.append(t("embeddings.contrast_position", position=other_rows["position"]))
    if "segment" in other_rows:
        notes.append(t("embeddings.contrast_segment", sentence="AB"[other_rows["segment"]]))
    title = t("embeddings.contrast_title", token=label)
    data = embedding_sum.build_payload(context, settings, row_indices, stages) | {
        "title": title,
        "hint": t("embeddings.contrast_hint"),
        "tokens": [{"label": label, "sentenceId": variant.get("segment")} for variant in variants],
        "tokensTitle": t("embeddings.row_tokens"),
        "notes": notes,
        "notesTitle": "",
        "changedStages": [None, *other_rows],
        "similarities": ["", *map(format_number, similarities)],
        "similaritiesTitle": t("embeddings.cosine"),
        "similarityDefinition": t("definition.cosine_similarity"),
    }

    def get_csv_rows() -> list[list[object]]:
        labels = [f"{label} ({note})" for note in notes]
        header, *vector_rows = embedding_sum.iter_csv_rows(labels, stages)
        padding = [""] * (len(header) - 3)
        pairs = zip(labels[1:], similarities, strict=True)
        return [header, *vector_rows, *(["cosine", *pair, *padding] for pair in pairs)]

    yield heading(title)
    yield CanvasFigure(title, get_csv_rows, "embeddings", "embedding-contrast", data)
    yield caption(t("embeddings.contrast_caption", width=stages["sum"].shape[1]))
