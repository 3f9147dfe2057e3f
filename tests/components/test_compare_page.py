"""The Compare page's headlines, its names for the two models, and its offer of a base model."""

import pytest
import transformers

from components.pages.compare import base_models, second_model
from components.runtime import model_cache, server_config
from components.views.blocks import Button, Headline, Text
from tests.checkpoints import DISTILBERT, NER, PAIR, SQUAD, SST2, TINY, load, run_reference, save_random_model
from tests.components.view_harness import ViewHarness


def open_comparison(model, other, **query):
    settings = ViewHarness(model, "predict", **query).settings
    return ViewHarness.from_settings(settings.with_values(page="compare", compare__other_model=other))


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def test_the_headline_names_the_head_with_the_largest_difference(tmp_path):
    one = save_random_model(tmp_path / "one", "bert")
    two = save_random_model(tmp_path / "two", "bert", initializer_range=0.3)
    (attention, hidden), (other_attention, other_hidden) = (run_reference(name, *PAIR) for name in (one, two))
    distances = (attention - other_attention).abs().sum(dim=-1).mean(dim=-1) / 2
    layer, head = divmod(int(distances.argmax()), 4)
    page = open_comparison(one, two)
    assert get_headline(page) == (
        f"one and two differ by up to {distances.max():.0%} of their attention, in L{layer} H{head}"
    )
    titles = [page.get_figure(key).title for key in ("this-map", "other-map")]
    assert titles == [f"L{layer} H{head}: {name}" for name in ("one", "two")]
    heading = next(text.paragraphs[0] for text in page.find_blocks(Text) if text.kind == "heading")
    cosine = (hidden[-1] * other_hidden[-1]).sum(-1) / hidden[-1].norm(dim=-1) / other_hidden[-1].norm(dim=-1)
    assert float(heading.split()[5].replace("−", "-")) == pytest.approx(float(cosine.mean()), abs=1e-4)


def test_ablating_a_head_of_the_last_layer_changes_no_attention(tmp_path):
    page = open_comparison(save_random_model(tmp_path / "one", "bert"), "", ablate="2.0")
    assert get_headline(page).startswith("one (intervened) and one (baseline) have the same attention")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"num_hidden_layers": 1}, "1: model has 1 layer, and 2: model has 3"),
        ({"num_attention_heads": 2}, "1: model has 2 attention heads per layer, and 2: model has 4"),
    ],
)
def test_models_of_different_sizes_and_the_same_name_are_distinguished(tmp_path, overrides, expected):
    one = save_random_model(tmp_path / "a" / "model", "bert", **overrides)
    page = open_comparison(one, save_random_model(tmp_path / "b" / "model", "bert"))
    assert get_headline(page) == expected


@pytest.mark.download
def test_different_tokens_are_reported_with_the_pickers_name(tmp_path):
    page = open_comparison(TINY, save_random_model(tmp_path / "letters", "bert"), a="bird")
    assert get_headline(page) == "BERT Tiny and letters split this input into different tokens"


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "expected"),
    [(SST2, DISTILBERT), (NER, "google-bert/bert-base-cased"), (SQUAD, "distilbert/distilbert-base-cased")],
)
def test_each_fine_tuned_catalog_model_has_its_base(name, expected):
    assert base_models.find_base_model(load(name)) == expected


@pytest.mark.download
def test_an_uncached_base_is_offered_but_not_requested_and_only_if_allowed(tmp_path, monkeypatch):
    transformers.AutoModelForSequenceClassification.from_pretrained(TINY).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(tmp_path)
    monkeypatch.setattr(model_cache, "is_cached", lambda name: False)
    page = ViewHarness(str(tmp_path), "compare")
    (button,) = page.find_blocks(Button)
    assert button.label == "Download its probable base, BERT Tiny (18 MB)"
    assert second_model.get_selected_name(page.context, page.settings) == "random"
    assert button.action(page.settings).compare.other_model == TINY

    monkeypatch.setattr(server_config, "get_allowed_models", lambda: [str(tmp_path)])
    page.rebuild_blocks()
    assert page.get_figure("differences") and not page.find_blocks(Button)
