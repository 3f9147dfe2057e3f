"""The tab "tokens": how the text becomes token ids, and the subword algorithm's steps for one word."""

from collections.abc import Iterator, Sequence
from typing import Any

from bertlab.encoding import Encoding
from bertlab.engine.subword_algorithms import ALGORITHMS, MatchStep, MergeStep, Segmentation
from bertlab.tokenization import (
    MAX_EXPLAINED_LENGTH,
    TokenizationExplanation,
    WordExplanation,
    escape_invisible,
)
from components.catalog import EXAMPLES
from components.locales import shorten_word
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen
from components.views.blocks import Blocks, Button, CanvasFigure, Headline, caption, detail
from components.views.codegen import Code

_MAX_LABEL_LENGTH = 120  # characters
_MAX_REJECTED_CANDIDATES = 6  # drawn for one WordPiece step
_MERGE_CONTEXT_TOKENS = 14  # drawn on each side of a BPE merge

Payload = dict[str, Any]  # see widgets/tokenization.js


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, encoding = settings.t, context.encoding
    explanation = context.model.explain_tokenization(encoding)
    word = _get_selected_word(explanation, settings)
    algorithm = explanation.algorithm if explanation.algorithm in ALGORITHMS else "tokenization"
    yield Headline(_format_headline(settings, algorithm, word, encoding), algorithm)
    yield _build_pipeline_figure(context, settings, explanation, word)
    if encoding.masked_tokens:
        yield detail(t("tokenization.masked", mask=context.model.tokenizer.mask_token))
    if len(word.positions) < len(word.tokens):
        yield detail(t("tokenization.truncated", retained=len(word.positions), count=len(word.tokens)))
    if word.steps is not None:
        yield _build_steps_figure(context, settings, algorithm, word)
        yield caption(t(f"tokenization.caption_{algorithm}"), t("tokenization.caption"))
    else:
        yield detail(_explain_missing_steps(settings, word))
        yield caption(t("tokenization.caption"))
    if not settings.is_lesson_step and all(len(other.tokens) == 1 for other in explanation.words):
        action = set_values(a=EXAMPLES["pieces"].a, masked_positions=())
        yield Button(t("tokenization.try_example"), action, "split-example")
    yield Code("{}.explain_tokenization({})", codegen.bind_model(context), codegen.bind_encoding(context))


def _get_selected_word(explanation: TokenizationExplanation, settings: Settings) -> WordExplanation:
    """Return the selected token's word. Without a selection, prefer a word that is split."""
    word = next((word for word in explanation.words if settings.token in word.positions), None)
    is_default = settings.token == Settings.token and settings.embeddings.clicked_token != settings.token
    if word and (len(word.tokens) > 1 or not is_default):
        return word
    return max(explanation.words, key=lambda other: (len(other.tokens), not other.is_added, other is word))


def _select_word(settings: Settings, position: Any) -> Settings:
    settings = canvas_figures.select_token(settings, position)
    return settings.with_values(embeddings__clicked_token=settings.token)


def _format_word(word: WordExplanation) -> str:
    return escape_invisible(word.source[:_MAX_LABEL_LENGTH]) or word.format_token(word.text)


def _format_headline(settings: Settings, algorithm: str, word: WordExplanation, encoding: Encoding) -> str:
    position = word.positions[0]
    first_token = encoding.get_original_token(position) or encoding.token_infos[position]
    if word.is_added:
        finding = "added"
    elif word.exceeds_length_limit:
        finding = "too_long"
    elif len(word.tokens) > 1:
        # The other algorithms' tokens include bare word-start markers and parts of characters.
        finding = "subwords" if algorithm == "wordpiece" else "tokens"
    else:
        finding = "unknown" if first_token.role == "unk" else "whole"
    return settings.t(
        f"tokenization.headline_{finding}",
        algorithm=settings.t(f"tokenization.name_{algorithm}"),
        word=_format_word(word),
        count=len(word.tokens),
        token=word.tokens[0],
    )


def _explain_missing_steps(settings: Settings, word: WordExplanation) -> str:
    if word.is_added:
        return settings.t("tokenization.no_steps_added")
    if word.exceeds_length_limit:
        return settings.t("tokenization.no_steps_length_limit", count=len(word.text))
    if len(word.text) > MAX_EXPLAINED_LENGTH:
        return settings.t("tokenization.no_steps_long", limit=MAX_EXPLAINED_LENGTH)
    return settings.t("tokenization.no_steps_unsupported")


