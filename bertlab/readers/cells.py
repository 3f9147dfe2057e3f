"""The row type and cell helpers that all table formats share."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_COLUMNS = 100
QUOTED = re.compile(r'"(?:[^"]|"")*+"')
SPREADSHEET_ERRORS = set(
    "#N/A #VALUE! #REF! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #CONNECT! #BUSY! "
    "#UNKNOWN! #PYTHON! #EXTERNAL! #TIMEOUT! #GETTING_DATA #ERROR!".split()
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_NESTED = re.compile(r"""\[\s*(["'{\[].*|-?\d[-\d.,\s]*|)\]|\{\s*["'][^"']*["']\s*:.*\}""", re.DOTALL)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled_count(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def format_cell(value: Any) -> str:
    """Convert a JSON or workbook `value` to the string that a CSV file would contain."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = "" if value is None else str(value)
    if not text.isascii():  # both formats can encode a lone surrogate
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_nested(cell: str) -> bool:
    """Return whether `cell` is a list or an object, in JSON's or Python's notation."""
    return bool(_NESTED.fullmatch(cell))


def unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED.fullmatch(cell) else cell


def has_repeated_values(values: Iterable[str]) -> bool:
    """Return whether `values` could be labels: at least 2 distinct ones, with a mean count of 2 or more."""
    counts = Counter(value.strip().casefold() for value in values if value.strip())
    return 2 <= len(counts) <= counts.total() / 2
