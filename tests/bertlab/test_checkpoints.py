"""Real-world checkpoint layouts: missing files, mismatched tokenizers and untrained heads."""

import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import bertlab
from bertlab.engine import hub
from tests.checkpoints import (
    ALBERT,
    CHINESE,
    NER,
    PAIR,
    ROBERTA,
    TINY,
    all_close,
    load,
    load_reference_model,
    load_reference_tokenizer,
    load_uncached_reference,
    run_reference,
    save_random_model,
    tokenize_reference,
)


def link_files(name, directory, *files):
    """Symlink `files` of the Hub checkpoint `name` into `directory`, and return it."""
    directory.mkdir(exist_ok=True)
    for file in files:
        (directory / file).symlink_to((hub.resolve_checkpoint(name) / file).resolve())
    return directory


def remove_tokenizer(directory):
    for file in Path(directory).glob("tokenizer*"):
        file.unlink()
    return Path(directory)


def save_tiny_as(directory, model_class, **options):
    """Save the tiny BERT as `model_class`. transformers initializes missing head weights randomly."""
    model = model_class.from_pretrained(hub.resolve_checkpoint(TINY), **options)
    model.save_pretrained(directory)
    load_reference_tokenizer(TINY).save_pretrained(directory)
    return model.eval()


@pytest.fixture
def model_directory(tmp_path):
    return Path(save_random_model(tmp_path / "model", "bert"))


@pytest.mark.download
def test_a_cased_vocabulary_with_no_settings_keeps_its_case(tmp_path):
    model = bertlab.load(link_files(NER, tmp_path, "config.json", "model.safetensors", "vocab.txt"))
    assert model.predict("Angela lives in Berlin").labels[1:5] == ["B-PER", "O", "O", "B-LOC"]
    assert load(TINY).encode("Berlin").tokens[1] == "berlin"


@pytest.mark.download
@pytest.mark.parametrize("family", ["albert", "roberta"])
@pytest.mark.parametrize("settings", [None, {}, {"tokenizer_class": "AlbertTokenizer", "unk_token": "<unk>"}])
def test_another_family_with_berts_vocabulary_loads_with_wordpiece(tmp_path, family, settings):
    directory = link_files(
        CHINESE, remove_tokenizer(save_random_model(tmp_path, family, vocab_size=21_128)), "vocab.txt"
    )
    if settings is not None:
        (directory / "tokenizer_config.json").write_text(json.dumps(settings))
    text = "北京是中国的首[MASK]。"
    assert (
        bertlab.load(directory).encode(text, "好").ids
        == tokenize_reference(CHINESE, text, "好").input_ids[0].tolist()
    )


@pytest.mark.download
def test_robertas_mask_strips_the_preceding_space_without_tokenizer_json(tmp_path):
    directory = link_files(ROBERTA, tmp_path, "config.json", "model.safetensors", "vocab.json", "merges.txt")
    assert bertlab.load(directory).fill_mask("The capital of France is [MASK].")[0][0].token == "Paris"


@pytest.mark.download
def test_a_sentencepiece_model_is_enough(tmp_path):
    directory, text = (
        link_files(ALBERT, tmp_path, "config.json", "model.safetensors", "spiece.model"),
        "It is [MASK].",
    )
    assert bertlab.load(directory).encode(text).ids == tokenize_reference(ALBERT, text).input_ids[0].tolist()


@pytest.mark.download
@pytest.mark.parametrize(
    ("vocab_size", "vocabulary"), [(68, TINY), (30_522, CHINESE), (30_522, NER), (5000, None)]
)
def test_another_models_tokenizer_is_rejected(tmp_path, vocab_size, vocabulary):
    save_random_model(tmp_path, "bert", vocab_size=vocab_size)
    if vocabulary:
        link_files(vocabulary, remove_tokenizer(tmp_path), "vocab.txt")
    with pytest.raises(bertlab.InputError, match=f"does not fit it.*embeddings for {vocab_size:,}"):
        bertlab.load(tmp_path)


