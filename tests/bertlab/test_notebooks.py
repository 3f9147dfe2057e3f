"""In-memory models and attention tensors, and the HTML representations of results."""

import base64
import gzip
import re

import nbclient
import nbformat
import pytest
import torch
import transformers

import bertlab
from benchmarks.harness import ROOT
from tests.checkpoints import (
    FAMILIES,
    PAIR,
    VOCAB,
    all_close,
    load,
    load_uncached_reference,
    run_reference,
    save_random_model,
    tokenize_reference,
)

CLASSIFIER = transformers.AutoModelForSequenceClassification


@pytest.mark.parametrize("family", FAMILIES)
def test_an_in_memory_model_is_copied_with_its_head_and_not_mutated(tmp_path, family):
    directory = save_random_model(tmp_path, family)  # its config names a class other than CLASSIFIER
    theirs, tokenizer = (
        CLASSIFIER.from_pretrained(directory).train(),
        transformers.AutoTokenizer.from_pretrained(directory),
    )
    tokenizer("my dog", truncation=True, max_length=3)

    def get_state():
        modules = [(type(module), module.training) for module in theirs.modules()]
        weights = [(weight.requires_grad, weight.sum().item()) for weight in theirs.parameters()]
        settings = (
            theirs.config.to_dict(),
            theirs.config._attn_implementation,
            tokenizer.backend_tokenizer.to_str(),
        )
        return modules, weights, settings, torch.get_rng_state().tolist()

    before = get_state()
    ours = bertlab.load(theirs, tokenizer, device="cpu")
    assert get_state() == before
    inputs = tokenize_reference(directory, *PAIR)
    expected = theirs.eval()(**inputs).logits[0].softmax(dim=0).detach()
    for weight in theirs.parameters():
        weight.data.zero_()
    assert all_close(list(ours.predict(*PAIR).scores.values()), expected)


def test_invalid_model_and_tokenizer_arguments_are_rejected(tmp_path):
    directory = save_random_model(tmp_path, "bert")
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    gpt = transformers.GPT2Model(transformers.GPT2Config(n_layer=1, n_embd=12))
    cases = [
        ((load_uncached_reference(directory),), "needs its"),
        ((torch.nn.Linear(1, 1), tokenizer), "not a transformers"),
    ]
    for args, message in [*cases, ((gpt, tokenizer), "gpt2"), ((directory, tokenizer), "its own tokenizer")]:
        with pytest.raises(bertlab.InputError, match=message):
            bertlab.load(*args)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.download)
        for name in ("openai-community/gpt2", "sentence-transformers/all-mpnet-base-v2")
    ],
)
def test_any_architectures_attention_gets_the_explorer(name):
    inputs = transformers.AutoTokenizer.from_pretrained(name)("My dog is cute", return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
    attention = model(**inputs, output_attentions=True).attentions
    html = bertlab.explorer(attention, inputs.tokens(), layer=3, heads=[1, 2]).html
    payload = gzip.decompress(base64.b64decode(re.search(r'Uint8Array.from\(atob\("(.*?)"', html)[1]))
    quantized = (torch.cat(attention).detach().double() * 10_000).round().to(torch.uint16)
    assert quantized.numpy().tobytes() in payload and b'"label": "dog"' in payload


@pytest.mark.parametrize(
    ("attention", "tokens", "message"),
    [
        ([torch.zeros(2, 4, 3, 3)], "a b c", "a batch of 2"),
        ([torch.zeros(1, 4, 3, 3)], "a b", "2 tokens, but the attention is over 3"),
        ([torch.zeros(1, 4, 3, 5)], "a b c", r"shape \(1, 4, 3, 5\)"),
        ([torch.zeros(1, 4, 3, 3), torch.zeros(1, 2, 3, 3)], "a b c", "Layer 1"),
        ([torch.full((1, 4, 3, 3), torch.nan)], "a b c", "not between 0 and 1"),
        ((), "a", "eager"),
        (None, "a", "outputs.attentions"),
    ],
)
def test_invalid_attention_raises_a_specific_error(attention, tokens, message):
    with pytest.raises(bertlab.InputError, match=message):
        bertlab.explorer(attention, tokens.split())


def test_a_comparison_equals_two_reference_runs(tmp_path):
    one = save_random_model(tmp_path / "one", "bert")
    other = save_random_model(tmp_path / "other", "bert", initializer_range=0.3)
    (first, hidden), (second, theirs) = run_reference(one, *PAIR), run_reference(other, *PAIR)
    comparison = bertlab.compare(load(one), load(other), *PAIR)
    assert all_close(comparison.attention, (first - second).clamp_min(0).sum(dim=-1).mean(dim=-1))
    assert all_close(comparison.similarity, torch.cosine_similarity(hidden, theirs, dim=-1))
    changed = bertlab.compare(load(one), load(one), *PAIR, ablate=[(1, 0)]).attention
    assert changed[:2].max() == 0 and changed[2].min() > 0


def test_comparing_models_of_different_sizes_reports_the_mismatch(tmp_path):
    one, other = (load(save_random_model(tmp_path / str(n), "bert", num_hidden_layers=n)) for n in (2, 3))
    comparison = bertlab.compare(one, other, *PAIR)
    with pytest.raises(bertlab.InputError, match="2 and 3 layers"):
        comparison.difference(0)
    assert "2 and 3 layers" in comparison._repr_html_()


def test_random_weights_are_named_as_such_and_share_nothing_with_the_model(tmp_path):
    model = load(save_random_model(tmp_path, "bert", transformers.AutoModelForPreTraining))
    before = model.next_sentence(*PAIR)
    untrained = bertlab.with_random_weights(model)
    assert "random weights" in untrained.name and "random weights" in untrained.run("my dog").model_name
    assert (
        untrained.next_sentence(*PAIR) == pytest.approx(0.5, abs=0.01) != before == model.next_sentence(*PAIR)
    )
    assert untrained.fill_mask("[MASK]")[0][0].probability < 2 / len(VOCAB)


@pytest.mark.download
def test_the_example_notebook_runs_in_a_kernel_and_renders_html():
    notebook = nbformat.read(ROOT / "docs" / "example.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": ROOT}}).execute()
    html = "".join(
        o.get("data", {}).get("text/html", "") for c in notebook.cells for o in c.get("outputs", ())
    )
    assert "-13.745" in html and "<th>L5</th>" in html and "<iframe" in html
