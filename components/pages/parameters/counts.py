"""The parameter counts of a loaded model: a treemap, a summary and a table."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from bertlab.model import Model
from bertlab.palette import COLOURS, PARAMETER_COLOURS
from bertlab.parameters import ParameterRow
from components.catalog import BASE, CHINESE, LARGE, MODELS
from components.locales import Translator
from components.views.blocks import Blocks, CanvasFigure, Headline, caption, heading, table

_PUBLISHED_COUNTS = {BASE: "110M", LARGE: "340M"}  # as Google rounds them
_TableRow = tuple[str, list[object]]


def build_headline(model: Model, t: Translator) -> Headline:
    """Return the backbone's parameter count, and the fraction in its largest part."""
    counts = model.count_parameters()
    by_part = {"embeddings": counts.count_section("embeddings")} | {
        block: sum(row.count for row in counts.rows if row.block == block)
        for block in ("attention", "feed_forward")
    }
    part = max(by_part, key=by_part.__getitem__)
    text = t(f"parameters.headline_{part}", count=counts.backbone, fraction=by_part[part] / counts.backbone)
    return Headline(text, "parameter")


def _format_part_name(row: ParameterRow, t: Translator) -> str:
    return row.part if row.section == "heads" else t(f"part.{row.part}")


def _iter_treemap_path(row: ParameterRow, t: Translator) -> Iterator[tuple[str, str]]:
    """Yield (label, colour key) for each node down to `row`. An empty key inherits the parent's colour."""
    yield t(f"section.{row.section}"), row.section
    if row.layer is not None:
        yield t("parameters.layer", layer=row.layer), ""
    if row.block:
        yield t(f"section.{row.block}"), row.block
    if row.section != row.part:
        yield _format_part_name(row, t), row.part if row.layer is None else ""
    yield f"{t(f'parameters.{row.kind}')} {' × '.join(map(str, row.shape))}", ""


def build_treemap(model: Model, t: Translator) -> Blocks:
    counts: Counter[tuple[str, ...]] = Counter({(model.name,): model.count_parameters().total})
    colours: dict[tuple[str, ...], str] = {(model.name,): COLOURS["muted"][0]}
    for row in model.count_parameters().rows:
        path: tuple[str, ...] = (model.name,)
        for label, colour in _iter_treemap_path(row, t) if row.count else ():
            colours[*path, label] = PARAMETER_COLOURS.get(colour, colours[path])
            path = (*path, label)
            counts[path] += row.count
    indices, total = {path: index for index, path in enumerate(counts)}, model.count_parameters().total
    nodes = [
        {
            "label": path[-1],
            "value": count,
            "text": f"{count:,}",
            "percentText": f"{count / total:.1%}",
            "parent": indices.get(path[:-1]),
            "colour": colours[path],
        }
        for path, count in counts.items()
    ]
    rows = [
        [str(indices[path]), str(indices.get(path[:-1], "")), path[-1], count]
        for path, count in counts.items()
    ]
    title, header = t("parameters.count"), ["id", "parent", "part", "parameters"]
    data = {"title": title, "nodes": nodes, "height": 460, "hint": t("parameters.treemap_hint")}
    yield CanvasFigure(title, lambda: [header, *rows], "treemap", "treemap", data)
    yield caption(t("parameters.treemap_caption"))


def build_summary(model: Model, t: Translator) -> Blocks:
    counts = model.count_parameters()
    table_rows: list[_TableRow] = []
    for name in ("embeddings", "layers", "final_norm", "pooler"):
        if counts.count_section(name):
            table_rows.append(("", [t(f"section.{name}"), counts.count_section(name)]))
    table_rows.append(("strong", [t("parameters.backbone"), counts.backbone]))
    for kind in dict.fromkeys(row.block for row in counts.rows if row.section == "heads"):
        table_rows.append(
            ("", [t(f"section.{kind}"), sum(row.count for row in counts.rows if row.block == kind)])
        )
    table_rows.append(("strong", [t("parameters.total"), counts.total]))
    yield table([t("parameters.part"), t("parameters.count")], table_rows)
    yield caption(*_iter_notes(model, t))


def _iter_notes(model: Model, t: Translator) -> Iterator[str]:
    counts = model.count_parameters()
    if model.name in _PUBLISHED_COUNTS:
        yield t("parameters.published", quoted=_PUBLISHED_COUNTS[model.name], count=counts.backbone)
    if model.name == CHINESE:
        base = MODELS[BASE].architecture
        vocab_difference = base.vocab - model.config.vocab_size
        yield t(
            "parameters.published_chinese",
            count=counts.backbone,
            base_count=base.backbone,
            vocabulary_difference=vocab_difference,
            hidden=base.hidden,
        )
    if any(row.block == "other" for row in counts.rows):
        yield t("parameters.other_weights")
    if counts.unused_pooler:
        yield t("parameters.unused_pooler", count=counts.unused_pooler)
    if (
        stored_layer_count := len({row.layer for row in counts.rows if row.section == "layers"})
    ) < model.layer_count:
        yield t("parameters.shared", layers=model.layer_count, stored=stored_layer_count)
    if any(row.is_tied for row in counts.rows):
        yield t("parameters.tied")
    if "pooler" not in model.encoder.parts:
        yield t("parameters.no_pooler")
    yield t("parameters.memory", megabytes=counts.nbytes / 1e6, half_precision_megabytes=counts.nbytes / 2e6)


def build_module_table(model: Model, t: Translator) -> Blocks:
    header = [t(f"parameters.{name}") for name in ("part", "shape", "formula", "each", "copies", "count")]
    yield heading(t("parameters.table_title"))
    yield table(header, list(_iter_module_rows(model, t)), text_column_count=3)
    yield caption(t("parameters.symbols_caption"))


def _iter_module_rows(model: Model, t: Translator) -> Iterator[_TableRow]:
    """Yield one table row per module. A module that repeats across layers shares one row."""
    counts = model.count_parameters()
    sections: dict[str, Counter[tuple[str, str, str, int]]] = {}  # copy count per module
    for (section, _, block, _), group in groupby(
        counts.rows, lambda row: (row.section, row.layer, row.block, row.part)
    ):
        rows = list(group)
        formula = " + ".join(
            t("parameters.tied_row", formula=r.formula) if r.is_tied else r.formula for r in rows
        )
        module = (
            _format_part_name(rows[0], t),
            ", ".join(str(row.shape) for row in rows),
            formula,
            sum(row.count for row in rows),
        )
        sections.setdefault(str(block) if section == "heads" else section, Counter())[module] += 1
    for title, modules in sections.items():
        total = sum(per_copy * copies for (*_, per_copy), copies in modules.items())
        copy_counts = set(modules.values())
        per_layer = (
            [total // min(copy_counts), min(copy_counts)]
            if title == "layers" and len(copy_counts) == 1
            else ["", ""]
        )
        yield "strong", [t(f"section.{title}"), "", "", *per_layer, total]
        for (*description, per_copy), copies in modules.items():
            yield "indented", [*description, per_copy, copies, per_copy * copies]
    yield "strong", [t("parameters.total"), "", "", "", "", counts.total]
