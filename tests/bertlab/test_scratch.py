import pytest
import torch

import bertlab
from tests.checkpoints import (
    BASE,
    DISTILBERT,
    PAIR,
    TINY,
    all_close,
    load_reference_model,
    save_random_model,
    tokenize_reference,
)


def test_base_with_random_weights_has_the_papers_shapes_and_count():
    model = bertlab.scratch.Bert()
    pooled, hidden = model(torch.randint(30_522, (1, 128)), torch.zeros(1, 128, dtype=torch.long))
    assert (pooled.shape, hidden.shape) == ((1, 768), (1, 128, 768))
    assert sum(parameter.numel() for parameter in model.parameters()) == 109_482_240


@pytest.mark.download
@pytest.mark.parametrize("name", [TINY, BASE])
def test_a_real_checkpoint_matches_transformers_on_a_padded_batch(name):
    inputs = tokenize_reference(name, [PAIR[0], "dogs"], [PAIR[1], "bark"], padding=True)
    model = bertlab.scratch.Bert.from_pretrained(name)
    pooled, hidden = model(inputs.input_ids, inputs.token_type_ids, inputs.attention_mask)
    expected = load_reference_model(name)(**inputs)
    assert all_close(pooled, expected.pooler_output) and all_close(hidden, expected.last_hidden_state)


def test_a_checkpoint_keeps_its_epsilon_and_gets_no_random_pooler(tmp_path):
    directory = save_random_model(tmp_path, "bert", layer_norm_eps=0.01)
    inputs = tokenize_reference(directory, *PAIR)
    pooled, hidden = bertlab.scratch.Bert.from_pretrained(directory)(inputs.input_ids, inputs.token_type_ids)
    assert pooled is None and all_close(hidden, load_reference_model(directory)(**inputs).last_hidden_state)


def test_it_can_be_trained():
    torch.manual_seed(0)
    model = bertlab.scratch.Bert(vocab=9, layers=2, hidden=24, heads=3, feed_forward=20, dropout=0)
    optimiser, ids = torch.optim.Adam(model.parameters(), 0.003), torch.randint(9, (64, 5))
    for _ in range(150):
        optimiser.zero_grad()
        logits = 5 * model(ids)[0][:, :9]  # [CLS] must attend to the last token
        torch.nn.functional.cross_entropy(logits, ids[:, -1]).backward()
        optimiser.step()
    assert (logits.argmax(dim=1) == ids[:, -1]).float().mean() > 0.9


@pytest.mark.download
def test_another_family_is_rejected():
    with pytest.raises(bertlab.InputError, match="not a plain BERT"):
        bertlab.scratch.Bert.from_pretrained(DISTILBERT)
