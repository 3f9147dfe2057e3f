import gc
import weakref

import pytest

import bertlab
from bertlab.engine.incremental_forward import IncrementalForward
from bertlab.interventions import NO_INTERVENTIONS
from tests.checkpoints import PAIR, all_close, load, run_reference


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 2], [1]])
def test_an_incremental_forward_pass_equals_transformers(checkpoint, order):
    model, (attention, hidden) = load(checkpoint), run_reference(checkpoint, *PAIR)
    forward = IncrementalForward(model.encoder, model.encode(*PAIR), NO_INTERVENTIONS)
    assert all_close(forward.compute_trace(model.encoder, 0).hidden, hidden[:1])
    for layer in order:
        assert all_close(forward.compute_layer_attention(model.encoder, layer), attention[layer])
    assert all_close(forward.compute_trace(model.encoder, 2).attention, attention[:2])
    trace = forward.compute_trace(model.encoder)
    assert all_close(trace.hidden, hidden) and all_close(trace.attention, attention)


def test_an_incremental_forward_pass_does_not_retain_its_model(checkpoint):
    model = bertlab.load(checkpoint)
    forward = IncrementalForward(model.encoder, model.encode(*PAIR), NO_INTERVENTIONS)
    forward.compute_layer_attention(model.encoder, 0)
    backbone = weakref.ref(model.encoder.backbone)
    del model
    gc.collect()
    assert backbone() is None and forward.completed_layer_count == 1
