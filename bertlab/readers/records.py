"""Records with named fields: JSON objects, and their conversion to table rows."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from bertlab.errors import InputError
from bertlab.readers import files
from bertlab.readers.cells import MAX_COLUMNS, Row, format_cell

_JSON_START = re.compile(r'\s*+\[?\s*+(\{\s*+("[^"]*+"\s*+:|$)|\[\s*+("|$))|\s*+\[\s*+$')
_BETWEEN_RECORDS = re.compile(r"[\s,]*+")


class Record(NamedTuple):
    line: int  # in a Parquet file, the row number
    fields: dict[str, Any]


def is_json(lines: list[str]) -> bool:
    return any(_JSON_START.match(line) for line in islice(filter(str.strip, lines), 3))


def parse_json(name: str, lines: list[str]) -> list[Record]:
    """Return the objects of a JSON array, of JSON Lines, or of concatenated JSON documents."""
    records = []
    for line, value in _parse_json_values(name, "\n".join(lines)):
        if not isinstance(value, dict):
            raise InputError("bad_json", name=name, line=line)
        records.append(Record(line, value))
        files.check_row_count(name, len(records))
    return records


def get_rows(name: str, records: list[Record]) -> Iterator[Row]:
    """Yield the field names, then one row for each record."""
    keys: dict[str, None] = {}
    for line, fields in records:
        keys |= dict.fromkeys(fields)
        if len(keys) > MAX_COLUMNS:
            raise InputError("too_many_columns", name=name, line=line, limit=MAX_COLUMNS)
    if len(records) == 1 and any(isinstance(value, list | dict) for value in records[0].fields.values()):
        raise InputError("nested_json", name=name)
    yield Row(0, list(map(format_cell, keys)))
    for line, fields in records:
        yield Row(line, [format_cell(unwrap_singleton(fields.get(key))) for key in keys])


def unwrap_singleton(value: Any) -> Any:
    """Return the scalar in a list of at most one, which is how annotation tools export a single label."""
    if (
        isinstance(value, list)
        and len(value) <= 1
        and not any(isinstance(item, list | dict) for item in value)
    ):
        return value[0] if value else None
    return value


def _parse_json_values(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value). Values that share a line get consecutive numbers, starting from it."""
    decoder = json.JSONDecoder(strict=False, parse_int=str, parse_constant=lambda _: None)
    text = text.rstrip()
    if text.lstrip().startswith("[") and text.endswith("]"):
        text = text.replace("[", " ", 1)[:-1]
    start = end = record_line = 0
    line = 1
    while (separator := _BETWEEN_RECORDS.match(text, end)) and separator.end() < len(text):
        line += text.count("\n", start, separator.end())
        start = separator.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError("bad_json", name=name, line=line) from error
        record_line = max(line, record_line + 1)
        yield record_line, value
