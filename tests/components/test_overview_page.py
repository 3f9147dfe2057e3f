"""The Overview's headline, implicit mask and links."""

from dataclasses import replace

import pytest
import torch
import transformers

from components import pages
from components.locales import format_percent, get_translator
from components.state.page_settings import AttentionSettings
from components.state.settings import Settings
from components.views.blocks import Headline, Text
from tests.checkpoints import (
    PAIR,
    VOCAB,
    load_reference_model,
    load_uncached_reference,
    save_random_model,
    tokenize_reference,
)
from tests.components.view_harness import ViewHarness

PRETRAINING = transformers.AutoModelForPreTraining


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"), "bert", PRETRAINING)


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def get_caption(page):
    return " ".join(paragraph for text in page.find_blocks(Text) for paragraph in text.paragraphs)


def run_task_model(directory, model_class, *texts):
    return load_reference_model(directory, model_class)(**tokenize_reference(directory, *texts))


def predict_reference(model, text, position):
    logits = run_task_model(model, PRETRAINING, text).prediction_logits[0, position]
    probability, index = logits.softmax(dim=0).max(dim=0)
    return VOCAB[index], float(probability)


def test_the_headline_has_the_top_prediction_as_a_percentage(model):
    word, probability = predict_reference(model, "my [MASK] is cute", 2)
    page = ViewHarness(model, "overview", a="my [MASK] is cute", b="")
    assert get_headline(page) == f"BERT predicts “{word}” for [MASK]: {probability:.0%}"
    bar = page.get_figure("overview").data["output"]["headOutputs"][0]["bars"][0]
    assert (bar["text"], bar["preciseText"]) == (f"{probability:.0%}", f"{probability:.4f}")
    assert get_headline(ViewHarness(model, "overview", a="my [MASK] is cute", b="", lang="zh")) == (
        f"BERT 预测 [MASK] 是“{word}”：{probability:.0%}"
    )


def test_the_headline_does_not_attribute_an_intervened_prediction_to_bert(model):
    assert get_headline(ViewHarness(model, "overview", ablate="0.1")).startswith("The modified model ")


def test_a_sentence_with_no_mask_keeps_a_prediction_and_names_the_masked_word(model):
    word, probability = predict_reference(model, "he [MASK] my cat", 2)
    page = ViewHarness(model, "overview", a="he likes my cat", b="")
    assert get_headline(page) == f"With “likes” masked, BERT predicts “{word}”: {probability:.0%}"
    assert "“likes” was masked" in get_caption(page)
    assert page.get_figure("overview").source[0] == "he likes my cat · Masked: likes"


@pytest.mark.parametrize("target", ["head", "stage", "embeddings", "masked"])
def test_a_link_opens_the_input_that_the_figure_showed(model, target):
    page = ViewHarness(model, "overview", a="he likes my cat", b="")
    figure = page.get_figure("overview")
    message = {"target": target, "token": 2, "head": 1, "stage": "key"}
    settings = figure.reducer(page.settings, message | {"implicitMask": figure.data["implicitMask"]})
    linked = ViewHarness.from_settings(settings)
    encoding = pages.add_implicit_mask(linked.context, linked.settings).encoding
    assert settings.page != "overview" and encoding.tokens == "[CLS] he [MASK] my cat [SEP]".split()


def test_a_link_to_a_cell_clears_every_setting_that_could_hide_it(model):
    filtered = ViewHarness(
        model, "attention", view="rollout", block="AB", hide_special=1, words=1, combine="overlay", others=2
    ).settings
    figure = ViewHarness(model, "overview").get_figure("overview")
    settings = figure.reducer(filtered, {"target": "head", "token": 2, "source": 0, "layer": 1, "head": 3})
    assert settings.attention == replace(AttentionSettings(), cell=(2, 0))
    assert (settings.layer, settings.head, settings.masked_positions) == (1, 3, ())


def test_a_pair_with_no_mask_has_the_nsp_prediction_of_the_unmasked_pair(model):
    is_next = float(run_task_model(model, PRETRAINING, *PAIR).seq_relationship_logits[0].softmax(dim=0)[0])
    verb, probability = ("follows", is_next) if is_next > 0.5 else ("does not follow", 1 - is_next)
    assert get_headline(ViewHarness(model, "overview")) == f"BERT predicts that B {verb} A: {probability:.0%}"


def test_a_pair_gets_a_mask_if_the_model_has_no_nsp_head(tmp_path):
    page = ViewHarness(save_random_model(tmp_path, "distilbert"), "overview")
    assert get_headline(page).startswith("With “likes” masked, the model predicts")


