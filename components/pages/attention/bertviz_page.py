"""BertViz's HTML, adapted to render offline."""

import re
from functools import cache, partial
from pathlib import Path

from bertlab.trace import Trace

# BertViz loads d3 and jQuery through require.js. Both are inlined; this d3 lacks `schemeCategory10`.
_REQUIREJS_SHIM = """
window.require = { config() {} };
window.requirejs = (names, start) => start(jQuery, d3);
d3.schemeCategory10 = d3.scale.category10().range();
"""
# The model view is 970 pixels wide regardless of the viewport, so scale it down to fit.
_FIT_TO_WIDTH_SCRIPT = (
    "<script>(onresize = () => { document.body.style.zoom = Math.min(1, innerWidth / 1000); })()</script>"
)


@cache
def _load_library_scripts() -> str:
    from xstatic.pkg import d3, jquery

    files = (Path(jquery.BASE_DIR) / "jquery.min.js", Path(d3.BASE_DIR) / "d3.js")
    return "".join(
        f"<script>{code}</script>" for code in (*(path.read_text("utf-8") for path in files), _REQUIREJS_SHIM)
    )


def build_offline_html(html: str) -> str:
    """Return a self-contained document from the `html` that BertViz's `head_view` or `model_view` returns."""
    body = re.sub(r'<script src="https://[^"]*"></script>', "", html, count=1)
    return f'<!doctype html><meta charset="utf-8">{_load_library_scripts()}{body}'


def render_html(trace: Trace, layers: list[int], is_model_view: bool) -> str:
    """Return the HTML of BertViz's head view or model view, containing only `layers`."""
    import bertviz  # imported lazily: it imports IPython, which is slow

    maps = {layer: trace.layer_attention(layer).double().round(decimals=4)[None] for layer in layers}
    # BertViz indexes this list by layer, so unselected layers need a placeholder.
    attention = [maps.get(layer, maps[layers[0]]) for layer in range(max(layers) + 1)]
    # BertViz writes tokens into a script as JSON, where "</script>" would end it. A lone surrogate, which no
    # input may contain, replaces "<" until the JSON is serialized.
    tokens = [label.replace("<", "\ud800") for label in trace.encoding.labels]
    segments = trace.encoding.sentence_ids
    render_view = partial(bertviz.model_view, display_mode="light") if is_model_view else bertviz.head_view
    html = render_view(
        attention,
        tokens,
        sentence_b_start=segments.index(1) if 1 in segments else None,
        prettify_tokens=False,
        include_layers=layers,
        html_action="return",
    ).data
    return build_offline_html(re.sub(r"\\ud800(?!\\ud[c-f])", r"\\u003c", html)) + (
        _FIT_TO_WIDTH_SCRIPT if is_model_view else ""
    )
