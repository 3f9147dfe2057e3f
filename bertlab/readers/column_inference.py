"""Infer a table's text and label columns from their titles, validated against their values."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from bertlab.errors import InputError, format_list, warn
from bertlab.readers import titles
from bertlab.readers.cells import Row, is_number
from bertlab.readers.column_profile import ColumnProfile, profile_columns
from bertlab.readers.labels import find_missing_markers
from bertlab.readers.raw_table import RawTable, trim_rows

UNDECIDED = -1  # a column index that the user has yet to choose

_TITLE = re.compile(r"(?!\d)[#\w][\w()（）#/-]{0,29}( [\w()#/-]+){0,3}")
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|average|count|合计|总计|共计|汇总|平均值?)\s*[:：]?")
_QUESTION_MARKS = ("?", "？")
_TEXT_TITLES = titles.FIRST_TEXT + titles.TEXT


@dataclass(frozen=True)
class Columns:
    """The zero-based column index for each role, and whether the first row is a header."""

    text: int
    label: int
    second: int | None = None  # sentence B, for pairs
    header: bool = False


def count_summary_rows(rows: list[Row]) -> int:
    """Return the number of final rows that start with a word such as "Total", unless that is a class."""
    for count, row in enumerate(reversed(rows[1:])):
        index, word = next((index, cell.strip()) for index, cell in enumerate(row.cells) if cell.strip())
        if not _SUMMARY.fullmatch(word):
            return count
        if sum(other.cells[index].strip().casefold() == word.casefold() for other in rows) > 1:
            return count
    return len(rows) - 1


def _profile_table(raw_table: RawTable) -> list[ColumnProfile]:
    return profile_columns(raw_table.rows[: len(raw_table.rows) - count_summary_rows(raw_table.rows)])


def _filter_by_title(columns: list[ColumnProfile], known_titles: list[str]) -> list[ColumnProfile]:
    return [column for title in known_titles for column in columns if column.title == title]


def drop_title_rows(raw_table: RawTable) -> RawTable:
    """Drop title lines above the header, which parse as rows if they contain the separator."""
    for index in range(0 if raw_table.has_header else min(titles.MAX_TITLE_ROWS, len(raw_table.rows))):
        columns = profile_columns(raw_table.rows[index:])
        has_known_titles = _filter_by_title(columns, titles.LABEL) and _filter_by_title(columns, _TEXT_TITLES)
        if has_known_titles or (index and _is_header_below_title(raw_table, index, columns)):
            return replace(raw_table, rows=trim_rows(raw_table.rows[index:])) if index else raw_table
    return raw_table


def _is_header_below_title(raw_table: RawTable, index: int, columns: list[ColumnProfile]) -> bool:
    """Return whether row `index` is made of short names, and neither it nor a row above it has a label."""
    if len(raw_table.rows) < index + 7 or not all(_TITLE.fullmatch(column.first_cell) for column in columns):
        return False
    labels = [column for column in columns if column.is_categorical]
    rows = raw_table.rows[: index + 1]
    return bool(labels) and not any(
        _is_value(raw_table, row.cells[label.index], label, index + 1) for label in labels for row in rows
    )


def infer_columns(raw_table: RawTable) -> tuple[Columns, InputError | None]:
    """Return the inferred columns. If a role is unclear, it is `UNDECIDED`, and the error says why."""
    columns = _profile_table(raw_table)
    if len(columns) < 2:
        raise InputError("one_column", name=raw_table.name)
    titled_labels = [column for column in _filter_by_title(columns, titles.LABEL) if not column.is_free_text]
    has_known_title = raw_table.has_header or bool(_filter_by_title(columns, titles.LABEL + _TEXT_TITLES))
    if has_known_title and len(raw_table.rows) == 1:
        raise InputError("empty_file", name=raw_table.name)
    text = _find_text_column([column for column in columns if column not in titled_labels[:1]])
    others = [column for column in columns if column is not text]
    candidates, alternatives = _rank_label_candidates(titled_labels, others, text)
    if candidates:
        has_header = has_known_title or _is_header(raw_table, text or columns[0], candidates[0])
    else:
        has_header = has_known_title or all(_TITLE.fullmatch(column.first_cell) for column in columns)

    def format_columns(selected: list[ColumnProfile]) -> str:
        return format_list([f"{column.index + 1} (“{column.first_cell[:30]}”)" for column in selected], 30)

    label, error = None, None
    if len(candidates) == 1:
        label = candidates[0]
    elif not candidates:
        error = InputError("no_label_column", name=raw_table.name, columns=format_columns(columns))
    elif len(flags := [column for column in candidates if column.is_flag]) > len(candidates) / 2:
        error = InputError("multi_label_columns", name=raw_table.name, columns=format_columns(flags))
    elif not has_header and _is_only_integer_label(candidates):
        label = next(column for column in candidates if column.is_numeric)
        alternatives = [column for column in candidates if column is not label]
    else:
        error = InputError("ambiguous_label_column", name=raw_table.name, columns=format_columns(candidates))
    if label and alternatives:
        warn(
            "label_column_inferred",
            name=raw_table.name,
            column=format_columns([label]),
            others=format_columns(alternatives),
        )
    label_index = label.index if label else UNDECIDED
    if text is None:
        error = InputError("no_text_column", name=raw_table.name, columns=format_columns(columns))
        return Columns(UNDECIDED, label_index, None, has_header), error

    if (
        has_header
        and not has_known_title
        and _could_be_data(text)
        and not (label and label.first_cell.endswith(_QUESTION_MARKS))
    ):
        warn(
            "header_inferred", name=raw_table.name, line=raw_table.rows[0].line, cells=format_columns(columns)
        )
    second = _find_second_text([column for column in others if column not in candidates], text)
    if (
        second
        and second.index < text.index
        and not (text.title in titles.FIRST_TEXT or second.title in titles.SECOND_TEXT)
    ):
        text, second = second, text
    return Columns(text.index, label_index, second.index if second else None, has_header), error


def _is_only_integer_label(candidates: list[ColumnProfile]) -> bool:
    """Return whether one candidate alone is numeric, and has the fewest classes, as in CoLA."""
    numeric = [column for column in candidates if column.is_numeric]
    if len(numeric) != 1 or numeric[0].is_score:
        return False
    return all(len(numeric[0].counts) <= len(column.counts) for column in candidates)


def _find_text_column(columns: list[ColumnProfile]) -> ColumnProfile | None:
    textual = [
        column
        for column in columns
        if column.mean_word_count and not column.is_nested and column.title not in titles.INDEX
    ]
    varied = [column for column in textual if not (column.is_categorical and column.is_short)]
    titled = _filter_by_title(columns, _TEXT_TITLES)
    for column in titled:
        is_repeated_query = column.title in titles.FIRST_TEXT and len(column.counts) > 1 and column in textual
        has_longer_column = any(other.mean_word_count > column.mean_word_count for other in varied)
        if column in varied or column.is_nested or is_repeated_query or not has_longer_column:
            return column
    return max(
        varied or textual, key=lambda column: (column.character_count, len(column.first_cell)), default=None
    )


def _rank_label_candidates(
    titled: list[ColumnProfile], columns: list[ColumnProfile], text: ColumnProfile | None
) -> tuple[list[ColumnProfile], list[ColumnProfile]]:
    """Return the likeliest label columns, and the less likely alternatives.

    A title such as "label" is decisive. "category" or "target" may name another property of the text.
    """
    if titled and titled[0].title in titles.DEFINITE_LABEL:
        return titled[:1], []
    untitled = _find_label_candidates([column for column in columns if column not in titled], text)
    alternatives = [
        column
        for column in untitled
        if len(column.counts) > 1 and column.is_short and not any(map(column.is_equivalent_to, titled))
    ]
    if categorical := [column for column in titled if column.is_categorical]:
        return _drop_equivalent(categorical), alternatives
    return (alternatives or titled[:1] if titled else untitled), []


def _find_label_candidates(columns: list[ColumnProfile], text: ColumnProfile | None) -> list[ColumnProfile]:
    """Return the columns that are equally likely to hold the labels."""
    columns = [column for column in columns if not (column.is_index or column.is_metadata)]
    candidates = [column for column in columns if column.is_categorical or column.has_multi_labels]
    scores = [column for column in columns if column.is_score and column not in candidates]
    if text and _find_second_text(columns, text):
        candidates = _filter_by_title(candidates + scores, titles.SCORE)[:1] or candidates + scores
    candidates = candidates or scores
    varying = [column for column in candidates if len(column.counts) > 1]
    if any(column.is_flag for column in varying):  # one of several labels may be 0 in every sampled row
        varying = [
            column for column in candidates if column in varying or column.counts.keys() <= {"0", "0.0"}
        ]
    if varying or len(candidates) > 1:
        candidates = varying
    # Each preference narrows the candidates, unless it would leave none.
    for is_preferred in (
        lambda column: column.title.endswith(("label", "labels", "class", "sentiment")),
        lambda column: text is None or column.is_as_full_as(text),
        lambda column: column.is_short,
    ):
        candidates = list(filter(is_preferred, candidates)) or candidates
    return _drop_equivalent(candidates)


def _drop_equivalent(candidates: list[ColumnProfile]) -> list[ColumnProfile]:
    """Keep only the last of equivalent columns, such as a class id and its name.

    Equal flag columns are all kept, because they are separate labels.
    """
    return [
        column
        for index, column in enumerate(candidates)
        if not any(
            column.is_equivalent_to(later) and not (column.is_flag and later.is_flag)
            for later in candidates[index + 1 :]
        )
    ]


def _find_second_text(columns: list[ColumnProfile], text: ColumnProfile) -> ColumnProfile | None:
    for column in _filter_by_title(columns, titles.SECOND_TEXT):
        if not column.is_numeric:
            return column
    texts = [
        column
        for column in columns
        if column.is_additional_text(text) and column.is_as_full_as(text) and column.title not in titles.NOTES
    ]
    return max(
        _filter_by_title(texts, titles.TEXT)[:1] or texts,
        key=lambda column: column.character_count,
        default=None,
    )


def _could_be_data(text: ColumnProfile) -> bool:
    """Return whether the first cell is about as long as the texts below it and is not a question."""
    is_long = len(text.first_cell) * len(text.non_empty_values) >= 0.6 * text.character_count
    return is_long and not text.first_cell.endswith(_QUESTION_MARKS)


def _is_value(raw_table: RawTable, cell: str, column: ColumnProfile, first_row: int = 1) -> bool:
    """Return whether `cell` is, or is a misspelling of, a value of `column` from `first_row` on."""
    value = cell.strip().casefold()
    if value in column.counts or (column.is_numeric and is_number(value)):
        return True
    if cell.strip() in find_missing_markers({*column.non_empty_values, cell.strip()}):
        return True
    if get_close_matches(value[:100], [known[:100] for known in column.counts], cutoff=0.8):
        return True
    return any(row.cells[column.index].strip().casefold() == value for row in raw_table.rows[first_row:])


def _is_header(raw_table: RawTable, text: ColumnProfile, label: ColumnProfile) -> bool:
    """Return whether a first row without known titles is a header: its label cell is unlike any label."""
    title = label.first_cell
    if not title or not label.counts or _is_value(raw_table, title, label):
        return False
    if label.is_numeric and len(title) > 1:
        return True
    if len(label.counts) > len(label.values) / 2:
        return False
    if title.endswith(tuple("?？:：")) or len(title.split()) > 1 + max(
        len(value.split()) for value in label.counts
    ):
        return True
    question_count = sum(value.endswith(_QUESTION_MARKS) for value in text.values)
    is_survey_question = text.first_cell.endswith(_QUESTION_MARKS) and question_count < len(text.values) / 5
    return bool(_TITLE.fullmatch(title)) and bool(is_survey_question or _TITLE.fullmatch(text.first_cell))


def warn_of_unused_text(raw_table: RawTable, selected: Columns) -> None:
    """Warn of other columns that hold text, unless the titles already identify both texts."""
    columns = profile_columns(raw_table.rows)
    if selected.second is not None and columns[selected.second].title in titles.SECOND_TEXT:
        return
    unused = [
        f"“{column.first_cell[:30]}”"
        for column in columns
        if column.index not in (selected.text, selected.second, selected.label)
        and column.is_additional_text(columns[selected.text])
    ]
    if unused:
        warn("text_unused", name=raw_table.name, columns=", ".join(unused))
