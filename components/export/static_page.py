"""Render blocks as a standalone HTML page. Controls are omitted, and the figures' scripts are embedded."""

import base64
import gzip
from dataclasses import replace
from html import escape
from pathlib import Path

import plotly.offline

from bertlab.palette import CSS_VARIABLES
from components import widgets
from components.export import markup
from components.locales.glossary import get_glossary
from components.state.settings import Settings
from components.views import blocks as block_types
from components.views.blocks import Block, Blocks, CanvasFigure, DeferredPayload, walk_blocks

_MODULE_DIRECTORY = Path(__file__).parent
_INPUT_BLOCK_TYPES = (block_types.Control, block_types.FileMenu)
# User text is never part of a script: numbers and labels are stored as base64 in attributes.
_MOUNT_SCRIPT = """
for (const host of document.querySelectorAll('[data-widget="{name}"]')) {{
  const shadow = host.attachShadow({{ mode: "open" }});
  shadow.append(createElement("style", "", new TextDecoder().decode(await decompressBase64("{style}"))));
  mount({{ data: await decompressBase64(host.dataset.frame), parentElement: shadow, setStateValue() {{}} }});
}}"""


def _compress_base64(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 6)).decode()


class StaticPage:
    def __init__(self) -> None:
        self.widgets: set[str] = set()
        self.has_charts = False

    def render_blocks(self, blocks: Blocks, settings: Settings) -> str:
        blocks = list(blocks)
        deferred_payloads = {
            block.id: block for block in walk_blocks(blocks) if isinstance(block, DeferredPayload)
        }
        return "".join(self._render_block(block, settings, deferred_payloads) for block in blocks)

    def _render_block(
        self, block: Block, settings: Settings, deferred_payloads: dict[str, DeferredPayload]
    ) -> str:
        match block:
            case block_types.Group("row", children) if any(
                isinstance(child, _INPUT_BLOCK_TYPES) for child in children
            ):
                return ""  # the row's text only describes its inputs
            case block_types.Group(kind, children, props) if kind != "popover":
                parts = (self._render_block(child, settings, deferred_payloads) for child in children)
                widths = props.get("spec", [1] * len(children))
                cells = (
                    f'<div style="flex:{width}">{part}</div>'
                    for part, width in zip(parts, widths, strict=True)
                    if part
                )
                return f'<div class="{kind}">{"".join(cells)}</div>'
            case CanvasFigure():
                return self._render_figure(block, settings, deferred_payloads.get(block.data.get("id", "")))
            case block_types.Chart():
                self.has_charts = True
                figure = block.figure.update_layout(template="plotly_white", height=block.height)
                return f'<div data-chart="{_compress_base64(figure.to_json().encode())}"></div>'
            case block_types.Headline() | block_types.Table() | block_types.Text():
                return markup.render_block(block, get_glossary(settings.language))
            case block_types.TaggedWords():
                return markup.render_tagged_words(block)
            case block_types.Note(text, kind):
                return markup.render_note(text, kind)
            case block_types.ErrorBlock(key, params):
                return markup.render_note(settings.t(f"error.{key}", **params))
        return ""

    def _render_figure(
        self, figure: CanvasFigure, settings: Settings, deferred: DeferredPayload | None
    ) -> str:
        self.widgets.add(figure.widget)
        data = figure.data | {"isStandalone": True, "isClickable": False, "canOpenComputation": False}
        if deferred:
            data["weights"] = deferred.get_data()
        payload = widgets.pack_figure(replace(figure, data=data), settings)
        return f'<div data-widget="{figure.widget}" data-frame="{_compress_base64(payload)}"></div>'

    def render_document(self, title: str, language: str, body: str) -> str:
        styles = (_MODULE_DIRECTORY.parent / "layout" / "prose.css", _MODULE_DIRECTORY / "static_page.css")
        style = f"body{{{CSS_VARIABLES}}}" + "".join(file.read_text("utf-8") for file in styles)
        scripts = [f"<script>{plotly.offline.get_plotlyjs()}</script>"] if self.has_charts else []
        scripts.append(f"<script>{(_MODULE_DIRECTORY / 'static_page.js').read_text('utf-8')}</script>")
        for name in sorted(self.widgets):
            script, widget_style = widgets.read_source(name)
            mount = _MOUNT_SCRIPT.format(name=name, style=_compress_base64(widget_style.encode()))
            scripts.append(f'<script type="module">{script}{mount}</script>')
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        return (
            f'<!doctype html><html lang="{language}">{head}<title>{escape(title)}</title>'
            f"<style>{style}</style><main>{body}</main>{''.join(scripts)}"
        )
