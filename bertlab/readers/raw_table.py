"""Read a table in any format into rectangular rows of strings with line numbers."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest

from bertlab.errors import InputError, warn
from bertlab.readers import delimited, files, label_lines, records, xlsx
from bertlab.readers.cells import MAX_COLUMNS, Row
from bertlab.readers.formats import open_document


@dataclass(frozen=True)
class RawTable:
    name: str
    rows: list[Row]  # all of one width, with no empty row, empty column or title line
    has_header: bool = False  # True if the format guarantees that the first row is a header
    sheet: str | None = None


def read_raw_table(file: files.Upload) -> RawTable:
    document, name = open_document(file, "table"), file.name
    match document.format:
        case "xlsx":
            sheet_names, rows = xlsx.read_sheet(file)
            if len(sheet_names) > 1 and not file.sheet:
                warn("sheet_inferred", name=name, sheet=sheet_names[0], others=", ".join(sheet_names[1:]))
            return RawTable(name, _normalize_rows(name, rows), sheet=file.sheet or sheet_names[0])
        case "records":
            return RawTable(
                name, _normalize_rows(name, records.get_rows(name, document.records)), has_header=True
            )
        case "fasttext":
            return RawTable(
                name, _normalize_rows(name, label_lines.parse_fasttext(name, document.lines)), has_header=True
            )
        case "label_prefix":
            return RawTable(
                name,
                _normalize_rows(name, label_lines.parse_label_prefixes(name, document.lines)),
                has_header=True,
            )
    return RawTable(name, _normalize_rows(name, delimited.parse_rows(name, document.lines)))


def _normalize_rows(name: str, raw_rows: Iterable[Row]) -> list[Row]:
    rows = []
    for row in raw_rows:
        if len(row.cells) > MAX_COLUMNS and any(row.cells[MAX_COLUMNS:]):
            raise InputError("too_many_columns", name=name, line=row.line, limit=MAX_COLUMNS)
        if any(map(str.strip, row.cells)):
            # Interned, since a wide table has millions of short cells that repeat.
            rows.append(Row(row.line, list(map(sys.intern, row.cells[:MAX_COLUMNS]))))
            files.check_row_count(name, len(rows) - 1)
    if not rows:
        raise InputError("empty_file", name=name)
    return trim_rows(rows)


def trim_rows(rows: list[Row]) -> list[Row]:
    """Drop title lines (a single non-empty cell above wider rows) and completely empty columns."""
    rows = rows[next((index for index, row in enumerate(rows[:10]) if row.filled_count > 1), 0) :]
    by_column = zip_longest(*(row.cells for row in rows), fillvalue="")
    used_columns = [column for column, cells in enumerate(by_column) if any(map(str.strip, cells))]
    if used_columns == list(range(len(used_columns))) and all(
        len(row.cells) == len(used_columns) for row in rows
    ):
        return rows
    return [Row(line, [cells[c] if c < len(cells) else "" for c in used_columns]) for line, cells in rows]
