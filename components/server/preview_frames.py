"""Build the live preview's messages: partial views while the layers run, then the whole view."""

import time
from collections.abc import Iterator

import numpy as np

from bertlab.errors import InputError
from bertlab.visualization import payloads
from components import pages, widgets
from components.export import markup
from components.locales.glossary import get_glossary
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, CanvasFigure, Headline, PartialView, Table, Text, walk_blocks

# Painting a partial view takes CPU time from the forward pass, so a short pass sends only the whole view.
_MIN_STREAMED_TOKENS = 24
_MIN_STREAMED_SECONDS = 0.1  # of the whole pass
_MIN_STREAMED_KEYSTROKE_SECONDS = 0.2  # higher, since pending layers would flicker during typing
_FIRST_FRAME_SECONDS = 0.16  # the longest wait for the first partial view
_FRAME_INTERVAL_SECONDS = 0.7
# A partial view is worth painting only if it precedes the next result by this much.
_MIN_LEAD_SECONDS, _MIN_RESULT_LEAD_SECONDS = 0.12, 0.05


def iter_frames(context: ViewContext, settings: Settings, is_keystroke: bool) -> Iterator[bytes]:
    if not isinstance(context.encoding_or_error, InputError) and context.token_count >= _MIN_STREAMED_TOKENS:
        for view in _select_partial_views(context, settings, is_keystroke):
            yield _pack_frame(view.build_blocks(), settings, is_final=False)
    yield _pack_frame(pages.build_page_blocks(context, settings), settings, is_final=True)


def _select_partial_views(
    context: ViewContext, settings: Settings, is_keystroke: bool
) -> Iterator[PartialView]:
    """Yield the view that completes the main result, and others at intervals while the user would wait."""
    layer_count, start = context.model.layer_count, time.monotonic()
    min_seconds = _MIN_STREAMED_KEYSTROKE_SECONDS if is_keystroke else _MIN_STREAMED_SECONDS
    deadline = start + _FIRST_FRAME_SECONDS
    for view in pages.iter_partial_views(context, settings):
        now = time.monotonic()
        layer_seconds = (now - start) / view.layer_count
        if layer_seconds * layer_count < min_seconds:
            continue
        next_result = (
            view.required_layer_count if view.layer_count < view.required_layer_count else layer_count
        )
        lead_seconds = (next_result - view.layer_count) * layer_seconds
        if view.layer_count == view.required_layer_count:
            is_sent = lead_seconds >= _MIN_RESULT_LEAD_SECONDS
        else:
            is_sent = lead_seconds >= _MIN_LEAD_SECONDS and now + layer_seconds > deadline
        if is_sent:
            yield view
            deadline = time.monotonic() + _FRAME_INTERVAL_SECONDS


def _pack_frame(blocks: Blocks, settings: Settings, is_final: bool) -> bytes:
    """Pack the figures of the input by key, and the HTML of the headline, tables and text in page order."""
    figures, html, glossary = {}, [], get_glossary(settings.language)
    for block in walk_blocks(blocks):
        if isinstance(block, CanvasFigure) and block.data.get("tokenCount"):
            figures[block.key] = np.frombuffer(widgets.pack_figure(block, settings), np.uint8)
        elif isinstance(block, Headline | Table | Text):
            html.append(markup.render_block(block, glossary))
    texts = [settings.a, settings.b]
    return payloads.pack_payload({"texts": texts, "figures": figures, "html": html, "isFinal": is_final})
