"""`Table` objects built in code, from lists, arrays or tensors."""

import numpy as np
import pytest
import torch

import bertlab
from tests.checkpoints import save_random_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return bertlab.load(save_random_model(tmp_path_factory.mktemp("model"), "bert"))


@pytest.mark.filterwarnings("ignore::bertlab.InputWarning")  # ten rows are too few to learn from
@pytest.mark.parametrize("array_type", [list, np.array, np.float32, torch.tensor])
def test_labels_and_seeds_accept_any_numeric_type(model, array_type, tmp_path):
    texts = [f"my dog is {'very ' * count}cute" for count in range(10)]
    table, seed = bertlab.Table(texts, array_type([0, 1] * 5)), np.int64(1)
    bertlab.train_classifier(model, table, seed=seed, layer=np.int64(0)).save(tmp_path / "layer")
    assert bertlab.load_layer(model, tmp_path / "layer").probe.labels == ["0", "1"]
    tuned = bertlab.fine_tune(model, table, seed=seed, epochs=1).model
    assert bertlab.evaluate(tuned, table).match == {"0": "0", "1": "1"}
    with pytest.raises(bertlab.InputError, match="as a dict"):
        bertlab.evaluate(tuned, table, labels=["0", "1"])


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ([], [], "0 texts"),
        (["a", "b"], ["x"], "2 texts and 1 labels"),
        (["a", "b"], [1, None], "None or NaN"),
    ],
)
def test_an_empty_mismatched_or_unlabelled_table_is_rejected(model, texts, labels, message):
    with pytest.raises(bertlab.InputError, match=message):
        bertlab.train_classifier(model, bertlab.Table(texts, labels))
