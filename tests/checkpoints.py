"""Hub checkpoint names, small random checkpoints of every family, and reference results from transformers."""

import functools
import json
import os
import shutil
import string

import pytest
import torch
import transformers

import bertlab
from benchmarks.harness import DATA_DIRECTORY

BASE = "google-bert/bert-base-uncased"
CHINESE = "google-bert/bert-base-chinese"
TINY = "google/bert_uncased_L-2_H-128_A-2"
ROBERTA = "FacebookAI/roberta-base"
DISTILBERT = "distilbert/distilbert-base-uncased"
MODERNBERT = "answerdotai/ModernBERT-base"
ALBERT = "albert/albert-base-v2"
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
SQUAD2 = "deepset/roberta-base-squad2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NER = "dslim/bert-base-NER"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", "electra", "albert", "modernbert"]
PAIR = ("my dog is cute", "he likes playing")
_WORDS = "[CLS] [PAD] [SEP] [UNK] [MASK] . my dog is cute he likes playing cat the are"
VOCAB = [*_WORDS.split(), *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]

load = functools.lru_cache(4)(functools.partial(bertlab.load, device="cpu"))


@functools.lru_cache(2)
def load_reference_model(name, model_class=transformers.AutoModel):
    return load_uncached_reference(name, model_class)


def load_uncached_reference(name, model_class=transformers.AutoModel):
    model = model_class.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
    return model.eval().requires_grad_(False)


@functools.cache
def load_reference_tokenizer(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def tokenize_reference(name, *texts, **options):
    has_segments = getattr(transformers.AutoConfig.from_pretrained(name), "type_vocab_size", 0) > 1
    return load_reference_tokenizer(name)(
        *texts, return_tensors="pt", return_token_type_ids=has_segments, **options
    )


def run_reference(name, *texts, **options):
    """Return transformers' (attentions, hidden states), stacked by layer, with no batch axis."""
    inputs = tokenize_reference(name, *texts, **options)
    output = load_reference_model(name)(**inputs, output_attentions=True, output_hidden_states=True)
    return torch.cat(output.attentions), torch.cat(output.hidden_states)


def save_random_model(directory, family, model_class=transformers.AutoModelForMaskedLM, **overrides):
    """Save a small checkpoint. Distinct axis sizes and noise on every weight expose swapped tensors."""
    sizes = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 24, "vocab_size": len(VOCAB)}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 40
    family_options = {
        "roberta": {"type_vocab_size": 1},
        "xlm-roberta": {"type_vocab_size": 1},
        "electra": {"embedding_size": 14},
        "albert": {"embedding_size": 14},
        "modernbert": {"local_attention": 4, "cls_token_id": 0, "sep_token_id": 2},
    }.get(family, {})
    common_options = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "max_position_embeddings": 66}
    config = transformers.AutoConfig.for_model(family, **sizes | family_options | common_options | overrides)
    torch.manual_seed(0)
    model = model_class.from_config(config)
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.2
    model.save_pretrained(directory)
    transformers.BertTokenizer(vocab={token: id for id, token in enumerate(VOCAB)}).save_pretrained(directory)
    return str(directory)


def get_data_file(name):
    """Return the path of a public data file outside the repository. If it is missing, skip (fail in CI)."""
    if not (DATA_DIRECTORY / name).exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not in {DATA_DIRECTORY}")
    return DATA_DIRECTORY / name


def read_articles(language):
    data = json.loads(get_data_file(f"xquad.{language}.json").read_bytes())["data"]
    return [[paragraph["context"] for paragraph in article["paragraphs"]] for article in data]


def all_close(actual, expected, tolerance=1e-4):
    """Return True if the values agree within the absolute `tolerance`, else raise `AssertionError`."""
    torch.testing.assert_close(torch.as_tensor(actual), torch.as_tensor(expected), atol=tolerance, rtol=0)
    return True


def all_close_scaled(actual, expected):
    """Check the tolerance for hidden states: 1e-4, scaled by the largest absolute value if that exceeds 1."""
    return all_close(actual, expected, 1e-4 * max(1, float(expected.abs().max())))


def find_program(name):
    """Return the executable's path, or skip the test. tests/install_programs.sh installs these programs."""
    if not (path := shutil.which(name)):
        pytest.skip(f"{name} is not installed")
    return path
