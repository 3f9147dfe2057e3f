"""One layer as a block diagram, in its model family's order. widgets/overview.layer.js draws it."""

from typing import Any

from torch import nn

from bertlab.visualization import attention
from components.locales.glossary import get_glossary
from components.state.settings import Settings
from components.state.view_context import ViewContext

_ACTIVATION_SETTINGS = ("hidden_act", "hidden_activation", "activation")
# The glossary key that explains each part of the diagram, by the part's stage
_TERMS = {
    "query": "query",
    "rotated_query": "query",
    "key": "key",
    "rotated_key": "key",
    "value": "value",
    "weights": "self_attention",
    "projected": "output_projection",
    "attention_sum": "residual",
    "attention_normed": "layer_norm",
    "expanded": "up_projection",
    "expanded_gated": "up_projection",
    "activated": "activation",
    "gated": "activation",
    "contracted": "down_projection",
    "feed_forward_sum": "residual",
    "feed_forward_normed": "layer_norm",
    "final_normed": "layer_norm",
    # These parts are not stages.
    "head": "attention_head",
    "feed_forward": "feed_forward",
}

Node = dict[str, Any]


def format_parameter_count(count: int) -> str:
    """Format `count` in millions ("7.1M") from 1e6 up, and with thousands separators below that."""
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count:,}"


def get_activation_name(config: Any) -> str:
    activation = next(getattr(config, name) for name in _ACTIVATION_SETTINGS if hasattr(config, name))
    return "GELU" if "gelu" in activation else activation


def build_diagram_data(context: ViewContext, settings: Settings, layer: int) -> dict[str, Any]:
    t, model, glossary = settings.t, context.model, get_glossary(settings.language)
    thumbnails = context.get_or_compute(
        ("thumbnails", layer), lambda: attention.build_thumbnails(context.get_attention(layer))
    )
    return {
        "index": layer,
        "title": t("diagram.title", layer=layer, shape=(context.token_count, model.config.hidden_size)),
        "nodes": _build_nodes(context, settings, layer),
        "terms": {part: [glossary.titles[key], glossary.definitions[key]] for part, key in _TERMS.items()},
        "thumbnails": thumbnails,
        "ablatedHeads": context.interventions.get_ablated_heads(layer),
    }


def _build_nodes(context: ViewContext, settings: Settings, layer: int) -> list[Node]:
    """Return the diagram's nodes with their stages. A residual branches before a "startsResidual" node."""
    t, model, encoder = settings.t, context.model, context.model.encoder
    parts, hidden_size = encoder.layers[layer].parts | encoder.parts, model.config.hidden_size
    is_gated, intermediate_size = "expand_gated" in parts, parts["contract"].in_features

    def build_node(kind: str, stage: str, title: str, shape: str = "", roles: str = "") -> Node:
        modules = [parts[role] for role in roles.split() if role in parts]
        count = sum(parameter.numel() for module in modules for parameter in module.parameters())
        return {"kind": kind, "stage": stage, "title": title, "shape": shape, "parameters": count}

    def build_norm_nodes(stage: str, role: str) -> list[Node]:
        if isinstance(parts[role], nn.Identity):  # ModernBERT's first layer gets normalised input
            return []
        return [build_node("box", stage, "LayerNorm", str(hidden_size), role)]

    def build_sublayer(body: list[Node], norm_nodes: list[Node], stage: str) -> list[Node]:
        add = build_node("add", stage, t(f"stage.{stage}"))
        first, *rest = [*norm_nodes, *body, add] if encoder.family.is_pre_norm else [*body, add, *norm_nodes]
        return [first | {"startsResidual": True}, *rest]

    split_shape = f"{hidden_size} → {model.head_count} × {hidden_size // model.head_count}"
    stages = ["rotated_query", "rotated_key", "value"] if "rotary" in parts else ["query", "key", "value"]
    attention_nodes = [
        build_node("split", stages[0], "Q, K, V", split_shape, "query key value query_key_value")
        | {"stages": stages},
        build_node(
            "heads",
            "weights",
            t("diagram.heads", count=model.head_count),
            f"{context.token_count} × {context.token_count}",
        ),
        build_node(
            "box",
            "projected",
            t("diagram.output_projection"),
            f"{hidden_size} → {hidden_size}",
            "attention_output",
        ),
    ]
    activation_label = t(
        "stage.gated" if is_gated else "stage.activated", activation=get_activation_name(model.config)
    )
    expanded_size = 2 * intermediate_size if is_gated else intermediate_size
    activation_stage = "gated" if is_gated else "activated"
    feed_forward_node = build_node(
        "feed_forward", activation_stage, t("section.feed_forward"), roles="expand expand_gated contract"
    )
    feed_forward_node["children"] = [
        build_node(
            "box",
            "expanded_gated" if is_gated else "expanded",
            t("diagram.up_projection"),
            f"{hidden_size} → {expanded_size}",
            "expand expand_gated",
        ),
        build_node("box", activation_stage, activation_label),
        build_node(
            "box",
            "contracted",
            t("diagram.down_projection"),
            f"{intermediate_size} → {hidden_size}",
            "contract",
        ),
    ]
    nodes = build_sublayer(
        attention_nodes, build_norm_nodes("attention_normed", "attention_norm"), "attention_sum"
    )
    nodes += build_sublayer(
        [feed_forward_node], build_norm_nodes("feed_forward_normed", "feed_forward_norm"), "feed_forward_sum"
    )
    if "final_norm" in parts and layer == model.layer_count - 1:
        nodes += build_norm_nodes("final_normed", "final_norm")
    return nodes
