"""Read the sheets of an .xlsx file."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import Any

from bertlab.errors import InputError, check_choice
from bertlab.readers import files
from bertlab.readers.cells import MAX_COLUMNS, Row, format_cell, has_repeated_values

_OTHER_ARCHIVES = {"content.xml": "OpenDocument (.ods, .odt)", "word/document.xml": "Word (.docx)"}
_SAMPLE_ROWS = 50  # used to detect whether a sheet contains a table


def check_is_workbook(file: files.Upload) -> None:
    """Raise an error that names the format of a ZIP archive that is not an .xlsx file."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            entry_names = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise InputError("bad_workbook", name=file.name) from error
    if not any(entry_name.startswith("xl/") for entry_name in entry_names):
        formats = (_OTHER_ARCHIVES[entry] for entry in entry_names if entry in _OTHER_ARCHIVES)
        raise InputError("unsupported_format", name=file.name, format=next(formats, "ZIP"))


def get_sheet_names(file: files.Upload) -> list[str]:
    """Return the names of the non-empty sheets, with the likeliest data sheet first."""
    with _open_sheets(file) as sheets:
        return _rank_sheets(file.name, sheets)


def read_sheet(file: files.Upload) -> tuple[list[str], list[Row]]:
    """Return the ranked sheet names, and the rows of `file.sheet` or, by default, of the top-ranked sheet."""
    with _open_sheets(file) as sheets:
        names = _rank_sheets(file.name, sheets)
        selected = file.sheet or names[0]
        check_choice(selected, names)
        return names, list(_read_rows(sheets[selected]))


@contextmanager
def _open_sheets(file: files.Upload) -> Iterator[dict[str, Any]]:
    import openpyxl

    check_is_workbook(file)
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            files.check_unpacked_size(file.name, sum(entry.file_size for entry in archive.infolist()))
            for sheet_file in (path for path in archive.namelist() if path.startswith("xl/worksheets/sheet")):
                # Counted in the XML, since parsing so many rows would take seconds.
                files.check_row_count(
                    file.name, len(re.findall(rb"(?<!/>)</row>", archive.read(sheet_file))) - 1
                )
        workbook = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
        yield {sheet.title: sheet for sheet in workbook.worksheets}
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl
        raise InputError("bad_workbook", name=file.name) from error


def _read_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # Excel writes a carriage return as _x000D_

    sheet.reset_dimensions()  # some programs write incorrect dimensions
    # Without max_col, one empty styled cell in the last column pads its row to 16,384 cells.
    for row_number, values in enumerate(sheet.iter_rows(max_col=MAX_COLUMNS + 1, values_only=True), 1):
        values = list(values)
        while values and values[-1] is None:
            values.pop()
        row = Row(
            row_number,
            [format_cell(unescape(value) if isinstance(value, str) else value) for value in values],
        )
        if row.filled_count:
            yield row


def _rank_sheets(name: str, sheets: dict[str, Any]) -> list[str]:
    """Sort non-empty sheets: tables before notes, then visible first, labelled first and longest first."""
    sort_keys = {}
    for title, sheet in sheets.items():
        if sample := list(islice(_read_rows(sheet), _SAMPLE_ROWS)):
            table = [row.cells for row in sample if row.filled_count > 1]
            has_labels = any(map(has_repeated_values, zip_longest(*table, fillvalue="")))
            sort_keys[title] = (len(table) > 1, sheet.sheet_state == "visible", has_labels, len(table))
    if not sort_keys:
        raise InputError("empty_file", name=name)
    return sorted(sort_keys, key=sort_keys.__getitem__, reverse=True)
