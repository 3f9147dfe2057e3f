"""Time `load` against `from_pretrained`, and each reader against plain parsing of the same bytes."""

import csv
import io
import json
import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import openpyxl
import transformers

import bertlab
from benchmarks import report
from benchmarks.baselines import MODELS
from benchmarks.harness import measure_seconds
from benchmarks.texts import read_paragraphs
from bertlab.readers.files import Upload
from bertlab.readers.plain_text import split_sentences

ROW_COUNTS = (1000, 90_000)
_ROUNDS = 3

FileCase = tuple[str, Callable[..., object], bytes, Callable[[bytes], object]]  # name, reader, data, parser


def _build_row(name: str, ours: Callable[[], object], baseline: Callable[[], object]) -> list[str]:
    our_seconds, baseline_seconds = map(
        median,
        zip(*((measure_seconds(ours), measure_seconds(baseline)) for _ in range(_ROUNDS)), strict=True),
    )
    return [
        name,
        *map(report.format_ms, (our_seconds, baseline_seconds)),
        f"{our_seconds / baseline_seconds:.1f}×",
    ]


def _load_reference(name: str) -> object:
    """Load the model and run one forward pass, since transformers reads the weights lazily."""
    inputs = transformers.AutoTokenizer.from_pretrained(name)("a", return_tensors="pt")
    return transformers.AutoModelForPreTraining.from_pretrained(name)(**inputs)


def _load_bertlab(name: str) -> object:
    return bertlab.load(name, device="cpu").run("a")


def _parse_csv(encoding: str, data: bytes) -> object:
    return list(csv.reader(io.StringIO(data.decode(encoding))))


def _parse_xlsx(data: bytes) -> object:
    return list(openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets[0].values)


def _split_lines(data: bytes) -> object:
    return [line.split() for line in data.decode().splitlines()]


def _generate_files(row_count: int) -> Iterator[FileCase]:
    def sample_rows(language: str) -> list[tuple[str, str]]:
        texts = [
            text[:120]
            for paragraph in read_paragraphs(language)
            for text in split_sentences(" ".join(paragraph.split()))
        ]
        return [(text, random.choice("01")) for text in random.choices(texts, k=row_count)]

    rows = sample_rows("en")
    for name, encoding, file_rows in (("CSV", "utf-8", rows), ("CSV in GBK", "gb18030", sample_rows("zh"))):
        text = io.StringIO()
        csv.writer(text).writerows([("text", "label"), *file_rows])
        yield name, bertlab.read_table, text.getvalue().encode(encoding), partial(_parse_csv, encoding)
    records = json.dumps([{"text": text, "label": label} for text, label in rows], indent=1)
    yield "JSON", bertlab.read_table, records.encode(), json.loads
    workbook, buffer = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet: Any = workbook.create_sheet()
    for row in [("text", "label"), *rows]:
        sheet.append(row)
    workbook.save(buffer)
    yield "Workbook", bertlab.read_table, buffer.getvalue(), _parse_xlsx
    tagged = ("\n".join(f"{word}\tO" for word in text.split()[:8]) for text, _ in rows)
    yield "Tagged words", bertlab.read_tagged, "\n\n".join(tagged).encode(), _split_lines
    yield "Running text", bertlab.read_text, "\n\n".join(text for text, _ in rows).encode(), _split_lines


def main() -> None:
    warnings.simplefilter("ignore", bertlab.InputWarning)
    rows = [
        _build_row(title, partial(_load_bertlab, name), partial(_load_reference, name))
        for title, name in MODELS.items()
    ]
    report.print_table("From the cache to a first result", ["Model", "bertlab", "Stock", "Ratio"], rows)
    rows = [
        _build_row(
            f"{name}, {count:,} rows, {len(data) / 1e6:.1f} MB",
            partial(reader, Upload(name, data)),
            partial(baseline, data),
        )
        for count in ROW_COUNTS
        for name, reader, data, baseline in _generate_files(count)
    ]
    report.print_table("Reading a file", ["File", "bertlab", "Bare parsing", "Ratio"], rows)
