"""A widget's browser resources: script, stylesheet, translations and binary payload."""

import json
import struct
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bertlab import palette
from bertlab.encoding import Encoding, Word

ASSET_DIRECTORY = Path(__file__).parent
LANGUAGES = ("en", "zh")
_SHARED_SCRIPTS = (
    "base.js",
    "colour.js",
    "canvas_renderer.js",
    "canvas_figure.js",
    "axis_viewport.js",
    "axis_labels.js",
    "image_export.js",
    "heatmap.js",
)


def pack_payload(data: dict[str, Any]) -> bytes:
    """Serialize `data` as the JSON header's length, the header, and each array's bytes, 4-byte aligned."""
    chunks: list[Any] = []
    offset = 0

    def append_array(value: Any) -> dict[str, Any]:
        nonlocal offset
        array = np.ascontiguousarray(value.numpy() if hasattr(value, "numpy") else value)
        reference = {"array": array.dtype.name, "shape": array.shape, "offset": offset}
        chunks.extend([array.data, bytes(-array.nbytes % 4)])
        offset += array.nbytes + -array.nbytes % 4
        return reference

    header = json.dumps(data, default=append_array, allow_nan=False).encode()
    header += b" " * (-len(header) % 4)
    return b"".join([struct.pack("<I", len(header)), header, *chunks])


def build_axis(encoding: Encoding, units: list[Word] | None = None) -> list[dict[str, Any]]:
    """Return a figure's row or column labels for `units` (default: tokens), with positions to highlight."""
    if units is None:
        units = encoding.token_units
    return [
        {
            "label": unit.text,
            "sentenceId": encoding.sentence_ids[unit.positions[0]],
            "positions": list(unit.positions),
        }
        for unit in units
    ]


@cache
def load_translations(language: str) -> dict[str, str]:
    return tomllib.loads((ASSET_DIRECTORY / "locales" / f"{language}.toml").read_text("utf-8"))


@cache
def load_assets(script_path: Path, uses_canvas: bool = True) -> tuple[str, str]:
    """Return a widget's script and stylesheet.

    An inline script cannot import, so the shared scripts and the widget's `NAME.*.js` parts are prepended.
    """
    colours = json.dumps(
        {"colours": palette.COLOURS, "ramps": palette.COLOUR_RAMPS, "series": palette.SERIES_COLOURS}
    )
    scripts = [
        *(
            ASSET_DIRECTORY / "shared" / file
            for file in (_SHARED_SCRIPTS if uses_canvas else _SHARED_SCRIPTS[:1])
        )
    ]
    scripts += [*sorted(script_path.parent.glob(f"{script_path.stem}.*.js")), script_path]
    styles = [ASSET_DIRECTORY / "shared" / "base.css", *script_path.parent.glob(f"{script_path.stem}.css")]
    script, style = ("\n".join(file.read_text("utf-8") for file in files) for files in (scripts, styles))
    return f"const PALETTE = {colours};\n{script}", f":host{{{palette.CSS_VARIABLES}}}\n{style}"