def test_a_padded_embedding_matrix_warns_only_if_much_larger_than_the_vocabulary(tmp_path):
    assert bertlab.load(save_random_model(tmp_path, "bert", vocab_size=128)).load_warnings == []
    with pytest.warns(bertlab.InputWarning, match="has 68 tokens"):
        bertlab.load(save_random_model(tmp_path, "bert", vocab_size=400))


@pytest.mark.download
@pytest.mark.parametrize(("version", "has_segments"), [(transformers.__version__, False), ("4.57.1", True)])
def test_an_albert_classifier_gets_the_segment_ids_that_it_was_tuned_with(tmp_path, version, has_segments):
    model_class = transformers.AutoModelForSequenceClassification
    remove_tokenizer(save_random_model(tmp_path, "albert", model_class, vocab_size=30_000))
    load_reference_tokenizer(ALBERT).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"transformers_version": version}))
    pipeline = transformers.pipeline("text-classification", str(tmp_path), top_k=None, device="cpu")
    options = {"return_token_type_ids": True} if has_segments else {}
    expected = {x["label"]: x["score"] for x in pipeline({"text": PAIR[0], "text_pair": PAIR[1]}, **options)}
    model = bertlab.load(tmp_path)
    assert model.predict(*PAIR).scores == pytest.approx(expected, abs=1e-5)
    assert max(model.encode(*PAIR).segment_ids) == has_segments


@pytest.mark.download
def test_pretrained_albert_keeps_its_segments():
    assert load(ALBERT).encode("a", "b").segment_ids == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_weights_that_are_not_finite_are_rejected(model_directory, value):
    weights, key = (
        safetensors.torch.load((model_directory / "model.safetensors").read_bytes()),
        "cls.predictions.bias",
    )
    weights[key][3] = value
    safetensors.torch.save_file(weights, model_directory / "model.safetensors")
    with pytest.raises(bertlab.InputError, match=f"NaN or infinity, as in {key}"):
        bertlab.load(model_directory)


@pytest.mark.download
def test_untrained_pretraining_heads_are_disabled_but_counted(tmp_path):
    save_tiny_as(tmp_path / "bare", transformers.AutoModel)
    untrained = transformers.BertForPreTraining.from_pretrained(tmp_path / "bare")
    untrained.save_pretrained(tmp_path / "bare")
    model = bertlab.load(tmp_path / "bare")
    with pytest.raises(bertlab.InputError, match=r"MLM head of .* was never trained"):
        model.fill_mask("a [MASK]")
    with pytest.raises(bertlab.InputError, match=r"NSP head of .* was never trained"):
        model.next_sentence(*PAIR)
    assert model.count_parameters().total == untrained.num_parameters()


@pytest.mark.download
def test_an_untrained_task_head_warns(tmp_path):
    save_tiny_as(tmp_path, transformers.AutoModelForSequenceClassification)
    with pytest.warns(bertlab.InputWarning, match="never trained"):
        bertlab.load(tmp_path)
    for trained in (NER, ALBERT, "cross-encoder/ms-marco-MiniLM-L6-v2"):  # the last one's only bias is 0
        assert load(trained).load_warnings == []


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_loaded_model_outlives_its_files_being_overwritten(model_directory, file):
    if file.endswith(".bin"):
        torch.save(safetensors.torch.load_file(model_directory / "model.safetensors"), model_directory / file)
        (model_directory / "model.safetensors").unlink()
    model = bertlab.load(model_directory)
    before = model.fill_mask("my [MASK]")
    with (model_directory / file).open("r+b") as stream:
        stream.write(bytes((model_directory / file).stat().st_size))
    assert model.fill_mask("my [MASK]") == before
    os.truncate(model_directory / file, 0)
    assert model.fill_mask("my [MASK]") == before