@pytest.mark.parametrize(("highlighted_part", "implicit_mask"), [("", None), ("layers", None), ("output", 2)])
def test_a_lesson_step_gets_a_mask_only_if_it_is_about_the_output(model, highlighted_part, implicit_mask):
    settings = Settings(
        model=model, a="he likes my cat", is_lesson_step=True, highlighted_part=highlighted_part
    )
    data = ViewHarness.from_settings(settings).get_figure("overview").data
    assert (data["implicitMask"], "vectors" in data["output"]) == (implicit_mask, implicit_mask is None)


@pytest.mark.parametrize("mask_count", [4, 6])
def test_masks_that_are_not_shown_are_reported(model, mask_count):
    text = "my " + "[MASK] " * mask_count
    page = ViewHarness(model, "overview", a=text, b="", token=4)
    word, probability = predict_reference(model, text, 4)
    assert get_headline(page) == f"BERT predicts “{word}” for mask 3 of {mask_count}: {probability:.0%}"
    data = page.get_figure("overview").data
    assert len(data["output"]["headOutputs"]) == 4
    assert (data["headings"]["output"][1] == "only 4 of 6 masks shown") == (mask_count == 6)
    assert ("not shown" in get_caption(page)) == (mask_count == 6)


@pytest.mark.parametrize(
    ("label_count", "problem_type"),
    [(3, None), (3, "multi_label_classification"), (3, "regression"), (1, None)],
)
def test_a_classifiers_headline_follows_its_kind_of_score(tmp_path, label_count, problem_type):
    model_class = transformers.AutoModelForSequenceClassification
    directory = save_random_model(
        tmp_path, "bert", model_class, num_labels=label_count, problem_type=problem_type
    )
    logits = run_task_model(directory, model_class, *PAIR).logits[0]
    label, score = f"“LABEL_{int(logits.argmax())}”", f"{logits.max():.4f}".replace("-", "−")
    expected = {
        None: f"classifies the input as {label}: {logits.softmax(dim=0).max():.0%}",
        "multi_label_classification": f"scores the label {label} highest: {logits.sigmoid().max():.0%}",
        "regression": f"scores {label} highest: {score}",
    }[problem_type]
    expected = expected if label_count > 1 else f"gives the input a score of {score}"
    assert get_headline(ViewHarness(directory, "overview")) == f"BERT {expected}"


@pytest.mark.parametrize(
    ("bias", "expected"),
    [([0.0, 2.0], "BERT tags “my” as PER: 88%"), ([2.0, 0.0], "BERT tags every token of the text as “O”")],
)
def test_a_taggers_headline_skips_special_tokens(tmp_path, bias, expected):
    model_class = transformers.AutoModelForTokenClassification
    directory = save_random_model(tmp_path, "bert", model_class, id2label={0: "O", 1: "PER"})
    tagger = load_uncached_reference(directory, model_class)
    tagger.classifier.weight.zero_()
    tagger.classifier.bias.copy_(torch.tensor(bias))
    tagger.save_pretrained(directory)
    assert get_headline(ViewHarness(directory, "overview")) == expected


def test_an_answers_headline_compares_its_span_with_no_answer(tmp_path):
    model_class = transformers.AutoModelForQuestionAnswering
    directory = save_random_model(tmp_path, "bert", model_class)
    output = run_task_model(directory, model_class, "my dog", "cat")
    start, end = (logits[0, [0, 4]].softmax(dim=0) for logits in (output.start_logits, output.end_logits))
    no_answer, span = (start * end).tolist()
    finding = "answers “cat”" if span >= no_answer else "finds no answer in B"
    assert get_headline(ViewHarness(directory, "overview", a="my dog", b="cat")) == (
        f"BERT {finding}: {format_percent(max(span, no_answer))}"
    )


def test_a_model_with_no_output_head_has_a_headline_about_its_vectors(tmp_path):
    page = ViewHarness(
        save_random_model(tmp_path, "bert", transformers.AutoModel), "overview", a="my dog", b=""
    )
    assert get_headline(page) == "BERT turns 4 tokens into 4 vectors of 24 numbers"


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_every_part_of_the_layer_diagram_has_a_definition_and_opens_its_stage(tmp_path, family):
    directory = save_random_model(tmp_path, family)
    page = ViewHarness(directory, "overview", layer=2, opened="layer", lang="zh")
    layer = page.get_figure("overview").data["layer"]
    parts = [part for node in layer["nodes"] for part in node.get("children", [node])]
    for stage in (stage for part in parts for stage in part.get("stages", [part["stage"]])):
        linked = ViewHarness(directory, "inside", layer=2, stage=stage)
        assert linked.get_figure("layer").data["layer"]["stage"] == stage and all(layer["terms"][stage])
    assert layer["terms"]["value"][1] == get_translator("zh")("definition.value")
