"""Parameter and FLOP counts from formulas: a comparison of catalog models, and a calculator."""

from bisect import bisect
from dataclasses import asdict

import plotly.graph_objects as go

from bertlab.architecture import Architecture
from bertlab.errors import InputError
from bertlab.palette import COLOURS, PARAMETER_COLOURS
from components.catalog import MODELS
from components.locales import Translator
from components.state.page_settings import MAX_SIZES
from components.state.setting_spec import Interval
from components.state.settings import Settings, set_values
from components.views import controls
from components.views.blocks import (
    Blocks,
    Button,
    Control,
    ErrorBlock,
    Group,
    Headline,
    Note,
    caption,
    columns,
    row,
    table,
)
from components.views.charts import build_chart
from components.views.codegen import Call, Code, Variable
from components.views.layer_diagram import format_parameter_count

_SIZE_FIELDS = ("vocab", "layers", "hidden", "heads", "feed_forward")
_FLOP_COLOURS = {"projections": "attention", "scores": "heads", "feed_forward": "feed_forward"}
_CALCULATOR_WIDTHS = (3, 10, 7)  # the inputs, the table and the chart
_MAX_MODELS_BESIDE_CHART = 4  # a table with more columns needs the full width


def _get_model_names(t: Translator) -> dict[str, str]:
    return {name: t(f"model.{entry.locale_key}") for name, entry in MODELS.items()}


def build_model_selector(settings: Settings) -> Group:
    label = settings.t("sizes.models")
    pills = controls.pills(settings, "parameters.compared_models", label, _get_model_names(settings.t))
    return Group("popover", [pills], {"label": label})


def _describe_comparison(counts: dict[str, int], t: Translator) -> str:
    """Compare the largest and the smallest of `counts`, the backbones' parameter counts by model name."""
    if not counts:
        return t("sizes.headline_none")
    largest, smallest = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
    if len(counts) == 1:
        return t("sizes.headline_one", name=largest, count=counts[largest])
    if counts[largest] == counts[smallest]:
        return t("sizes.headline_equal", model_count=len(counts), count=counts[largest])
    return t(
        "sizes.headline_ratio",
        name=largest,
        other=smallest,
        ratio=counts[largest] / counts[smallest],
        count=counts[largest],
        other_count=counts[smallest],
    )


def build_comparison(settings: Settings) -> Blocks:
    t, names = settings.t, _get_model_names(settings.t)
    selected = {names[name]: MODELS[name].architecture for name in settings.parameters.compared_models}
    totals = [architecture.backbone for architecture in selected.values()]
    yield Headline(_describe_comparison(dict(zip(selected, totals, strict=True)), t), "parameter")
    if not selected:
        yield Note(t("sizes.no_selection"))
        return
    counts = [architecture.parameters() for architecture in selected.values()]
    bars = [
        go.Bar(
            name=t(f"section.{part}"),
            x=list(selected),
            y=[count[part] for count in counts],
            marker_color=PARAMETER_COLOURS[part],
            hovertemplate="%{y:,}",
        )
        for part in counts[0]
    ]
    figure = go.Figure(bars, {"barmode": "stack", "yaxis_title": t("parameters.count")})
    for name, total in zip(selected, totals, strict=True):
        figure.add_annotation(
            x=name, y=total, text=format_parameter_count(total), showarrow=False, yanchor="bottom"
        )
    table_rows: list[tuple[str, list[object]]] = [
        *(
            ("", [t(f"sizes.{size}"), *(getattr(a, size) for a in selected.values())])
            for size in _SIZE_FIELDS
        ),
        ("strong", [t("parameters.backbone"), *totals]),
        *(("indented", [t(f"section.{part}"), *(count[part] for count in counts)]) for part in counts[0]),
        ("", [t("sizes.megabytes"), *(round(4 * total / 1e6) for total in totals)]),
    ]
    chart = build_chart("comparison", t("parameters.tab_compare"), figure, 430)
    details: Blocks = [
        table([t("parameters.part"), *selected], table_rows),
        caption(t("sizes.comparison_caption")),
    ]
    if len(selected) <= _MAX_MODELS_BESIDE_CHART:
        yield columns([2, 3], [chart], details)
    else:
        yield chart
        yield from details
    yield Code(
        "[size.parameters() for size in {}]",
        [Call(Architecture, **asdict(architecture)) for architecture in selected.values()],
    )


