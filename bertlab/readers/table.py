"""Read texts and their labels from a table file."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from bertlab.encoding import MAX_CHARACTERS, is_blank
from bertlab.errors import InputError, check_type, format_list, warn
from bertlab.readers import files, titles
from bertlab.readers.cells import SPREADSHEET_ERRORS, Row, is_nested
from bertlab.readers.column_inference import (
    Columns,
    count_summary_rows,
    drop_title_rows,
    infer_columns,
    warn_of_unused_text,
)
from bertlab.readers.labels import find_missing_markers, find_multi_labels, merge_spellings
from bertlab.readers.raw_table import RawTable, read_raw_table

_MAX_SKIPPED_FRACTION = 0.2  # skipping a larger fraction of the rows triggers a warning


@dataclass(frozen=True, repr=False)
class Table:
    texts: list[str]
    labels: list[str]
    seconds: list[str] | None = None
    lines: list[int] = field(default_factory=list)  # each row's line number in the source file
    columns: Columns | None = None
    # Reason by line number: "no_text", "no_label", "too_long", "nested" or "summary"
    skipped: dict[int, str] = field(default_factory=dict)
    sheet: str | None = None  # of a workbook

    def __repr__(self) -> str:
        label_count = len(set(self.labels))
        return f"<Table of {len(self.texts):,} rows and {label_count} labels, {len(self.skipped)} left out>"


@files.disable_gc()
def read_table(
    source: files.Source,
    columns: Columns | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    keep_labels: Collection[str] = (),
) -> Table:
    """Read CSV, TSV, .xlsx, Parquet, JSON, fastText, or lines that start with their label.

    `columns`, `encoding` and `sheet` are inferred unless given. A warning names each label that is dropped as
    a missing value or merged with another spelling; those in `keep_labels` stay as they are.
    """
    file = files.read_source(source, encoding, sheet, keep_labels)
    raw_table = read_rows(file)
    if columns is not None:
        return select_columns(raw_table, columns, file.keep_labels)
    columns, error = infer_columns(raw_table)
    if error:
        raise error
    table = select_columns(raw_table, columns, file.keep_labels)
    warn_of_unused_data(raw_table, table)
    return table


@files.disable_gc()
def read_rows(file: files.Upload) -> RawTable:
    return drop_title_rows(read_raw_table(file))


def warn_of_unused_data(raw_table: RawTable, table: Table) -> None:
    """Warn of signs that other columns were meant: unused text, or many skipped rows."""
    assert table.columns
    warn_of_unused_text(raw_table, table.columns)
    row_count = len(table.texts) + len(table.skipped)
    if len(table.skipped) > _MAX_SKIPPED_FRACTION * row_count:
        warn("many_rows_skipped", name=raw_table.name, count=len(table.skipped), rows=row_count)


def _check_single_labels(
    raw_table: RawTable, rows: list[Row], columns: Columns, labels: Counter[str]
) -> None:
    """Raise an error if a row has several labels, or a list or an object as its label."""
    # Under a title such as "score", "4,5" has a decimal comma.
    is_score = (
        columns.header and titles.normalize_title(raw_table.rows[0].cells[columns.label]) in titles.SCORE
    )
    multi_labels = set() if is_score else find_multi_labels(labels)
    invalid_labels = multi_labels or set(filter(is_nested, labels))
    for line, cells in rows if invalid_labels else ():
        if (label := cells[columns.label].strip()) in invalid_labels:
            count = sum(labels[invalid] for invalid in invalid_labels)
            if multi_labels:
                raise InputError(
                    "multi_label_rows", name=raw_table.name, line=line, value=label[:40], count=count
                )
            raise InputError("nested_value", name=raw_table.name, line=line, value=label[:40])


@files.disable_gc()
def select_columns(raw_table: RawTable, columns: Columns, keep_labels: Collection[str] = ()) -> Table:
    check_type(columns, Columns, "bertlab.Columns")
    indices = [index for index in (columns.text, columns.label, columns.second) if index is not None]
    if len(set(indices)) < len(indices) or not set(indices) <= set(range(len(raw_table.rows[0].cells))):
        raise InputError("bad_columns", count=len(raw_table.rows[0].cells))
    data_end = len(raw_table.rows) - count_summary_rows(raw_table.rows)
    rows = raw_table.rows[columns.header : data_end]
    label_counts = Counter(row.cells[columns.label].strip() for row in rows)
    _check_single_labels(raw_table, rows, columns, label_counts)
    missing = find_missing_markers(label_counts) - set(keep_labels)

    usable, skipped, nested_texts = [], {}, []
    for line, cells in rows:
        text, label, *second = (cells[index].strip() for index in indices)
        if any(is_blank(cell) or cell in SPREADSHEET_ERRORS for cell in (text, *second)):
            skipped[line] = "no_text"
        elif is_blank(label) or label in missing:
            skipped[line] = "no_label"
        elif nested := next(filter(is_nested, (text, *second)), None):
            skipped[line] = "nested"
            nested_texts.append((line, nested))
        elif len(text) + sum(map(len, second)) > MAX_CHARACTERS:
            skipped[line] = "too_long"
        else:
            usable.append((line, text, " ".join(label.split()), *second))
    skipped |= {row.line: "summary" for row in raw_table.rows[data_end:]}
    if len(nested_texts) > len(usable):
        raise InputError(
            "nested_value", name=raw_table.name, line=nested_texts[0][0], value=nested_texts[0][1][:40]
        )
    if missing:
        counts = format_list([f"“{label}” × {label_counts[label]:,}" for label in sorted(missing)])
        warn("labels_dropped", name=raw_table.name, counts=counts, labels=sorted(missing))
    if not usable:
        raise InputError("no_usable_rows" if skipped else "empty_file", name=raw_table.name)
    lines, texts, labels, *seconds = map(list, zip(*usable, strict=True))
    canonical = merge_spellings(raw_table.name, labels, keep_labels)
    return Table(
        texts=texts,
        labels=[canonical[label] for label in labels],
        seconds=seconds[0] if seconds else None,
        lines=lines,
        columns=columns,
        skipped=skipped,
        sheet=raw_table.sheet,
    )
