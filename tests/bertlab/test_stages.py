import pytest
import torch
from torch.nn.functional import gelu, layer_norm, linear

from bertlab.analysis import activations, geometry
from bertlab.analysis.bug_injection import BUGS, inject_bug
from tests.checkpoints import (
    BASE,
    PAIR,
    TINY,
    all_close,
    load,
    load_reference_model,
    load_uncached_reference,
    run_reference,
    tokenize_reference,
)


@pytest.mark.download
def test_each_stage_of_bert_rebuilds_the_next():
    model, reference = load(TINY), load_reference_model(TINY).encoder.layer[1]
    s = {stage.name: stage.values for stage in activations.compute_layer_stages(model, model.run(*PAIR), 1)}

    def dense(module, x):
        return linear(x, module.weight, module.bias)

    def norm(module, x):
        return layer_norm(x, (128,), module.weight, module.bias, 1e-12)

    q, k, v = (s[name].view(10, 2, 64).transpose(0, 1) for name in ("query", "key", "value"))
    expected = {
        "input": run_reference(TINY, *PAIR)[1][1],
        **{
            name: dense(getattr(reference.attention.self, name), s["input"])
            for name in ("query", "key", "value")
        },
        "weights": (q @ k.mT / 8).softmax(dim=-1),
        "concatenated": torch.cat(list(s["weights"] @ v), dim=1),
        "projected": dense(reference.attention.output.dense, s["concatenated"]),
        "attention_sum": s["input"] + s["projected"],
        "attention_normed": norm(reference.attention.output.LayerNorm, s["attention_sum"]),
        "expanded": dense(reference.intermediate.dense, s["attention_normed"]),
        "activated": gelu(s["expanded"]),
        "contracted": dense(reference.output.dense, s["activated"]),
        "feed_forward_sum": s["attention_normed"] + s["contracted"],
        "feed_forward_normed": norm(reference.output.LayerNorm, s["feed_forward_sum"]),
    }
    assert list(s) == list(expected)
    assert all(all_close(s[name], expected[name]) for name in s)


def test_every_familys_last_stage_equals_transformers_next_hidden_state(checkpoint):
    model, hidden = load(checkpoint), run_reference(checkpoint, *PAIR)[1]
    trace = model.run(*PAIR)
    assert all_close(activations.compute_embedding_stages(model, trace)[-1].values, hidden[0])
    for layer in range(3):
        assert all_close(activations.compute_layer_stages(model, trace, layer)[-1].values, hidden[layer + 1])
    stages = activations.compute_layer_stages(model, trace, 1)
    assert sum(stage.parameter_count for stage in stages) == sum(
        p.numel() for p in model.encoder.layers[1].module.parameters()
    )
    assert (stages[1].name == "attention_normed") == (model.config.model_type == "modernbert")


@pytest.mark.download
def test_the_pooler_equals_transformers():
    model = load(TINY)
    expected = load_reference_model(TINY)(**tokenize_reference(TINY, *PAIR)).pooler_output
    assert all_close(activations.compute_pooler_stages(model, model.run(*PAIR))[-1].values, expected)


def test_attention_steps_give_transformers_weights(checkpoint):
    trace = load(checkpoint).run(*PAIR)
    steps = activations.compute_attention_steps(trace, 1, 2, 7)
    is_visible = steps.scores.isfinite()
    assert all_close(steps.dots, steps.keys @ steps.query)
    assert all_close(steps.scores[is_visible], steps.dots[is_visible] / 6**0.5)
    assert all_close(steps.scores.softmax(dim=0), steps.weights)
    assert all_close(steps.weights, run_reference(checkpoint, *PAIR)[0][1, 2, 7])
    assert all_close(steps.output, steps.weights @ steps.values)


@pytest.mark.download
def test_two_senses_of_bank_start_similar_and_diverge():
    trace = load(BASE).run("She sat on the river bank.", "He paid money into the bank.")
    similarity = geometry.compute_similarity_by_layer(trace.hidden, 6)[14]
    points, _ = geometry.compute_pca_trajectories(trace.hidden, [6, 14])
    distances = (points[0] - points[1]).norm(dim=-1)
    assert similarity[0] > 0.85 > 0.6 > similarity[-1]
    assert distances[-1] > 3 * distances[0]


@pytest.mark.parametrize("count", [5, 50])
def test_points_that_lie_in_a_plane_keep_their_distances(count):
    points = torch.randn(count, 2) @ torch.randn(2, 20)
    projected, explained_variance = geometry.project_pca(points)
    assert all_close(
        torch.pdist(projected), torch.pdist(points), 1e-3
    ) and explained_variance == pytest.approx(1)


@pytest.mark.download
@pytest.mark.parametrize("bug", BUGS)
def test_an_injected_bug_equals_the_same_bug_in_transformers(bug):
    buggy, inputs = load_uncached_reference(TINY), tokenize_reference(TINY, *PAIR)
    for layer in buggy.encoder.layer:
        if bug == "relu":
            layer.intermediate.intermediate_act_fn = torch.nn.ReLU()
        if bug == "no_scaling":
            layer.attention.self.scaling = 1.0
    if bug == "no_embedding_norm":
        buggy.embeddings.LayerNorm = torch.nn.Identity()
    if bug == "swapped_axes":
        inputs = {name: values.T for name, values in inputs.items()} | {
            "position_ids": torch.arange(10)[:, None]
        }
    expected = buggy(**inputs).last_hidden_state.reshape(10, 128)
    assert all_close(inject_bug(load(TINY), bug).run(*PAIR).hidden[-1], expected)
    assert all_close(load(TINY).run(*PAIR).hidden, run_reference(TINY, *PAIR)[1])


@pytest.mark.parametrize("bug", BUGS)
def test_every_injected_bug_changes_the_output_of_every_family(checkpoint, bug):
    model = load(checkpoint)
    assert (inject_bug(model, bug).run(*PAIR).hidden[-1] - model.run(*PAIR).hidden[-1]).abs().max() > 1e-3
