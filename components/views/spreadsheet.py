"""CSV downloads that open safely in a spreadsheet."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence

_NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def _escape_cell(cell: object) -> object:
    """Prefix an apostrophe to non-numeric text that a spreadsheet would run as a formula. Blank out NaN."""
    if (
        isinstance(cell, str)
        and cell.lstrip().startswith(tuple("=+-@"))
        and not _NUMBER_PATTERN.fullmatch(cell)
    ):
        return f"'{cell}"
    return "" if isinstance(cell, float) and math.isnan(cell) else cell


def to_csv(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Yield the UTF-8 encoded CSV one row at a time."""
    yield codecs.BOM_UTF8  # without the BOM, Excel decodes Chinese incorrectly
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_escape_cell, row))
        yield line.getvalue().encode()
