"""A lazy forward pass for one input, which runs only the layers that callers request."""

import threading

import torch
from torch import Tensor

from bertlab.encoding import Encoding
from bertlab.engine.devices import convert_out_of_memory
from bertlab.engine.encoder import Encoder, compute_attention
from bertlab.errors import check_index
from bertlab.interventions import Interventions
from bertlab.trace import Embeddings, Trace, compute_attention_weights


class IncrementalForward:
    """Each method takes the encoder as an argument, so that a cached instance does not retain the model."""

    @convert_out_of_memory()
    def __init__(self, encoder: Encoder, encoding: Encoding, interventions: Interventions) -> None:
        config = encoder.config
        layer_count, head_count, hidden_size = (
            len(encoder.layers),
            config.num_attention_heads,
            config.hidden_size,
        )
        interventions.check_bounds(layer_count, head_count)
        ids, segment_ids = torch.tensor([[encoding.ids], [encoding.segment_ids]], device=encoder.device)
        embedded, length = encoder.embed(ids, segment_ids, interventions.without), len(encoding.token_infos)
        stages = {name: None if part is None else part[0].cpu() for name, part in vars(embedded).items()}
        query, key, value = torch.empty(3, layer_count, head_count, length, hidden_size // head_count)
        self._trace = Trace(  # filled in as the layers run
            encoding=encoding,
            interventions=encoder.add_causal_mask(interventions),
            position_ids=encoder.get_position_ids(ids)[0].tolist(),
            embeddings=Embeddings(**stages),  # type: ignore[arg-type]
            hidden=torch.empty(layer_count + 1, length, hidden_size),
            query=query,
            key=key,
            value=value,
            windows=tuple(layer.window for layer in encoder.layers),
            model_name=str(encoder.config.name_or_path),
        )
        self._trace.hidden[0] = encoder.project(embedded.normalized)[0]
        self.completed_layer_count = 0  # layers whose output is stored
        self._qkv_layer_count = 0  # layers whose Q, K and V are stored
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return self._trace.nbytes

    def compute_trace(self, encoder: Encoder, layer_count: int | None = None) -> Trace:
        """Return the trace of the first `layer_count` layers (default: all)."""
        layer_count = len(encoder.layers) if layer_count is None else layer_count
        self._run_layers(encoder, layer_count)
        return self._trace.slice_layers(layer_count)

    def compute_layer_attention(self, encoder: Encoder, layer: int) -> Tensor:
        """Return the weights of `layer`: (head, query, key). Calls in layer order avoid recomputation."""
        check_index("layer", layer, len(encoder.layers))
        weights = (
            self._run_layers(encoder, layer + 1, attention_only=True)
            if layer >= self._qkv_layer_count
            else None
        )
        return self._trace.layer_attention(layer) if weights is None else weights.cpu()

    def _run_layers(self, encoder: Encoder, layer_count: int, attention_only: bool = False) -> Tensor | None:
        """Run the first `layer_count` layers, skipping those that are complete.

        With `attention_only`, return the attention weights of the last of them, if this call ran it.
        """
        trace, weights = self._trace, None

        def record_qkv(
            layer: int, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None
        ) -> Tensor:
            nonlocal weights
            if layer >= self._qkv_layer_count:
                trace.query[layer], trace.key[layer], trace.value[layer] = query[0], key[0], value[0]
                self._qkv_layer_count = layer + 1
            if not attention_only or layer < layer_count - 1:
                return compute_attention(layer, query, key, value, attention_mask)
            weights = compute_attention_weights(query, key, attention_mask)
            return weights @ value

        with self._lock, torch.inference_mode():
            for layer in range(self.completed_layer_count, layer_count):
                hidden = trace.hidden[layer, None].to(encoder.device)
                if attention_only and layer == len(encoder.layers) - 1:  # skip the final feed-forward block
                    encoder.compute_head_outputs(layer, hidden, trace.interventions, record_qkv)
                    break
                (output,) = encoder.iter_layers(
                    hidden, record_qkv, trace.interventions, layers=range(layer, layer + 1)
                )
                trace.hidden[layer + 1], self.completed_layer_count = output[0], layer + 1
        return None if weights is None else weights[0]
