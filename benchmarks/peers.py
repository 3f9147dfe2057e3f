"""Time Inspectus and BertViz from text to figure: the forward pass, building the HTML, and painting it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import bertviz
import inspectus
import torch
import transformers
from playwright.sync_api import Page

from components.pages.attention.bertviz_page import build_offline_html

# Runs in the peer's page: records the time from navigation to the first frame that contains the figure.
_TIMING_SCRIPT = """
const poll = () => document.querySelector(%r)
    ? setTimeout(() => { window.painted = performance.now(); })
    : requestAnimationFrame(poll);
requestAnimationFrame(poll);
"""


def _render_inspectus(attention: Any, tokens: list[str]) -> str:
    displayed: list[Any] = []
    with mock.patch("IPython.display.display", displayed.append):
        inspectus.attention(attention, [token.replace("#", "") for token in tokens])  # it fails on "##"
    return '<!doctype html><meta charset="utf-8">' + "".join(part.data for part in displayed)


def _render_bertviz(attention: Any, tokens: list[str]) -> str:
    return build_offline_html(bertviz.head_view(attention, tokens, html_action="return").data)


PEERS: dict[str, tuple[Callable[[Any, list[str]], str], str]] = {
    "Inspectus": (_render_inspectus, "svg rect"),
    "BertViz": (_render_bertviz, "svg line"),
}


class PeerRunner:
    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")

    def time_peer(self, peer: str, text: str, page: Page, file: Path) -> float:
        build, selector = PEERS[peer]
        start = time.perf_counter()
        inputs = self.tokenizer(text, return_tensors="pt")
        with torch.inference_mode():
            attention = self.model(**inputs, output_attentions=True).attentions
        html = build(attention, inputs.tokens())
        python_seconds = time.perf_counter() - start
        file.write_text(f"{html}<script>{_TIMING_SCRIPT % selector}</script>", "utf-8")
        page.goto(file.as_uri(), timeout=300_000)
        paint_ms = page.wait_for_function("window.painted", polling=50, timeout=300_000).json_value()
        page.evaluate("document.body.replaceChildren()")  # keep teardown out of the next timing
        return python_seconds + paint_ms / 1000
