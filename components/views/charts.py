"""Plotly charts as blocks."""

from collections.abc import Iterator
from html import escape, unescape

import plotly.graph_objects as go

from components.views.blocks import Chart


def escape_text(text: str) -> str:
    """Escape `text`, in which Plotly would otherwise interpret HTML tags and entities."""
    return escape(text, quote=False)


def build_chart(key: str, title: str, figure: go.Figure, height: int) -> Chart:
    return Chart(title, lambda: _iter_rows(figure), key, figure, height)


def _iter_rows(figure: go.Figure) -> Iterator[list[object]]:
    yield ["series", figure.layout.xaxis.title.text or "x", figure.layout.yaxis.title.text or "y"]
    for series in figure.data:
        x_values = range(len(series.y)) if series.x is None else series.x
        yield from ([unescape(series.name or ""), x, y] for x, y in zip(x_values, series.y, strict=True))
