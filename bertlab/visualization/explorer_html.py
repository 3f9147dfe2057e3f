"""The attention explorer as one HTML file, which needs no server and no network."""

import base64
import gzip
import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from bertlab.analysis.attention_filter import AttentionFilter, build_attention_filter
from bertlab.atomic_write import write_file
from bertlab.errors import InputError, check_choice, check_index, check_type
from bertlab.palette import COLOURS
from bertlab.trace import Trace
from bertlab.visualization import attention, bertviz_input, payloads
from bertlab.visualization.source_text import truncate_at_word

_MAX_ATTENTION_ELEMENTS = 24 * 16 * 512**2

# The payload is base64-encoded, so user text never becomes part of the script.
_PAGE_TEMPLATE = """<!doctype html>
<html lang="{language}"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<body style="margin:16px;background:{colour};--st-background-color:{colour};--st-font:system-ui,sans-serif">
<div></div>
<p style="font:14px system-ui,sans-serif;color:#5c5c6b">{source}</p>
<script type="module">
{script}
const shadow = document.querySelector("div").attachShadow({{ mode: "open" }});
shadow.append(createElement("style", "", atob("{style}")));
const packed = Uint8Array.from(atob("{frame}"), (character) => character.charCodeAt(0));
const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const data = new Uint8Array(await new Response(stream).arrayBuffer());
mount({{ data, parentElement: shadow, setStateValue() {{}} }});
</script>
"""


@dataclass(frozen=True, repr=False)
class Explorer:
    """A self-contained HTML page. Renders inline in Jupyter."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() not in ("", ".html", ".htm"):
            raise InputError("not_html", name=Path(path).name)
        write_file(path, self.html.encode())

    def _repr_html_(self) -> str:
        style = "width:100%;height:520px;border:0"
        sandbox = "allow-scripts allow-downloads"
        return f'<iframe sandbox="{sandbox}" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def explorer(*args: Any, **kwargs: Any) -> Explorer:
    """Build an attention explorer from a trace, or from any model's attentions and tokens.

    For the arguments, see `build_from_trace` and `build_from_attention`.
    """
    is_trace = isinstance(args[0], Trace) if args else "trace" in kwargs
    return build_from_trace(*args, **kwargs) if is_trace else build_from_attention(*args, **kwargs)


def build_from_trace(
    trace: Trace,
    layer: int = 0,
    head: int = 0,
    *,
    block: str = "all",
    special: bool = True,
    words: bool = False,
    language: str = "en",
) -> Explorer:
    """Build an explorer that opens at `layer` and `head`. For the filters, see `build_attention_filter`."""
    check_type(trace, Trace, "a trace from model.run")
    attention_filter = build_attention_filter(trace.encoding, block, special, words)
    data = _build_payload(
        trace.layer_attention, trace.query.shape[:2], attention_filter, layer, [head], language
    )
    data |= {"hideSpecial": not special, "ablatedHeads": sorted(trace.interventions.ablate)}
    interventions = (
        f"{name}={value}" for name, value in trace.interventions.to_nondefault_keywords().items()
    )
    source = [
        truncate_at_word(" / ".join(trace.encoding.texts)),
        " · ".join([Path(trace.model_name).name, *interventions]),
    ]
    return build_standalone(data, source, language)


def build_from_attention(
    attention: Any = (),
    tokens: Sequence[str] | None = None,
    sentence_b_start: int | None = None,
    prettify_tokens: bool = True,
    layer: int | None = None,
    heads: Sequence[int] | None = None,
    *,
    include_layers: Sequence[int] | None = None,
    html_action: str = "view",
    language: str = "en",
) -> Explorer:
    """Build an explorer from the arguments of BertViz's `head_view`.

    It always includes every layer, and is returned regardless of `html_action`.
    """
    layers = bertviz_input.parse_attention(attention)
    encoding = bertviz_input.build_encoding(tokens, layers[0].shape[-1], sentence_b_start, prettify_tokens)
    if layer is None:
        layer = include_layers[0] if include_layers else 0
    sizes = len(layers), len(layers[0])
    data = _build_payload(
        layers.__getitem__, sizes, build_attention_filter(encoding), layer, list(heads or [0]), language
    )
    return build_standalone(data, [truncate_at_word(encoding.texts[0])], language)


def _build_payload(
    maps: attention.LayerMaps,
    sizes: Sequence[int],
    attention_filter: AttentionFilter,
    layer: int,
    heads: list[int],
    language: str,
) -> dict[str, Any]:
    """Return the payload for attention.js. `sizes` is (layer count, head count)."""
    check_choice(language, payloads.LANGUAGES)
    check_index("layer", layer, sizes[0])
    for head in heads:
        check_index("head", head, sizes[1])
    if (
        sizes[0] * sizes[1] * (length := len(attention_filter.encoding.token_infos)) ** 2
        > _MAX_ATTENTION_ELEMENTS
    ):
        raise InputError("too_many_tokens_to_render", tokens=length)
    return attention.build_overview(maps, sizes[0], attention_filter) | {
        "weights": attention.encode_all_heads(maps, sizes[0], attention_filter),
        "initialSelection": {"layer": layer, "heads": heads},
        "measure": payloads.load_translations(language)["measure_explorer"],
        "combine": "one" if len(heads) == 1 else "overlay",
        "ablatedHeads": [],
        "badges": [],
    }


def build_standalone(data: dict[str, Any], source: list[str], language: str) -> Explorer:
    """Build the page. `data` is the attention.js payload with all heads' weights; `source` is its caption."""
    payload = data | {
        "key": "attention",
        "isStandalone": True,
        "source": source,
        "translations": payloads.load_translations(language),
    }
    script, style = payloads.load_assets(payloads.ASSET_DIRECTORY / "attention.js")
    page = _PAGE_TEMPLATE.format(
        language=language,
        title=escape(truncate_at_word(source[0], 120)),
        source=escape(" · ".join([data["measure"], *source])),
        colour=COLOURS["background"][0],
        script=script,
        style=base64.b64encode(style.encode()).decode(),
        frame=base64.b64encode(gzip.compress(payloads.pack_payload(payload), 1)).decode(),
    )
    return Explorer(page)
