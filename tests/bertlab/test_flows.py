import pytest
import torch
import transformers

import bertlab
from bertlab.analysis import bug_injection
from bertlab.interventions import NO_INTERVENTIONS
from tests.checkpoints import (
    BASE,
    FAMILIES,
    PAIR,
    all_close,
    load,
    load_reference_model,
    run_reference,
    save_random_model,
    tokenize_reference,
)


@pytest.mark.download
def test_the_masks_top_contributors_are_is_then_capital_then_france():
    trace = load(BASE).run("The capital of France is [MASK].")
    fractions, sources = bertlab.flows(load(BASE), trace).shares()[:, 6].max(dim=-1)
    layers = [1, 6, 8, 9, 10, 11]
    assert [trace.tokens[sources[layer]] for layer in layers] == ["is", *["capital"] * 2, *["france"] * 3]
    assert fractions[layers].tolist() == pytest.approx([0.30, 0.40, 0.43, 0.43, 0.51, 0.46], abs=0.005)


@pytest.mark.parametrize("ablated_heads", [[], [2], [0, 1, 2, 3]])
def test_contributions_equal_the_explicit_sum_of_value_vectors(tmp_path, ablated_heads):
    directory = save_random_model(tmp_path, "bert")
    attention, hidden = run_reference(directory, *PAIR)
    layer = load_reference_model(directory).encoder.layer[1].attention
    values, columns = layer.self.value(hidden[1]).split(6, dim=1), layer.output.dense.weight.split(6, dim=1)
    vectors = torch.stack(
        [
            attention[1, h, :, :, None] * (values[h] @ columns[h].T) * (h not in ablated_heads)
            for h in range(4)
        ]
    )
    total = vectors.sum(dim=0)  # (query, key, hidden)
    norms = total.norm(dim=-1)
    projections = (vectors * total).sum(dim=-1) / norms

    flows = bertlab.flows(
        load(directory), load(directory).run(*PAIR, ablate=[(1, head) for head in ablated_heads])
    )
    assert all_close(flows.shares()[1], (norms / norms.sum(dim=1, keepdim=True)).nan_to_num())
    assert all_close(flows.by_head([3])[1, 0], (projections[:, 3].T / norms[3].sum()).nan_to_num())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("use_mask", [True, False])
def test_padding_with_and_without_its_mask_equals_transformers(tmp_path, family, use_mask):
    directory = save_random_model(tmp_path, family)
    model, inputs = load(directory), tokenize_reference(directory, *PAIR, padding="max_length", max_length=15)
    if not use_mask:
        del inputs["attention_mask"]
    expected = load_reference_model(directory, transformers.AutoModel)(**inputs, output_attentions=True)
    encoding = bug_injection.pad_encoding(model, model.encode(*PAIR), 15)
    trace = (
        bug_injection.run_with_padding_mask(model, encoding, NO_INTERVENTIONS)
        if use_mask
        else model.run(encoding)
    )
    assert all_close(trace.attention[:, :, :10], torch.cat(expected.attentions)[:, :, :10])
    assert all_close(trace.hidden[-1, :10], expected.last_hidden_state[0, :10])