def _build_size_input(settings: Settings, size: str) -> Control:
    step = settings.parameters.calculator.heads if size == "hidden" else 1
    label, allowed = settings.t(f"sizes.{size}"), Interval(1, MAX_SIZES[size])
    return controls.number_input(
        settings, f"parameters.calculator.{size}", label, allowed, step=step, width=160
    )


def _build_head_count_buttons(settings: Settings) -> Blocks:
    """Yield buttons for the nearest smaller and larger head counts that divide the hidden size."""
    size = settings.parameters.calculator
    divisors = [count for count in range(1, MAX_SIZES["heads"] + 1) if size.hidden % count == 0]
    index = bisect(divisors, size.heads)
    for count in divisors[index - 1 : index + 1]:
        label = settings.t("sizes.use_heads", heads=count)
        yield Button(label, set_values(parameters__calculator__heads=count), f"use-heads-{count}")


def build_calculator(settings: Settings) -> Blocks:
    t, sizes = settings.t, settings.parameters.calculator
    inputs = row(*(_build_size_input(settings, size) for size in MAX_SIZES))
    call = Call(Architecture, **{size: getattr(sizes, size) for size in _SIZE_FIELDS})
    try:
        architecture = call()
    except InputError as error:  # the inputs' bounds exclude every error but this one
        text = t("sizes.headline_not_divisible", hidden=sizes.hidden, heads=sizes.heads)
        yield Headline(text, "attention_head")
        buttons = row(*_build_head_count_buttons(settings))
        yield columns(
            _CALCULATOR_WIDTHS, [inputs], [ErrorBlock(error.key, error.params), buttons], [], gap="small"
        )
        return
    flops = sum(architecture.flops(sizes.tokens).values())
    text = t("sizes.headline_calculator", count=architecture.backbone, flops=flops, tokens=sizes.tokens)
    yield Headline(text, "flops")
    yield columns(
        _CALCULATOR_WIDTHS,
        [inputs],
        _build_formula_table(architecture, sizes.tokens, t),
        _build_flops_chart(architecture, sizes.tokens, t),
        gap="small",
    )
    yield Code("{0}.parameters(), {0}.flops({1})", Variable("size", call, call), sizes.tokens)


def _build_formula_table(architecture: Architecture, token_count: int, t: Translator) -> Blocks:
    counts, flops = architecture.parameters(), architecture.flops(token_count)
    table_rows: list[tuple[str, list[object]]] = [
        *(("", [t(f"section.{part}"), t(f"sizes.formula_{part}"), n]) for part, n in counts.items()),
        ("strong", [t("parameters.count"), "", architecture.backbone]),
        *(("", [t(f"sizes.operation_{part}"), t(f"sizes.flops_{part}"), n]) for part, n in flops.items()),
        ("strong", [t("sizes.flops", tokens=token_count), "", sum(flops.values())]),
    ]
    yield table(
        [t("parameters.part"), t("parameters.formula"), t("sizes.count")], table_rows, text_column_count=2
    )
    head_dim = architecture.hidden // architecture.heads
    yield caption(
        t("sizes.head_count_caption", heads=architecture.heads, width=head_dim), t("sizes.symbols_caption")
    )


def _build_flops_chart(architecture: Architecture, token_count: int, t: Translator) -> Blocks:
    lengths = [1, *range(8, 513, 8)]
    areas = [
        go.Scatter(
            name=t(f"sizes.operation_{part}"),
            x=lengths,
            y=[architecture.flops(length)[part] / 1e9 for length in lengths],
            stackgroup="flops",
            line_color=PARAMETER_COLOURS[colour],
            hovertemplate="%{y:,.3f}",
        )
        for part, colour in _FLOP_COLOURS.items()
    ]
    layout = {"xaxis_title": t("sizes.tokens"), "yaxis_title": t("sizes.gigaflops"), "hovermode": "x"}
    marker = {"type": "line", "x0": token_count, "x1": token_count, "y0": 0, "y1": 1, "yref": "paper"}
    figure = go.Figure(areas, layout).add_shape(marker, line={"dash": "dot", "color": COLOURS["muted"][1]})
    yield build_chart("flops", t("sizes.gigaflops"), figure, 400)
    yield caption(t("sizes.complexity_caption"))
