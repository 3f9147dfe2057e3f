"""Detect a file's format, and with it its kind: table, tagged text, treebank or plain text.

Every reader opens its file through `open_document`, so all readers agree on what a file is.
"""

import re
from dataclasses import dataclass, field
from itertools import islice

from bertlab.errors import InputError
from bertlab.readers import (
    conll,
    delimited,
    files,
    label_lines,
    parquet,
    records,
    tagged_records,
    titles,
    xlsx,
)
from bertlab.readers.records import Record

_KIND_BY_FORMAT = {
    "xlsx": "table",
    "records": "table",
    "fasttext": "table",
    "label_prefix": "table",
    "delimited": "table",
    "conll": "tagged",
    "slash_tags": "tagged",
    "token_lists": "tagged",
    "spans": "tagged",
    "treebank": "treebank",
    "plain": "plain",
}
SLASH_TAGGED_WORD = re.compile(r"(.+)/([^/\s]{1,20})")

# Layouts that no reader supports: by the keys of a record, or by the start of the text.
_UNSUPPORTED_RECORDS = {
    "Label Studio": [{"data", "annotations"}, {"data", "completions"}, {"data", "predictions"}],
    "SQuAD": [{"data", "version"}, {"context", "question", "answers"}],
    "Jupyter Notebook": [{"cells", "nbformat"}],
}
_UNSUPPORTED_TEXT = {
    "XML": re.compile(r"\s*<\?xml\s"),
    "HTML": re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE),
    "ARFF": re.compile(r"(\s*+%.*+)*+\s*@relation\s", re.IGNORECASE),
    "brat": re.compile(r"T\d+\t\S+ \d+ \d+[\t;]"),
    "Penn Treebank": re.compile(r"\s*\(\s*(\w+\s+)?\(\w+\s+(\(|\S+\))"),
}


@dataclass(frozen=True)
class Document:
    file: files.Upload
    format: str
    lines: list[str] = field(default_factory=list)  # of a text file
    records: list[Record] = field(default_factory=list)  # of JSON or Parquet

    @property
    def kind(self) -> str:
        return _KIND_BY_FORMAT[self.format]


@files.disable_gc()
def open_document(file: files.Upload, *accepted_kinds: str) -> Document:
    """Return `file` in the likeliest of its possible formats that has one of `accepted_kinds`.

    If there is none, raise an error that names the file's kind and the first of `accepted_kinds`.
    """
    lines = [] if file.is_workbook or file.is_parquet else files.decode_lines(file)
    file_records: list[Record] = []
    if file.is_workbook:
        xlsx.check_is_workbook(file)
        formats = ["xlsx"]
    elif file.is_parquet or records.is_json(lines):
        file_records = parquet.read_records(file) if file.is_parquet else records.parse_json(file.name, lines)
        formats = _detect_record_formats(file.name, file_records)
    else:
        formats = _detect_text_formats(file.name, lines)
    for format_name in formats:
        if _KIND_BY_FORMAT[format_name] in accepted_kinds:
            return Document(file, format_name, lines, file_records)
    raise InputError(f"{_KIND_BY_FORMAT[formats[0]]}_not_{accepted_kinds[0]}", name=file.name)


def _detect_record_formats(name: str, file_records: list[Record]) -> list[str]:
    if not file_records:
        raise InputError("empty_file", name=name)
    fields = file_records[0].fields
    scalar_keys = [key for key, value in fields.items() if not isinstance(value, list | dict)]
    table_formats = ["records"] if titles.is_table_header(scalar_keys) else []  # a class beside the tags
    if tagged_records.find_token_list_keys(file_records):
        return ["token_lists", *table_formats]
    if tagged_records.find_span_keys(file_records):
        return ["spans", *table_formats]
    for format_name, key_sets in _UNSUPPORTED_RECORDS.items():
        for keys in key_sets:
            if keys <= fields.keys() and any(isinstance(fields[key], list | dict) for key in keys):
                raise InputError("unsupported_format", name=name, format=format_name)
    return ["records"]


def _detect_text_formats(name: str, lines: list[str]) -> list[str]:
    """Return the formats that the content fits, likeliest first. An ambiguous file has several."""
    for format_name, signature in _UNSUPPORTED_TEXT.items():
        if signature.match("\n".join(lines[:50])):
            raise InputError("unsupported_format", name=name, format=format_name)
    is_named_conllu = name.lower().endswith(".conllu") and not conll.get_declared_columns(lines)
    if conll.find_treebank_columns(lines):
        return ["treebank"]
    if label_lines.is_fasttext(lines):
        return ["fasttext"]
    if _has_slash_tags(lines):
        return ["slash_tags"]
    evidence = {
        "conll": conll.get_tagged_evidence(conll.blank_title_lines(lines)),
        "label_prefix": label_lines.get_label_prefix_evidence(lines),
        "delimited": delimited.get_table_evidence(lines),
    }
    if evidence["conll"] == "strong":
        return ["conll"]
    if is_named_conllu:  # malformed: the parser names the line
        return ["treebank"]
    weak_formats = [format_name for format_name in reversed(evidence) if evidence[format_name] == "weak"]
    strong_formats = [key for key in ("label_prefix", "delimited") if evidence[key] == "strong"]
    # In a table that is readable as it is, one "|" on each line is part of the texts.
    if separator := delimited.find_unsupported_separator(lines, min_occurrences=2 if strong_formats else 1):
        raise InputError("unsupported_separator", name=name, separator=repr(separator)[1:-1])
    return [*(strong_formats[:1] or ["plain"]), *weak_formats]


def _has_slash_tags(lines: list[str]) -> bool:
    first_lines = list(islice(filter(str.strip, lines), 100))
    tokens = [token for line in first_lines for token in line[:2000].split()]
    tags = [match[2] for token in tokens if (match := SLASH_TAGGED_WORD.fullmatch(token))]
    return len(tags) >= 0.9 * len(tokens) > len(first_lines) and len(set(tags)) <= max(20, len(tags) / 3)
