"""Parse rows whose cells are delimited by commas, semicolons or tabs."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from bertlab.encoding import HAN_PATTERN
from bertlab.errors import InputError
from bertlab.readers.cells import QUOTED, Row, unquote
from bertlab.readers.files import MAX_BYTES
from bertlab.readers.titles import MAX_TITLE_ROWS, is_table_header

_SAMPLE_SIZE = 300  # lines used to detect the separator
_UNSUPPORTED_SEPARATOR = re.compile(r"[_!|:#@^~=]{2,}|[|\x01]")
_NOT_A_LABEL = re.compile(r"[.!?。！？]$|\d[/.-]\d+[/.-]\d")  # a sentence's end, or a date
_QUOTED_TAB_CELL = re.compile(rf"(?<![^\t\n]){QUOTED.pattern}(?![^\t\n])")

# By default, a long cell raises the same error as an unclosed quote. `csv` has no per-reader limit.
csv.field_size_limit(max(MAX_BYTES, csv.field_size_limit()))


def parse_rows(name: str, lines: list[str]) -> Iterator[Row]:
    separator = _detect_separator(lines)
    # A title line may contain the separator too, so a known header below it sets the width.
    expects_header = _has_known_header(lines, separator)
    width = 0
    for row in _parse_tsv_rows(name, lines) if separator == "\t" else _parse_csv_rows(name, lines, separator):
        if not width and (is_table_header(row.cells) if expects_header else row.filled_count > 1):
            width = len(row.cells)
        if width and any(cell.strip() for cell in row.cells[width:]):
            raise InputError(
                "too_many_cells", name=name, line=row.line, actual=len(row.cells), expected=width
            )
        yield row


def get_table_evidence(lines: list[str]) -> Literal["strong", "weak", "none"]:
    """Rate the evidence that `lines` are a delimited table. "weak" also fits prose that has commas."""
    separator = _detect_separator(lines)
    all_rows = _sample_rows(lines, separator)
    if _has_known_header(lines, separator):
        return "strong"
    split_rows = [cells for cells in all_rows if sum(map(bool, cells)) > 1]
    if len(split_rows) <= len(all_rows) / 2:
        return "none"
    if separator == "\t":
        return "strong"
    edge_columns = ([cells[index].strip() for cells in split_rows] for index in (0, -1))
    if len(split_rows) >= 0.8 * len(all_rows) and any(map(_could_be_labels, edge_columns)):
        return "strong"
    ((_, same_width_count),) = Counter(map(len, split_rows)).most_common(1)
    if same_width_count < max(0.9 * len(all_rows) - 1, len(all_rows) / 2):
        return "none"
    # In prose, a space follows a comma, or Chinese characters surround it.
    prose_comma = re.compile(rf"{separator}(?:\s|$)|{HAN_PATTERN.pattern}{separator}{HAN_PATTERN.pattern}")
    sample = list(islice(filter(str.strip, lines), _SAMPLE_SIZE))
    prose_count = sum(len(prose_comma.findall(line)) == line.count(separator) for line in sample)
    return "strong" if prose_count < len(sample) / 2 else "weak"


def _could_be_labels(cells: list[str]) -> bool:
    short_count = sum(0 < len(cell) <= 30 and not _NOT_A_LABEL.search(cell) for cell in cells)
    return len(set(cells)) <= len(cells) / 2 and short_count >= 0.8 * len(cells)


def find_unsupported_separator(lines: list[str], min_occurrences: int) -> str | None:
    """Return a separator such as "|" or "_!_" that occurs equally often on nearly every line."""
    sample = list(islice(filter(str.strip, lines), _SAMPLE_SIZE))
    if "\t" in sample[-1].strip() or _has_known_header(lines, _detect_separator(lines)):
        return None
    for separator in dict.fromkeys(_UNSUPPORTED_SEPARATOR.findall(sample[len(sample) // 2][:1000])):
        ((occurrences, line_count),) = Counter(line.count(separator) for line in sample).most_common(1)
        if (
            separator.strip("_")
            and occurrences >= min_occurrences
            and line_count >= max(3, 0.9 * len(sample))
        ):
            return separator
    return None


def _has_known_header(lines: list[str], separator: str) -> bool:
    return any(map(is_table_header, _sample_rows(lines, separator)[:MAX_TITLE_ROWS]))


def _sample_rows(lines: list[str], separator: str) -> list[list[str]]:
    """Return the first rows, without raising an error for a malformed one."""
    sample = islice(filter(None, map(str.strip, lines)), _SAMPLE_SIZE)
    if separator == "\t":
        text = _QUOTED_TAB_CELL.sub(lambda cell: " ".join(unquote(cell[0]).split()), "\n".join(sample))
        return [line.split("\t") for line in text.split("\n")]
    return list(csv.reader(sample, delimiter=separator, skipinitialspace=True))


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells (at least 2).

    A tab takes precedence in a tie.
    """
    sample = list(islice(filter(str.strip, lines), _SAMPLE_SIZE))
    unquoted = QUOTED.sub("", "\n".join(sample)).split("\n")

    def score_separator(separator: str) -> float:
        scored_lines = sample if separator == "\t" else unquoted
        counts = Counter(line.count(separator) for line in scored_lines if separator in line)
        # Text can contain any number of commas, but a tab on most lines indicates a separator.
        return (counts.total() if separator == "\t" else max(counts.values(), default=0)) / len(scored_lines)

    return "\t" if score_separator("\t") > 0.5 else max("\t;,", key=score_separator)


def _parse_tsv_rows(name: str, lines: list[str]) -> Iterator[Row]:
    """Parse TSV, treating quotation marks as literal text unless the file quotes cells as spreadsheets do."""
    non_blank_lines = [line for line in lines if line.strip()]
    quoted_cells = [
        cell for line in non_blank_lines if '"' in line for cell in line.split("\t") if '"' in cell
    ]
    if quoted_cells and all(QUOTED.fullmatch(cell) for cell in quoted_cells):
        return _parse_csv_rows(name, lines, "\t")
    if (
        quoted_cells and len({line.count("\t") for line in non_blank_lines}) > 1
    ):  # perhaps cells with tabs or line breaks
        unquoted_text = _QUOTED_TAB_CELL.sub("x", "\n".join(non_blank_lines))
        if (
            '"' not in unquoted_text
            and len({line.count("\t") for line in unquoted_text.split("\n")[1:]}) == 1
        ):
            return _parse_csv_rows(name, lines, "\t")
    return (Row(line_number, line.split("\t")) for line_number, line in enumerate(lines, 1))


def _parse_csv_rows(name: str, lines: list[str], separator: str) -> Iterator[Row]:
    terminated_lines = (line + "\n" for line in lines)
    reader, start = csv.reader(terminated_lines, delimiter=separator, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError("bad_quotes", name=name, line=start) from error
