"""An ablation sweep averaged over minimal pairs."""

from difflib import SequenceMatcher
from functools import partial

import bertlab
from bertlab.encoding import sample_evenly
from bertlab.errors import InputError
from bertlab.heads.minimal_pairs import PairSweep, partition_pairs
from bertlab.readers.files import Upload
from bertlab.readers.pairs import Pair
from components.pages.heads import headlines
from components.pages.heads.ablation import build_ablation_selector
from components.pages.heads.sweeps import estimate_sweep_seconds
from components.state.page_settings import SAMPLE_SIZE_RANGE
from components.state.settings import Settings
from components.state.uploads import UploadKind
from components.state.view_context import ViewContext
from components.views import codegen, controls, head_map, notices, tasks
from components.views.blocks import (
    Blocks,
    FileMenu,
    FileStatus,
    Headline,
    Task,
    Text,
    attach_source,
    caption,
    detail,
    stack,
)
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines

_PAIRS_VALIDATED_PER_SECOND = 1000


def _is_minimal_pair(pair: Pair) -> bool:
    return bool(pair.good) and SequenceMatcher(None, pair.good[:200], pair.bad[:200]).ratio() > 0.6


def _read_minimal_pairs(file: Upload) -> list[Pair]:
    """Read the pairs in `file`. Raise `InputError` if none of the first 200 has two similar sentences.

    Any two-column table parses, so only the content distinguishes minimal pairs from other data.
    """
    pairs = bertlab.read_pairs(file)
    if not any(map(_is_minimal_pair, pairs[:200])):
        raise InputError("not_minimal_pairs", name=file.name)
    return pairs


PAIRS_UPLOAD = UploadKind(
    "pairs", _read_minimal_pairs, "heads.upload_pairs", "heads.pairs_help", "pairs.{}.tsv"
)


def build_controls(settings: Settings) -> Blocks:
    t = settings.t
    sample_size_input = controls.number_input(
        settings, "heads.sample_size", t("heads.sample"), SAMPLE_SIZE_RANGE
    )
    yield FileMenu(PAIRS_UPLOAD)
    yield stack([build_ablation_selector(settings), sample_size_input], "popover", label=t("bar.options"))


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, data = settings.t, notices.get_active_data(context, settings, PAIRS_UPLOAD)
    name, pairs = notices.get_data_name(data, settings), data.content
    yield FileStatus(PAIRS_UPLOAD)

    def get_sample_texts() -> list[str]:
        return [pair.good for pair in sample_evenly(pairs)]

    yield from notices.report_unknown_tokens(context, settings, data.id, get_sample_texts)
    context.model.get_output_head("masked_word")
    seconds = len(pairs) / _PAIRS_VALIDATED_PER_SECOND
    validation_task = Task(
        "usable",
        (context.identity, data.id),
        partial(partition_pairs, context.model, pairs),
        t("heads.filter_pairs"),
        seconds,
        is_automatic=True,
        has_cache_notice=False,
    )
    if not (partition := tasks.get_result(context, validation_task)):
        yield headlines.describe_pairs(t, None)
        yield validation_task
        return
    yield tasks.with_result(validation_task, partition)
    usable, skipped = partition
    summary = detail(t("heads.pairs_summary", name=name, usable=len(usable), count=len(pairs)))

    def build_result(result: PairSweep) -> Blocks:
        heatmap = head_map.build_ranked_head_map(
            settings, "pairs", t("heads.pairs_title"), result.change, 0, "largest", result.margin
        )
        yield from attach_source(
            [name, *get_source_lines(context, settings, include_sentences=False)], [heatmap]
        )
        significant_count = int((result.change.abs() > result.margin).sum())
        yield caption(
            t(
                "heads.pairs_caption",
                pair_count=result.pair_count,
                accuracy=result.accuracy,
                significant_count=significant_count,
                head_count=result.change.numel(),
            )
        )

    if sample_size := min(settings.heads.sample_size, len(usable)):
        options = context.interventions.to_nondefault_keywords() | {
            "limit": sample_size,
            "ablation": settings.ablation,
        }
        call = Call(
            bertlab.sweep_pairs,
            codegen.bind_model(context),
            codegen.bind_file("pairs", data, bertlab.read_pairs, usable),
            **options,
        )
        yield Code("{}.change", call, comment="(layer, head)")
        seconds += sample_size * estimate_sweep_seconds(
            context, tasks.get_mean_token_count(context, data.id, get_sample_texts)
        )
        task = Task(
            "pairs",
            (context.identity, data.id, repr(call)),
            call,
            t("heads.sweep_pairs", count=sample_size),
            seconds,
            build_result,
        )
        result = tasks.get_result(context, task)
        yield headlines.describe_pairs(t, result)
        yield tasks.with_result(task, result)
        if result:
            yield from build_result(result)
            yield summary
        elif not tasks.is_running(context, task):
            description = Text("prose", [t("heads.pairs_description")])
            yield head_map.build_placeholder(
                context, settings, t("heads.pairs_title"), 0, [description, summary]
            )
    else:
        yield Headline(t("heads_headline.pairs_unusable"), "minimal_pair")
        yield summary
    yield from notices.report_skipped_lines(settings, t("heads.unusable"), skipped)
