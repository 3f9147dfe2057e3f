"""Render scores as colour-coded HTML without JavaScript, for display in notebooks."""

from collections.abc import Sequence
from html import escape

from torch import Tensor

from bertlab.palette import COLOUR_RAMPS

_NEGATIVE_COLOUR, _POSITIVE_COLOUR = COLOUR_RAMPS["signed"][0][1], COLOUR_RAMPS["signed"][0][-2]


def _format_style(value: float, max_magnitude: float) -> str:
    alpha = round(255 * min(1, abs(value) / (max_magnitude or 1)))
    colour = _NEGATIVE_COLOUR if value < 0 else _POSITIVE_COLOUR
    return f"background:{colour}{alpha:02x};padding:2px 6px;text-align:center"


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_word_scores(title: str, texts: Sequence[str], scores: Tensor) -> str:
    max_magnitude = float(scores.abs().max())
    spans = (
        f'<span style="display:inline-block;margin:1px;{_format_style(score, max_magnitude)}">'
        f"<bdi>{escape(text)}</bdi><br><small>{score:+.4f}</small></span>"
        for text, score in zip(texts, scores.tolist(), strict=True)
    )
    return f'{render_paragraph(title)}<div class="tex2jax_ignore mathjax_ignore">{"".join(spans)}</div>'


def render_head_table(title: str, values: Tensor) -> str:
    """Render `values`, shape (layer, head), as an HTML table."""
    max_magnitude = float(values.abs().max())
    rows = ["<th></th>" + "".join(f"<th>H{head}</th>" for head in range(values.shape[1]))]
    for layer, row in enumerate(values.tolist()):
        cells = "".join(
            f'<td style="{_format_style(value, max_magnitude)}">{value:.3f}</td>' for value in row
        )
        rows.append(f"<th>L{layer}</th>{cells}")
    return f"{render_paragraph(title)}<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
