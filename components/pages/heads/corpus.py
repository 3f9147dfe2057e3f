"""Head scores over a corpus: attention patterns and, for a treebank, dependency relations."""

from functools import partial

import bertlab
from bertlab.heads.corpus_scores import Corpus, HeadScores, get_text, sample_texts
from bertlab.heads.syntax import Relation
from bertlab.readers.treebanks import Treebank
from components.locales import Translator, format_head
from components.pages.heads import head_search, headlines
from components.state.settings import Settings
from components.state.uploads import UploadKind
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, head_map, notices, tasks
from components.views.blocks import (
    Blocks,
    FileStatus,
    Headline,
    Note,
    Task,
    Text,
    attach_source,
    caption,
    columns,
    detail,
    heading,
    row,
    table,
)
from components.views.canvas_figures import Bar, BarGroup
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines

CORPUS_UPLOAD = UploadKind(
    "corpus", bertlab.read_corpus, "heads.upload_corpus", "heads.corpus_help", "treebank.{}.conllu"
)
_RELATION_COLUMNS = (
    "relation",
    "count",
    "best_head",
    "accuracy",
    "chosen_head",
    "held_out",
    "offset",
    "baseline",
)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, data = settings.t, notices.get_active_data(context, settings, CORPUS_UPLOAD)
    name, corpus = notices.get_data_name(data, settings), data.content
    yield FileStatus(CORPUS_UPLOAD)
    yield from notices.report_unknown_tokens(context, settings, data.id, partial(sample_texts, corpus))
    corpus_variable = codegen.bind_file("corpus", data, bertlab.read_corpus, corpus)
    call = Call(
        bertlab.score_heads,
        codegen.bind_model(context),
        corpus_variable,
        **context.interventions.to_nondefault_keywords(),
    )
    yield Code("{}", call)
    mean_length = tasks.get_mean_token_count(context, data.id, partial(sample_texts, corpus))
    seconds = tasks.estimate_seconds(
        context, 1.15 * mean_length * len(corpus) * context.model.layer_count, mean_length
    )
    task = Task("corpus", (context.identity, context.interventions, data.id), call, t("heads.score"), seconds)
    scores, summary = (
        tasks.get_result(context, task),
        detail(t("heads.corpus_summary", name=name, count=len(corpus))),
    )
    if scores:
        yield from attach_source(
            [name, *get_source_lines(context, settings, include_sentences=False)],
            _build_results(settings, scores, corpus, summary),
        )
        yield tasks.with_result(task, scores)
        return
    if isinstance(corpus, Treebank):
        yield Headline(t("heads_headline.treebank_question"), "syntactic_head")
    else:
        yield Headline(t("heads_headline.corpus_question"), "attention_pattern")
    yield task
    description = Text("prose", [t("heads.corpus_description")])
    yield head_map.build_placeholder(
        context, settings, t("heads.corpus_scores_title"), 0, [description, summary]
    )


def _build_results(settings: Settings, scores: HeadScores, corpus: Corpus, summary: Text) -> Blocks:
    t = settings.t
    if warning := t.format_counts(
        "heads.excluded",
        unusable=scores.unusable_count,
        arcs=scores.skipped_arc_count,
        truncated=scores.truncated_count,
    ):
        yield Note(warning, "warning")
    score_selector = controls.choice(
        settings, "heads.corpus_score", t("bar.view"), t.get_labels("heads.", ("syntax", "behaviour"))
    )
    if not scores.relations or not isinstance(corpus, Treebank) or settings.heads.corpus_score == "behaviour":
        yield from head_search.build_pattern_scores(
            settings,
            scores.behaviour,
            0,
            *([score_selector] if scores.relations else []),
            head_search.build_pattern_menu(settings, has_sentence_b=False),
        )
        yield summary
        return
    selected_name = (
        settings.heads.relation
        if settings.heads.relation in scores.relations
        else next(iter(scores.relations))
    )
    relation = scores.relations[selected_name]
    titles = {
        name: f"{_format_relation(t, name)} ({result.count:,})" for name, result in scores.relations.items()
    }
    relation_menu = controls.menu(settings, "heads.relation", t("heads.relation"), titles, selected_name, 340)
    title = t(
        "heads.accuracy_title",
        relation=_format_relation(t, selected_name),
        baseline=relation.baseline,
        offset=relation.offset,
    )
    yield headlines.describe_relation(t, selected_name, relation)
    yield head_map.build_ranked_head_map(
        settings,
        "accuracy",
        title,
        relation.accuracy,
        0,
        as_percent=True,
        side_blocks=[row(score_selector, relation_menu, gap="xsmall")],
    )
    yield summary
    yield caption(t("heads.accuracy_caption"))
    yield columns(
        [1, 1], *(_build_examples(settings, relation, corpus, is_worst) for is_worst in (False, True))
    )
    yield caption(t("heads.examples_caption"))
    yield heading(t("heads.table_title"))
    yield caption(t("heads.held_out_caption"))
    rows = [
        ("", [_format_relation(t, name), *_format_relation_cells(result)])
        for name, result in scores.relations.items()
    ]
    yield table([t(f"heads.{column}") for column in _RELATION_COLUMNS], rows)


def _format_relation(t: Translator, relation: str) -> str:
    """Return the Universal Dependencies code `relation` with its translated name.

    A subtype without a translation, such as obl:agent, uses the name of its base type.
    """
    meanings = t.sections["relation"]
    meaning = meanings.get(relation.replace(":", "_")) or meanings.get(relation.partition(":")[0])
    return f"{relation} · {meaning}" if meaning else relation


def _build_examples(settings: Settings, relation: Relation, treebank: Treebank, is_worst: bool) -> Blocks:
    layer, head = relation.best

    def open_sentence(current: Settings, index: int) -> Settings:
        return head_map.open_head(
            layer, head, a=get_text(treebank[index]), b="", attention__merge_words=True
        )(current)

    rows = []
    for example in relation.examples(layer, head, is_worst):
        sentence = treebank[example.sentence]
        governor = sentence.words[sentence.heads[example.word] or 0]
        rows.append(
            Bar(f"{sentence.words[example.word]} → {governor}", example.weight, click_value=example.sentence)
        )
    title = settings.t(
        "heads.worst_sentences" if is_worst else "heads.best_sentences", layer=layer, head=head
    )
    yield canvas_figures.build_bar_chart(
        f"examples-{is_worst}", [BarGroup(title, rows)], reducer=open_sentence, as_percent=True
    )


def _format_relation_cells(relation: Relation) -> list[object]:
    best_cells = [format_head(*relation.best), f"{relation.accuracy.max():.1%}"]
    held_out_cells = (
        [format_head(*relation.chosen), f"{relation.held_out:.1%}"] if relation.chosen else ["", ""]
    )
    return [relation.count, *best_cells, *held_out_cells, f"{relation.offset:+d}", f"{relation.baseline:.1%}"]
