"""Semantic colours as (light, dark). Colours that appear together are colour-blind safe."""

COLOURS = {
    "background": ("#ffffff", "#14141b"),
    "panel": ("#f3f3f6", "#24242f"),
    "text": ("#1d1d26", "#ececf2"),
    "muted": ("#5c5c6b", "#a6a6b6"),
    "border": ("#d6d6df", "#3b3b4a"),
    "accent": ("#4338a8", "#a9a2f7"),
    "highlight": ("#ffe79a", "#5c4d12"),
    "a": ("#0068a5", "#62b8ee"),
    "b": ("#b84c00", "#ff9f57"),
    "token": ("#a03a78", "#ea94c6"),
    "segment": ("#00755a", "#3fd3a6"),
    "position": ("#806400", "#e8cb55"),
    "query": ("#6b3fc8", "#bda4ff"),
    "key": ("#007785", "#52d2e2"),
    "value": ("#a83232", "#ff9494"),
}

# Evenly spaced stops, from the lowest value to the highest.
COLOUR_RAMPS = {
    "weight": (["#f5f5fa", "#a9a6e0", "#5548b8", "#1e1257"], ["#1d1d28", "#4a42a0", "#9d94f0", "#f6f2ff"]),
    "signed": (
        ["#12467f", "#5c9fd0", "#f6f5f3", "#e58a62", "#9c1c24"],
        ["#a8d8ff", "#3679b8", "#1f1f28", "#bd5238", "#ffc4a3"],
    ),
}

# Categorical colours, such as for overlaid heads. The Okabe-Ito palette comes first.
SERIES_COLOURS = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8f6bd8", "#a3a300"),
    *("#a0522d", "#7f7f8c", "#e0457b", "#00b3b3", "#5f6fe0", "#6aa84f", "#b5179e", "#c9a66b"),
]

CSS_VARIABLES = "".join(f"--{name}:light-dark({light},{dark});" for name, (light, dark) in COLOURS.items())

# Fills for parts of the model, dark enough for white text in either theme.
PARAMETER_COLOURS = {
    "embeddings": "#7d4a6b",
    **{part: COLOURS[part][0] for part in ("token", "segment", "position")},
    "layers": COLOURS["accent"][0],
    "attention": "#6a5ecf",
    "feed_forward": "#2b7a9b",
    "final_norm": "#6b6b78",
    "pooler": "#6b6b78",
    "heads": "#a85a1e",
}
