"""Module paths for each model family. To support a new family, extend `FAMILIES`."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Family:
    """Module paths by role. A role is omitted if the family has no such module."""

    parts: dict[str, str]  # from the backbone
    layers: str  # the list of layers, from the backbone
    layer_parts: dict[str, str]  # from one layer
    required_config: dict[str, object] = field(default_factory=dict)  # other values are unsupported
    has_position_offset: bool = False  # positions start at the padding id + 1
    is_pre_norm: bool = False  # LayerNorm precedes each block, instead of following the residual sum
    needs_default_matmul: bool = False  # amplifies rounding errors: oneDNN would exceed the 1e-4 tolerance


_STANDARD_ENCODER_CONFIG = {"is_decoder": False, "position_embedding_type": "absolute"}
_EMBEDDING_PATHS = {
    "token": "embeddings.word_embeddings",
    "position": "embeddings.position_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
}
_PATHS_WITH_SEGMENTS = _EMBEDDING_PATHS | {"segment": "embeddings.token_type_embeddings"}

_BERT = Family(
    parts=_PATHS_WITH_SEGMENTS | {"pooler": "pooler.dense"},
    layers="encoder.layer",
    layer_parts={
        "attention": "attention.self",
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "attention_output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expand": "intermediate.dense",
        "activation": "intermediate.intermediate_act_fn",
        "contract": "output.dense",
        "feed_forward_norm": "output.LayerNorm",
    },
    required_config=_STANDARD_ENCODER_CONFIG,
)
_ROBERTA = replace(_BERT, has_position_offset=True)

FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "electra": replace(_BERT, parts=_PATHS_WITH_SEGMENTS | {"projection": "embeddings_project"}),
    "distilbert": Family(
        parts=_EMBEDDING_PATHS,
        layers="transformer.layer",
        layer_parts={
            "attention": "attention",
            "query": "attention.q_lin",
            "key": "attention.k_lin",
            "value": "attention.v_lin",
            "attention_output": "attention.out_lin",
            "attention_norm": "sa_layer_norm",
            "expand": "ffn.lin1",
            "activation": "ffn.activation",
            "contract": "ffn.lin2",
            "feed_forward_norm": "output_layer_norm",
        },
    ),
    "albert": Family(
        parts=_PATHS_WITH_SEGMENTS
        | {"projection": "encoder.embedding_hidden_mapping_in", "pooler": "pooler"},
        layers="encoder.albert_layer_groups",
        layer_parts={
            "attention": "albert_layers.0.attention",
            "query": "albert_layers.0.attention.query",
            "key": "albert_layers.0.attention.key",
            "value": "albert_layers.0.attention.value",
            "attention_output": "albert_layers.0.attention.dense",
            "attention_norm": "albert_layers.0.attention.LayerNorm",
            "expand": "albert_layers.0.ffn",
            "activation": "albert_layers.0.activation",
            "contract": "albert_layers.0.ffn_output",
            "feed_forward_norm": "albert_layers.0.full_layer_layer_norm",
        },
        required_config=_STANDARD_ENCODER_CONFIG | {"inner_group_num": 1},
    ),
    "modernbert": Family(
        parts={
            "token": "embeddings.tok_embeddings",
            "embedding_norm": "embeddings.norm",
            "rotary": "rotary_emb",
            "final_norm": "final_norm",
        },
        layers="layers",
        layer_parts={
            "attention_norm": "attn_norm",
            "attention": "attn",
            "query_key_value": "attn.Wqkv",
            "attention_output": "attn.Wo",
            "feed_forward_norm": "mlp_norm",
            "expand_gated": "mlp.Wi",
            "activation": "mlp.act",
            "contract": "mlp.Wo",
        },
        is_pre_norm=True,
        needs_default_matmul=True,
    ),
}
