"""Read a user's file, enforce size limits, and decode it into lines."""

import gc
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import chardet

from bertlab.errors import InputError, check_items, check_type, warn

MAX_BYTES = 25_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_ROWS = 100_000
_MAX_LINES = 10 * MAX_ROWS

# Candidate encodings for detection: Python's codec name -> display name.
ENCODINGS = {
    "utf-8": "UTF-8",
    "gb18030": "GBK",
    "big5hkscs": "Big5",
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "cp932": "Shift JIS",
    "cp949": "EUC-KR",
}
UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_UNSUPPORTED_SIGNATURES = {
    _COMPOUND_FILE: "Office 97–2003 (.xls, .doc)",
    b"%PDF-": "PDF",
    b"{\\rtf1": "RTF",
    b"\x1f\x8b\x08": "gzip",
    b"ARROW1\0\0": "Arrow",
}


@dataclass(frozen=True)
class Upload:
    """An in-memory file with its parsing options."""

    name: str
    data: bytes
    encoding: str | None = None
    sheet: str | None = None
    keep_labels: tuple[str, ...] = ()  # labels that are neither dropped as missing values nor merged

    @property
    def is_workbook(self) -> bool:
        return self.data.startswith(b"PK\x03\x04")

    @property
    def is_parquet(self) -> bool:
        return self.data.startswith(b"PAR1")


Source = str | os.PathLike[str] | Upload


def read_source(
    source: Source, encoding: str | None = None, sheet: str | None = None, keep_labels: Collection[str] = ()
) -> Upload:
    check_type(source, (str, os.PathLike, Upload), "a file's path")
    check_items(keep_labels, str, "keep_labels= as a list of str")
    if not isinstance(source, Upload):
        path = Path(os.path.expanduser(source))
        try:
            with path.open("rb") as file:
                source = Upload(path.name, file.read(MAX_BYTES + 1))
        except OSError as error:
            raise InputError("cannot_open", name=str(path), cause=error.strerror) from error
    if len(source.data) > MAX_BYTES:
        raise InputError("file_too_large", name=source.name, megabytes=MAX_BYTES // 10**6)
    _check_binary_format(source)
    return replace(
        source,
        encoding=encoding or source.encoding,
        sheet=sheet or source.sheet,
        keep_labels=tuple(keep_labels) or source.keep_labels,
    )


def _check_binary_format(file: Upload) -> None:
    """Raise an error that names the format of a binary file that no reader supports."""
    # An encrypted .xlsx is wrapped in the same compound file container as an .xls.
    if file.data.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in file.data:
        raise InputError("encrypted_workbook", name=file.name)
    for signature, format_name in _UNSUPPORTED_SIGNATURES.items():
        if file.data.startswith(signature):
            raise InputError("unsupported_format", name=file.name, format=format_name)


def detect_encoding(file: Upload) -> str:
    detection = chardet.detect(
        file.data, max_bytes=MAX_BYTES, include_encodings={*UNICODE_ENCODINGS, *ENCODINGS}, compat_names=False
    )
    if detection["encoding"] is None:
        raise InputError("not_text", name=file.name)
    return detection["encoding"]


def decode_lines(file: Upload) -> list[str]:
    """Decode `file` and split it at CR and LF only, because U+0085 and U+2028 occur inside texts."""
    encoding = file.encoding or detect_encoding(file)
    try:
        text = file.data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise InputError("unknown_choice", value=encoding, choices=", ".join(ENCODINGS)) from error
    except UnicodeDecodeError as error:
        line, display_name = file.data.count(b"\n", 0, error.start) + 1, ENCODINGS.get(encoding, encoding)
        raise InputError("wrong_encoding", name=file.name, line=line, encoding=display_name) from error
    if "\0" in text:
        raise InputError("not_text", name=file.name)
    if not text.strip():
        raise InputError("empty_file", name=file.name)
    for ending in ("\r\r\n", "\r\n", "\r"):  # the first is what Python's csv module writes on Windows
        text = text.replace(ending, "\n")
    if text.count("\n") > _MAX_LINES:
        raise InputError("too_many_lines", name=file.name, limit=_MAX_LINES)
    lines = text.split("\n")
    if not file.encoding and encoding not in UNICODE_ENCODINGS:
        line, excerpt = find_non_ascii_excerpt(lines)
        warn("encoding_inferred", name=file.name, encoding=ENCODINGS[encoding], line=line, text=excerpt)
    return lines


def find_non_ascii_excerpt(lines: list[str]) -> tuple[int, str]:
    """Return the number of the first non-ASCII line, and an excerpt whose text depends on the encoding."""
    for line_number, line in enumerate(lines, 1):
        if not line.isascii():
            first = next(index for index, character in enumerate(line) if not character.isascii())
            start = max(0, first - 40)
            return line_number, "…" * bool(start) + " ".join(line[start : first + 30].split())
    return 1, lines[0][:70]


def check_row_count(name: str, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError("too_many_rows", name=name, limit=MAX_ROWS)


def check_unpacked_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError("decompressed_too_large", name=name, megabytes=MAX_UNPACKED_BYTES // 10**6)


@contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the garbage collector, which would double the parsing time. Rows have no reference cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
