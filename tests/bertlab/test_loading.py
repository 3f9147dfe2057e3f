import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import bertlab
from tests.checkpoints import (
    BASE,
    MINILM,
    NER,
    PAIR,
    TINY,
    all_close,
    load,
    load_uncached_reference,
    run_reference,
    save_random_model,
)


@pytest.fixture
def model_directory(tmp_path):
    return Path(save_random_model(tmp_path / "model", "bert"))


def run_python(code, **environment):
    process = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    return process.stdout + process.stderr


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "heads"), [(BASE, ["masked_word", "next_sentence"]), (NER, ["tags"]), (MINILM, [])]
)
def test_only_heads_in_the_checkpoint_are_loaded(name, heads):
    assert list(load(name).output_heads) == heads


def test_a_pooler_that_the_checkpoint_lacks_is_not_counted(model_directory):
    assert load(str(model_directory)).count_parameters().count_section("pooler") == 0


def test_electras_discriminator_is_counted(tmp_path):
    directory = save_random_model(tmp_path, "electra", transformers.AutoModelForPreTraining)
    expected = load_uncached_reference(directory, transformers.AutoModelForPreTraining).num_parameters()
    assert load(directory).count_parameters().total == expected


@pytest.mark.parametrize("weight_format", ["bin", "shards", "half"])
def test_other_weight_formats_load_in_float32(model_directory, weight_format):
    model = load_uncached_reference(model_directory, transformers.AutoModelForMaskedLM)
    (model_directory / "model.safetensors").unlink()
    if weight_format == "bin":
        torch.save(model.state_dict(), model_directory / "pytorch_model.bin")
    elif weight_format == "shards":
        model.save_pretrained(model_directory, max_shard_size="20KB")
    else:
        model.half().save_pretrained(model_directory)
    assert all_close(
        bertlab.load(model_directory).run(*PAIR).hidden, run_reference(str(model_directory), *PAIR)[1]
    )


def make_config_editor(**values):
    def edit(directory):
        path = directory / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | values))

    return edit


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda directory: (directory / "model.safetensors").unlink(), "has no weights"),
        (lambda directory: os.truncate(directory / "model.safetensors", 30_000), "damaged or truncated"),
        (lambda directory: (directory / "config.json").write_text("{"), "no readable config"),
        (lambda directory: (directory / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda directory: (directory / "tokenizer.json").write_text("{}"), "tokenizer of"),
        (make_config_editor(num_hidden_layers=4), "lacks 16 of the weights"),
        (make_config_editor(intermediate_size=41), "lacks 9 of the weights"),
        (make_config_editor(is_decoder=True), "is_decoder"),
        (make_config_editor(position_embedding_type="relative_key"), "relative_key"),
    ],
)
def test_a_corrupt_checkpoint_raises_a_specific_error(model_directory, corrupt, message):
    corrupt(model_directory)
    with pytest.raises(bertlab.InputError, match=message):
        bertlab.load(model_directory)


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "family"), [("openai-community/gpt2", "gpt2"), ("google-t5/t5-small", "t5")]
)
def test_other_families_are_rejected_before_their_weights_download(name, family):
    fetched = []
    with pytest.raises(bertlab.InputError, match=f"is a {family} model"):
        bertlab.load(name, progress=lambda *report: fetched.append(report))
    assert not fetched


@pytest.mark.parametrize("name", ["/no/such/folder", "two words", "", "x" * 5000, "a\0b"])
def test_a_name_that_is_neither_a_hub_id_nor_a_directory_is_rejected(name):
    with pytest.raises(bertlab.InputError, match="neither a directory nor a Hub id"):
        bertlab.load(name)


def test_a_missing_device_is_rejected():
    with pytest.raises(bertlab.InputError, match="cuda:99"):
        bertlab.load(TINY, device="cuda:99")


def test_importing_the_package_does_not_import_torch():
    assert run_python("import sys, bertlab; bertlab.InputError; print('torch' in sys.modules)") == "False\n"


def test_input_error_survives_pickling():
    error = bertlab.InputError("too_long", length=30_000, limit=20_000)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
