"""Describe the kinds of upload that the app accepts, and parse uploaded files."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bertlab.errors import InputError, InputWarning, collect_warnings
from bertlab.readers import files, table, xlsx
from bertlab.readers.column_inference import Columns, infer_columns
from components.runtime.jobs import Job
from components.runtime.limits import estimate_size


@dataclass(frozen=True)
class UploadKind:
    slot: str
    parse: Callable[[Any], Any]  # takes the file, or its table if `has_columns`; raises `InputError`
    button_key: str  # this and `help_key` are locale keys
    help_key: str
    sample_filename: str = ""  # in samples/, with {} for the language
    has_columns: bool = False  # the file is a table whose columns the user may select
    is_binary: bool = False
    check_model: Callable[[Any, Any], None] | None = None  # raises if the content does not fit the open model

    @property
    def is_view_data(self) -> bool:
        """Whether views compute from this kind of file. False for lesson files."""
        return bool(self.sample_filename) or self.is_binary


@dataclass(frozen=True, eq=False)
class ParsedUpload:
    """An upload, identified by the digest of its content. If it was rejected, `error` is the reason."""

    file: files.Upload  # retains its bytes only if it can be parsed again with other options
    digest: str
    content: Any = None
    error: InputError | None = None
    is_bundled: bool = False
    sheets: Sequence[str] = ()
    excerpt: tuple[int, str] | None = None  # a line that depends on the encoding, with its number
    first_row: Sequence[str] = ()  # of a table
    columns: Columns | None = None
    warnings: Sequence[InputWarning] = ()

    @property
    def id(self) -> Hashable:
        return self.digest, self.file.encoding, self.file.sheet, self.file.keep_labels, self.columns

    @property
    def adjustable_labels(self) -> list[str]:
        """The labels that the reader dropped or merged, and those in `file.keep_labels`."""
        reported = (label for warning in self.warnings for label in warning.params.get("labels", ()))
        return sorted({*reported, *self.file.keep_labels})

    @cached_property
    def nbytes(self) -> int:
        return len(self.file.data) + estimate_size(self.content)


def format_reference(kind: UploadKind, data: ParsedUpload) -> str:
    """Return "slot:digest:name", by which a lesson step refers to an upload."""
    return f"{kind.slot}:{data.digest[:16]}:{data.file.name.replace(',', ' ')}"


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def parse_upload(kind: UploadKind, file: files.Upload, columns: Columns | None = None) -> ParsedUpload:
    """Parse `file`, returning any `InputError` in the result's `error`.

    The partial result lets the user retry a rejected file with another encoding, sheet or column.
    """
    data = ParsedUpload(file, compute_digest(file.data))
    try:
        with collect_warnings() as warnings:
            files.read_source(file)  # raises if the file is too large
            if not kind.is_binary:
                data = _detect_sheet_or_encoding(data)
            if not kind.has_columns:
                data = replace(data, content=kind.parse(data.file))
            else:
                raw_table = table.read_rows(data.file)
                columns, inference_error = (columns, None) if columns else infer_columns(raw_table)
                data = replace(
                    data, columns=columns, first_row=[cell[:30] for cell in raw_table.rows[0].cells]
                )
                if inference_error:
                    raise inference_error
                rows = table.select_columns(raw_table, columns, file.keep_labels)
                data = replace(data, content=kind.parse(rows))
                table.warn_of_unused_data(raw_table, rows)
    except InputError as error:
        data = replace(data, error=copy(error))
    data = replace(data, warnings=warnings)
    if data.sheets or data.file.encoding or data.first_row or data.adjustable_labels:
        return data
    return replace(data, file=replace(data.file, data=b""))


def _detect_sheet_or_encoding(data: ParsedUpload) -> ParsedUpload:
    file = data.file
    if file.is_parquet:
        return data
    if file.is_workbook:
        sheets = xlsx.get_sheet_names(file)
        return replace(data, file=replace(file, sheet=file.sheet or sheets[0]), sheets=sheets)
    encoding = file.encoding or files.detect_encoding(file)
    if encoding in files.UNICODE_ENCODINGS and not file.encoding:
        return data
    file = replace(file, encoding=encoding)
    return replace(data, file=file, excerpt=files.find_non_ascii_excerpt(files.decode_lines(file)))


@cache
def load_sample(kind: UploadKind, language: str) -> ParsedUpload:
    path = Path(__file__).parents[1] / "samples" / kind.sample_filename.format(language)
    return replace(parse_upload(kind, files.read_source(path)), is_bundled=True)


@dataclass
class UploadGroup:
    """The uploads of one kind. A new upload is added to the others, and a rejected one replaces nothing."""

    kind: UploadKind
    uploads: dict[str, ParsedUpload] = field(default_factory=dict)  # by digest
    selected_digest: str = ""  # empty for the bundled sample
    rejected: ParsedUpload | None = None
    pending: tuple[files.Upload, Job] | None = None

    @property
    def selected(self) -> ParsedUpload | None:
        return self.uploads.get(self.selected_digest)

    def select_upload(self, digest: str) -> None:
        self.selected_digest = digest

    def set_pending(self, file: files.Upload, job: Job) -> None:
        """Record that `job` is parsing `file`. Only the job retains the file's bytes."""
        self.pending, self.rejected = (replace(file, data=b""), job), None

    def pop_pending(self) -> tuple[files.Upload, Job]:
        assert self.pending
        pending, self.pending = self.pending, None
        return pending

    def store_upload(self, data: ParsedUpload) -> None:
        """Add and select `data`, or store it as `rejected` if it has an error."""
        if data.error:
            self.rejected = data
        else:
            self.uploads[data.digest], self.selected_digest = data, data.digest

    def clear_rejected(self) -> None:
        self.rejected = None

    def clear_uploads(self) -> None:
        self.uploads, self.rejected = {}, None

    def remove_upload(self, digest: str) -> None:
        self.uploads.pop(digest, None)
        if self.selected_digest == digest:
            self.selected_digest = next(reversed(self.uploads), "")
