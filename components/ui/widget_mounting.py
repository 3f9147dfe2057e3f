"""Mount custom widgets and download buttons, and draw Plotly charts."""

import zlib
from functools import cache
from typing import Any

import streamlit as st

from bertlab.visualization import payloads
from components import widgets
from components.export import downloads
from components.runtime import server_config
from components.state.settings import Settings
from components.ui.event_dispatcher import EventDispatcher, Handler
from components.views.blocks import CanvasFigure, Chart, Download


@cache
def _get_component(name: str) -> Any:
    script, style = widgets.read_source(name)
    return st.components.v2.component(f"bertlab_{name}", js=script, css=style)


def mount_widget(
    dispatcher: EventDispatcher,
    name: str,
    key: str,
    data: bytes | dict[str, Any],
    handler: Handler | None = None,
    **props: Any,
) -> None:
    """Mount the widget `name`.js with `data`. `handler` receives the messages that it sends."""
    if handler:
        dispatcher.register_widget(key, handler)
    payload = data if isinstance(data, bytes) else payloads.pack_payload(data | {"key": key})
    _get_component(name)(key=key, data=payload, on_message_change=lambda: None, **props)


def mount_figure(dispatcher: EventDispatcher, block: CanvasFigure) -> None:
    state, reducer = dispatcher.state, block.reducer
    handler = (
        None
        if reducer is None
        else lambda value: state.apply_action(lambda settings: reducer(settings, value))
    )
    mount_widget(dispatcher, block.widget, block.key, widgets.pack_figure(block, state.settings), handler)


def mount_download(dispatcher: EventDispatcher, block: Download, location: str = "page") -> None:
    data = {
        "label": block.label,
        "name": block.name,
        "note": block.note,
        "id": dispatcher.state.id,
        "path": server_config.get_route_path("download"),
        "unreachable": dispatcher.state.settings.t("export.unreachable"),
    }
    key = f"save-{location}-{zlib.crc32(block.name.encode())}"
    mount_widget(dispatcher, "save", key, data, width="stretch" if block.note else "content")


def draw_chart(block: Chart, settings: Settings) -> None:
    font_size, image_format = 18 if settings.is_presenting else 14, settings.menu.chart_format
    axis = {"tickfont_size": font_size, "title_font_size": font_size}
    block.figure.update_layout(
        margin={"l": 0, "r": 0, "t": 24, "b": 0},
        legend={
            "orientation": "h",
            "y": 1.02,
            "yanchor": "bottom",
            "font_size": font_size,
            "traceorder": "normal",
        },
        xaxis=axis,
        yaxis=axis,
    )
    tooltip = settings.t("widget.save", format=image_format.upper())
    config = {
        "modeBarButtons": [["toImage"]],
        "displaylogo": False,
        "toImageButtonOptions": {
            "format": image_format,
            "filename": downloads.get_figure_file_name(block),
            "scale": 3 if image_format == "png" else 1,
        },
        "locale": "own",
        "locales": {
            "own": {"dictionary": dict.fromkeys(("Download plot", "Download plot as a PNG"), tooltip)}
        },
    }
    st.plotly_chart(block.figure, key=block.key, height=block.height, config=config)
