"""Scaled dot-product attention, step by step, for one query token in one head."""

from bertlab.analysis.activations import compute_attention_steps
from bertlab.visualization.payloads import build_axis
from components.pages.inside import headlines
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen
from components.views.blocks import Blocks, CanvasFigure, caption
from components.views.canvas_figures import compute_colour_limit
from components.views.codegen import Call, Code

_CSV_COLUMNS = ("dots", "scores", "weights")


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, layer, head, token = settings.t, settings.layer, settings.head, settings.token
    call = Call(
        compute_attention_steps, codegen.bind_trace(context, layer + 1), layer=layer, head=head, token=token
    )
    steps = codegen.evaluate_cached(context, call)
    yield headlines.describe_attention(context, settings, steps)
    yield canvas_figures.build_token_picker(context, settings, "query")
    exponentials = steps.scores.double().exp()
    limits = {name: compute_colour_limit(getattr(steps, name)) for name in ("keys", "products", "values")}
    data = vars(steps) | {
        "tokenCount": context.token_count,
        "tokens": build_axis(context.encoding),
        "token": token,
        "isAblated": (layer, head) in context.interventions.ablate,
        "exponentials": [f"{value:.6g}" for value in exponentials.tolist()],
        "denominator": f"{exponentials.sum():.6g}",
        "limits": limits | {"weighted": compute_colour_limit(steps.sum)},
    }
    rows = [
        ["key", *_CSV_COLUMNS],
        *zip(context.encoding.labels, *(data[step].tolist() for step in _CSV_COLUMNS), strict=True),
    ]
    title = f"{t('inside.tab_arithmetic')}: L{layer} H{head} {context.encoding.labels[token]}"
    yield CanvasFigure(title, lambda: rows, "arithmetic", "arithmetic", data | {"heading": title})
    explanation = t("inside.attention_computation_caption", size=len(steps.query), count=context.token_count)
    yield caption(
        explanation + t("inside.rotary_embedding") if "rotary" in context.model.encoder.parts else explanation
    )
    yield Code("{}", call)