def _build_pipeline_figure(
    context: ViewContext, settings: Settings, explanation: TokenizationExplanation, selected: WordExplanation
) -> CanvasFigure:
    """Return the figure with one column for each word, and one for each token that the tokenizer added."""
    t, encoding = settings.t, context.encoding
    words_by_position = {position: word for word in explanation.words for position in word.positions}
    columns: list[Payload] = []
    for position, token in enumerate(encoding.token_infos):
        word = words_by_position.get(position)
        if word is None or position == word.positions[0]:
            columns.append(
                {
                    "word": word and _serialize_word(word),
                    "isSelected": word is selected,
                    "sentenceId": encoding.sentence_ids[position],
                    "tokens": [],
                }
            )
        label = word.format_token(token.token) if word else token.token
        columns[-1]["tokens"].append(
            {"label": label, "id": token.id, "position": position, "isSpecial": token.role is not None}
        )

    def iter_rows() -> Iterator[list[object]]:
        yield ["position", "sentence", "text", "normalized", "word", "token", "id"]
        for position, token in enumerate(encoding.token_infos):
            word = words_by_position.get(position)
            is_word_start = word is not None and position == word.positions[0]
            stages = [word.source, word.normalized, word.text] if word and is_word_start else [""] * 3
            yield [position, "AB"[encoding.sentence_ids[position]], *stages, token.token, token.id]

    data = {
        "title": t("tokenization.title"),
        "tokenCount": context.token_count,
        "rowLabels": t.get_labels("tokenization.row_", ("source", "normalized", "text", "tokens", "ids")),
        "columns": columns,
    }
    return CanvasFigure(t("tokenization.title"), iter_rows, "tokenization", "tokens", data, _select_word)


def _serialize_word(word: WordExplanation) -> Payload:
    def format_stage(text: str) -> str:
        return text[:_MAX_LABEL_LENGTH] + "…" * (len(text) > _MAX_LABEL_LENGTH)

    return {
        "source": format_stage(escape_invisible(word.source)),
        "normalized": format_stage(escape_invisible(word.normalized)),
        "text": format_stage(word.format_token(word.text)),
    }


def _build_steps_figure(
    context: ViewContext, settings: Settings, algorithm: str, word: WordExplanation
) -> CanvasFigure:
    t, rows = settings.t, []
    csv_rows: list[list[object]] = []
    if algorithm == "bpe":
        rows.append(_build_row(t("tokenization.start"), _build_chips(word, word.text, "plain")))
    for index, step in enumerate(word.steps or ()):
        if isinstance(step, MatchStep):
            rows.append(_build_match_row(settings, word, index, step))
            fields: dict[str, object] = {"rejected": " ".join(step.rejected), "token": step.token or ""}
        elif isinstance(step, MergeStep):
            rows.append(_build_merge_row(settings, word, step))
            fields = {"rank": step.rank, "left": step.left, "right": step.right}
        else:
            rows.append(_build_segmentation_row(settings, word, index, step))
            scores = " ".join(f"{score:.7g}" for score in step.scores)
            fields = {"tokens": " ".join(step.tokens), "scores": scores, "total": step.total}
        if not csv_rows:
            csv_rows.append(["step", *fields])
        csv_rows.append([index + 1, *fields.values()])
    title = t(f"tokenization.steps_{algorithm}", word=_format_word(word))
    data = {"title": title, "tokenCount": context.token_count, "algorithm": algorithm, "steps": rows}
    return CanvasFigure(
        title, (lambda: csv_rows) if csv_rows else None, "tokenization", "tokenization-steps", data
    )


def _build_row(label: str, chips: list[Payload], note: str = "") -> Payload:
    return {"label": label, "chips": chips, "note": note}


def _build_chips(word: WordExplanation, tokens: Sequence[str], style: str) -> list[Payload]:
    return [{"label": shorten_word(word.format_token(token)), "style": style} for token in tokens]


def _build_ellipsis(omitted_count: int) -> list[Payload]:
    return [{"label": "…", "style": "ellipsis"}] if omitted_count > 0 else []


def _build_match_row(settings: Settings, word: WordExplanation, index: int, step: MatchStep) -> Payload:
    chips = _build_chips(word, step.rejected, "rejected")
    if (omitted_count := len(chips) - _MAX_REJECTED_CANDIDATES) > 0:
        chips[2 : 3 + omitted_count] = _build_ellipsis(omitted_count)
    label = settings.t("tokenization.step", number=index + 1)
    if step.token is None:
        return _build_row(label, chips, settings.t("tokenization.no_match", token=word.tokens[0]))
    return _build_row(label, chips + _build_chips(word, [step.token], "result"))


def _build_merge_row(settings: Settings, word: WordExplanation, step: MergeStep) -> Payload:
    before, after = step.tokens[: step.index], step.tokens[step.index + 1 :]
    chips = [
        *_build_ellipsis(len(before) - _MERGE_CONTEXT_TOKENS),
        *_build_chips(word, before[-_MERGE_CONTEXT_TOKENS:], "plain"),
        *_build_chips(word, [step.tokens[step.index]], "result"),
        *_build_chips(word, after[:_MERGE_CONTEXT_TOKENS], "plain"),
        *_build_ellipsis(len(after) - _MERGE_CONTEXT_TOKENS),
    ]
    return _build_row(settings.t("tokenization.rank", rank=step.rank), chips)


def _build_segmentation_row(
    settings: Settings, word: WordExplanation, index: int, step: Segmentation
) -> Payload:
    chips = _build_chips(word, step.tokens, "plain" if index else "result")
    for chip, score in zip(chips, step.scores, strict=True):
        chip["score"] = canvas_figures.format_number(score)
    label = settings.t("tokenization.alternative" if index else "tokenization.selected")
    return _build_row(label, chips, f"= {canvas_figures.format_number(step.total)}")
