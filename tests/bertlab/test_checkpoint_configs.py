"""Checkpoints whose config.json is incomplete, misleading or unusual."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import bertlab
from bertlab.analysis.bug_injection import pad_encoding
from tests.checkpoints import (
    FAMILIES,
    PAIR,
    VOCAB,
    all_close,
    load_uncached_reference,
    save_random_model,
    tokenize_reference,
)

CLASSIFIER = transformers.AutoModelForSequenceClassification
TAGGER = transformers.AutoModelForTokenClassification


def edit_config(directory, **values):
    path = Path(directory, "config.json")
    config = json.loads(path.read_text()) | values
    path.write_text(json.dumps({key: value for key, value in config.items() if value is not None}))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("architectures", [None, ["MySentimentModel"]])
def test_a_classifiers_head_is_found_from_its_weights(tmp_path, family, architectures):
    directory = save_random_model(tmp_path, family, CLASSIFIER, num_labels=3)
    expected = (
        load_uncached_reference(directory, CLASSIFIER)(**tokenize_reference(directory, "my dog"))
        .logits[0]
        .softmax(dim=0)
    )
    edit_config(directory, architectures=architectures, id2label=None, label2id=None)
    with pytest.warns(bertlab.InputWarning, match="runs as .*ForSequenceClassification"):
        model = bertlab.load(directory)
    assert all_close(list(model.predict("my dog").scores.values()), expected)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_taggers_head_is_not_mistaken_for_a_classifiers(tmp_path, family):
    directory = save_random_model(tmp_path, family, TAGGER, num_labels=3)
    expected = bertlab.load(directory).predict("my dog")
    edit_config(directory, architectures=None)
    assert bertlab.load(directory).predict("my dog") == expected


def test_a_head_with_custom_weights_is_not_run(tmp_path):
    edit_config(save_random_model(tmp_path, "bert", TAGGER), architectures=["BertWithCrf"])
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors", backend="pread")
    safetensors.torch.save_file(
        weights | {"crf.transitions": torch.ones(2, 2)}, tmp_path / "model.safetensors"
    )
    assert bertlab.load(tmp_path).output_heads == {}


def test_is_causal_equals_transformers_and_a_causally_pre_trained_model_keeps_it(tmp_path):
    pretrained = bertlab.pretrain(fault="left_to_right", steps=3)
    pretrained.save(tmp_path)
    text = "the dog chases the ball ."
    expected = transformers.AutoModel.from_pretrained(tmp_path)(**tokenize_reference(str(tmp_path), text))
    assert all_close(bertlab.load(tmp_path).run(text).hidden[-1], expected.last_hidden_state[0].detach())
    for model in (pretrained.model, pretrained.start, bertlab.load(tmp_path)):
        assert model.run(text).attention.triu(1).max() == 0


def test_padding_and_the_gradient_baseline_use_the_tokenizers_pad_token(tmp_path):
    directory = save_random_model(tmp_path, "bert")
    options = {"target": "dog", "method": "integrated_gradients", "steps": 4}
    expected = bertlab.attribute(bertlab.load(directory), "my [MASK] is cute", **options)
    edit_config(directory, pad_token_id=VOCAB.index("[CLS]"))
    model = bertlab.load(directory)
    assert all_close(bertlab.attribute(model, "my [MASK] is cute", **options).scores, expected.scores)
    assert pad_encoding(model, model.encode("my dog"), 5).tokens[-1] == "[PAD]"


@pytest.mark.parametrize(("lower_case", "expected"), [(False, "Dog"), (True, "dog")])
def test_a_tokenizer_json_alone_keeps_its_own_casing(tmp_path, lower_case, expected):
    save_random_model(tmp_path, "bert")
    vocabulary = {token: index for index, token in enumerate([*VOCAB[:-1], "Dog"])}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=lower_case).save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").unlink()
    assert bertlab.load(tmp_path).encode("Dog").tokens[1] == expected


def test_pruned_heads_are_named_as_the_cause(tmp_path):
    edit_config(save_random_model(tmp_path, "bert"), pruned_heads={"0": [1]})
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors", backend="pread")
    key = "bert.encoder.layer.0.attention.self.query.weight"
    safetensors.torch.save_file(weights | {key: weights[key][6:].clone()}, tmp_path / "model.safetensors")
    with pytest.raises(bertlab.InputError, match="has pruned attention heads"):
        bertlab.load(tmp_path)


def test_training_and_evaluation_warn_of_truncated_rows(tmp_path):
    model = bertlab.load(save_random_model(tmp_path, "bert", CLASSIFIER))
    texts = [f"{PAIR[0]} {'cat ' * count}" for count in (*range(8), 100, 101)]
    table = bertlab.Table(texts, ["LABEL_0", "LABEL_1"] * 5)
    for function in (
        bertlab.train_classifier,
        bertlab.evaluate,
        lambda *args: bertlab.fine_tune(*args, epochs=1),
    ):
        with pytest.warns(bertlab.TruncationWarning, match=": 2"):
            function(model, table)
