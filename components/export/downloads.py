"""The downloads of a page. Each file's content is generated only on request."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from bertlab.errors import InputError
from components import lessons
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, Download, Figure, RowsFactory, walk_blocks
from components.views.spreadsheet import to_csv

_MAX_NAME_PART_BYTES = 60


def build_file_name(*parts: str) -> str:
    """Join `parts` into a file name. A CSV or a chart cannot record its source, so the name does."""
    slugs = ("-".join(re.findall(r"[\w.]+", part)) for part in parts)
    truncated = (slug.encode()[:_MAX_NAME_PART_BYTES].decode(errors="ignore") for slug in slugs)
    return " ".join(filter(None, ["bertlab", *truncated]))


def get_figure_file_name(figure: Figure) -> str:
    source = figure.source or [""]
    model, _, interventions = source[-1].partition(" · ")
    return build_file_name(figure.title, model, interventions, *source[:-1])[:200]


def _generate_csv(rows: RowsFactory) -> Iterable[bytes]:
    return to_csv(rows())


def build_figure_downloads(blocks: Blocks) -> list[Download]:
    downloads: dict[str, Download] = {}
    for figure in walk_blocks(blocks):
        if isinstance(figure, Figure) and figure.rows:
            name = f"{get_figure_file_name(figure)}.csv"
            if name in downloads:
                name = f"{get_figure_file_name(figure)} {len(downloads)}.csv"
            downloads[name] = Download(
                "CSV", name, partial(_generate_csv, figure.rows), note=figure.title[:80]
            )
    return list(downloads.values())


def build_trace_downloads(context: ViewContext, settings: Settings) -> list[Download]:
    if isinstance(context.encoding_or_error, InputError):
        return []
    from components.pages.attention import explorer  # needs torch, which is loaded by now
    from components.views.figure_sources import get_source_lines

    def generate_html() -> Iterable[bytes]:
        return [explorer.export_html(context, settings, get_source_lines(context, settings)).encode()]

    return [
        Download(settings.t("export.html"), "bertlab-attention.html", generate_html),
        Download(settings.t("export.trace"), "bertlab-trace.safetensors", lambda: context.trace.file_parts()),
    ]


def build_lesson_download(label: str, steps: Sequence[lessons.Step]) -> Download:
    return Download(label, "lesson.toml", lambda: [lessons.to_toml(list(steps)).encode()])
