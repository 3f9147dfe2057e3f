"""Read Parquet files as records."""

import io
import json
from typing import Any

from bertlab.errors import InputError, summarize_error
from bertlab.readers import files
from bertlab.readers.cells import MAX_COLUMNS
from bertlab.readers.records import Record

_BATCH_ROWS = 128  # dictionary encoding hides the decoded size, so it is checked after each batch


def read_records(file: files.Upload) -> list[Record]:
    """Return the rows of `file`. A Hugging Face `ClassLabel` column gets its class names in place of ids."""
    import pyarrow.parquet

    try:
        reader = pyarrow.parquet.ParquetFile(io.BytesIO(file.data))
        metadata = reader.metadata
        files.check_row_count(file.name, metadata.num_rows)
        if len(reader.schema_arrow) > MAX_COLUMNS:
            raise InputError("too_many_columns", name=file.name, line=1, limit=MAX_COLUMNS)
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        files.check_unpacked_size(file.name, sum(group.total_byte_size for group in row_groups))
        rows, byte_count = [], 0
        for batch in reader.iter_batches(_BATCH_ROWS, use_threads=False):
            byte_count += batch.nbytes
            files.check_unpacked_size(file.name, byte_count)
            rows += batch.to_pylist()
        for column, class_names in _get_class_names(reader.schema_arrow.metadata or {}).items():
            for row in rows:
                row[column] = _decode_class_ids(row.get(column), class_names)
    except InputError:
        raise
    except Exception as error:  # pyarrow raises OSError, ValueError, OverflowError and types of its own
        raise InputError("bad_parquet", name=file.name, cause=summarize_error(error)) from error
    return [Record(row_number, row) for row_number, row in enumerate(rows, 1)]


def _get_class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    class_names = {}
    for column, feature in features.items():
        item = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(item, dict) and item.get("_type") == "ClassLabel" and item.get("names"):
            class_names[column] = item["names"]
    return class_names


def _decode_class_ids(value: Any, class_names: list[str]) -> Any:
    if isinstance(value, list):
        return [_decode_class_ids(item, class_names) for item in value]
    if not isinstance(value, int):
        return value
    return class_names[value] if value >= 0 else None  # -1 marks an unlabelled row
