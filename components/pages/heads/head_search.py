"""Head search on the current input: by attention pattern, by word pair, or from a list of known heads."""

from functools import partial

from torch import Tensor

from bertlab.encoding import Word
from bertlab.heads import attention_patterns
from components.catalog import BASE, KNOWN_HEADS
from components.locales import format_head
from components.pages.heads import headlines
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, head_map
from components.views.blocks import Blocks, Button, Control, caption, detail, heading, row
from components.views.codegen import Call, Code


def build_pattern_menu(settings: Settings, has_sentence_b: bool) -> Control:
    t = settings.t
    names = [
        name
        for name in attention_patterns.PATTERN_NAMES
        if has_sentence_b or name != "other_sentence" or name == settings.heads.pattern
    ]
    return controls.menu(
        settings, "heads.pattern", t("heads.pattern"), t.get_labels("pattern.", names), width=230
    )


def build_pattern_scores(
    settings: Settings, scores: dict[str, Tensor], token_count: int, *side_controls: Control
) -> Blocks:
    """Yield the selected pattern's headline, heatmap and ranking. `side_controls` precede the ranking."""
    t, pattern = settings.t, settings.heads.pattern
    values, order = scores[pattern], "lowest" if settings.heads.lowest_first else "highest"
    order_toggle = controls.toggle(settings, "heads.lowest_first", t("heads.lowest_first"))
    yield headlines.describe_pattern(t, pattern, values, order)
    yield head_map.build_ranked_head_map(
        settings,
        "scores",
        t(f"pattern_description.{pattern}"),
        values,
        token_count,
        order,
        as_percent=pattern in attention_patterns.FRACTION_PATTERNS,
        side_blocks=[row(*side_controls, order_toggle, gap="xsmall")],
    )
    yield caption(t("heads.pattern_scores_caption", shape=tuple(values.shape)))


def build_pattern_search(context: ViewContext, settings: Settings) -> Blocks:
    yield from build_pattern_scores(settings, head_map.get_pattern_scores(context), context.token_count)
    if context.model.name == BASE:
        yield from _build_known_heads(settings)
    yield Code(
        "{}[{}]", head_map.build_pattern_call(context), settings.heads.pattern, comment="(layer, head)"
    )


def _build_known_heads(settings: Settings) -> Blocks:
    t = settings.t
    yield heading(t("heads.known_heads_title"))
    for name, known_head in KNOWN_HEADS.items():
        layer, head = known_head.head
        action = head_map.open_head(
            layer,
            head,
            a=known_head.text,
            b="",
            attention__hide_special=known_head.key != "[SEP]",
            attention__merge_words=False,
        )
        message_args = {
            "text": known_head.text,
            "query": known_head.query,
            "key": known_head.key,
            "paper_head": f"{layer + 1}-{head + 1}",
        }
        yield row(
            Button(format_head(layer, head), action, f"known-{name}"),
            detail(t("heads.known_head", description=t(f"known_head.{name}"), **message_args)),
        )
    yield caption(t("heads.known_heads_caption"))


def _find_word_index(words: list[Word], position: int) -> int:
    return next(index for index, word in enumerate(words) if position in word.positions)


def _get_word_pair(context: ViewContext, settings: Settings) -> list[int]:
    """Return the indices in `encoding.words` of the selected source and target words.

    `settings.heads.word_pair` indexes `encoding.word_parts`, so any part of a word selects that word.
    """
    words, parts, part_indices = context.encoding.words, context.encoding.word_parts, settings.heads.word_pair
    if len(part_indices) != 2 or max(part_indices) >= len(parts):
        return [len(words) - 2, 1]
    return [_find_word_index(words, parts[index].positions[0]) for index in part_indices]


def _select_word(context: ViewContext, pair_index: int, settings: Settings, word_index: int) -> Settings:
    word_pair = _get_word_pair(context, settings)
    word_pair[pair_index] = word_index
    start_positions = (context.encoding.words[index].positions[0] for index in word_pair)
    return settings.with_values(
        heads__word_pair=tuple(
            _find_word_index(context.encoding.word_parts, position) for position in start_positions
        )
    )


def build_word_pair_search(context: ViewContext, settings: Settings) -> Blocks:
    t, words, word_pair = settings.t, context.encoding.words, _get_word_pair(context, settings)
    source, target = (words[index] for index in word_pair)
    call = Call(
        attention_patterns.compute_word_attention,
        codegen.bind_trace(context),
        source.positions,
        target.positions,
    )
    weights = codegen.evaluate_cached(context, call)
    yield headlines.describe_word_pair(t, source.text, target.text, weights)
    for pair_index, name in enumerate(("from", "to")):
        yield canvas_figures.build_token_selector(
            f"link-{name}",
            t(f"heads.{name}"),
            context.encoding,
            [word_pair[pair_index]],
            partial(_select_word, context, pair_index),
            words=words,
        )
    title = t("heads.word_pair_title", source=source.text, target=target.text)
    yield head_map.build_ranked_head_map(
        settings, "links", title, weights, context.token_count, as_percent=True
    )
    yield caption(t("heads.word_pair_caption"))
    yield Code("{}", call, comment="(layer, head)")