@pytest.mark.download
def test_bert_config_json_is_accepted_as_the_config(tmp_path):
    directory = link_files(TINY, tmp_path, "vocab.txt")
    config = json.loads((hub.resolve_checkpoint(TINY) / "config.json").read_text())
    sizes = {name: value for name, value in config.items() if name not in ("model_type", "architectures")}
    (directory / "bert_config.json").write_text(json.dumps(sizes))
    (directory / "bert_model.ckpt.index").touch()
    with pytest.raises(bertlab.InputError, match=r"bert_model.ckpt.index.*from_tf=True"):
        bertlab.load(directory)
    torch.save(load_reference_model(TINY).state_dict(), directory / "pytorch_model.bin")
    assert all_close(bertlab.load(directory).run(*PAIR).hidden, run_reference(TINY, *PAIR)[1])


def test_a_trainer_checkpoint_uses_the_tokenizer_in_its_parent_directory(model_directory, tmp_path):
    run = tmp_path / "run"
    for step in (90, 500):
        remove_tokenizer(shutil.copytree(model_directory, run / f"checkpoint-{step}"))
    with pytest.raises(bertlab.InputError, match=r"no tokenizer files.*save_pretrained"):
        bertlab.load(run / "checkpoint-500")
    load_reference_tokenizer(str(model_directory)).save_pretrained(run)
    assert all_close(
        bertlab.load(run / "checkpoint-500").run(*PAIR).hidden, run_reference(str(model_directory), *PAIR)[1]
    )
    with pytest.raises(bertlab.InputError, match=r"the last is .*checkpoint-500"):
        bertlab.load(run)


def test_an_adapter_is_never_ignored(model_directory, tmp_path):
    for directory, message in ((model_directory, "beside its base weights"), (tmp_path, "not a whole model")):
        (directory / "adapter_config.json").write_text('{"peft_type": "LORA"}')
        with pytest.raises(bertlab.InputError, match=f"{message}.*merge_and_unload"):
            bertlab.load(directory)


@pytest.mark.download
def test_a_slow_only_tokenizer_is_rejected_and_the_workaround_works(tmp_path):
    directory = link_files(TINY, tmp_path, "config.json", "model.safetensors", "vocab.txt")
    (directory / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(bertlab.InputError, match="uses BertJapaneseTokenizer, which cannot say"):
        bertlab.load(directory)
    (directory / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    assert bertlab.load(directory).encode("dog").tokens == ["[CLS]", "dog", "[SEP]"]


@pytest.mark.parametrize(
    ("family", "model_class"),
    [("albert", transformers.AutoModelForPreTraining), ("bert", transformers.AutoModelForMultipleChoice)],
)
def test_a_head_of_an_unknown_kind_is_in_the_total(tmp_path, family, model_class):
    count = bertlab.load(save_random_model(tmp_path, family, model_class)).count_parameters()
    assert count.total == load_uncached_reference(tmp_path, model_class).num_parameters()
    assert all("classifier" in row.part for row in count.rows if row.block == "other")


@pytest.mark.download
def test_a_pooler_that_a_tagger_does_not_use_is_not_in_the_total():
    count = load(NER).count_parameters()
    assert (
        count.total
        == load_reference_model(NER, transformers.AutoModelForTokenClassification).num_parameters()
    )
    assert count.unused_pooler == 768 * 769


def test_a_pass_in_which_our_attention_did_not_run_is_rejected(model_directory):
    model = bertlab.load(model_directory)
    model.encoder.layers[1].parts["attention"].register_forward_pre_hook(
        lambda _, args, kwargs: (args, {k: v for k, v in kwargs.items() if k != "bertlab_attend"}),
        with_kwargs=True,
    )
    for call in (lambda: model.run("my dog"), lambda: bertlab.score_heads(model, ["my dog"])):
        with pytest.raises(bertlab.InputError, match="did not run bertlab's attention function in layer 1"):
            call()
