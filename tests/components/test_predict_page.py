"""The Predictions page's headlines, percentages and counts."""

import pytest
import torch
import transformers

from components.pages.predict.error_analysis import TABLE_UPLOAD
from components.state.workspaces import Workspace
from components.views.blocks import Control, ErrorBlock, Headline, Note, Text
from tests.checkpoints import PAIR, VOCAB, load_reference_model, save_random_model, tokenize_reference
from tests.components.test_workspaces import upload_text
from tests.components.view_harness import ViewHarness

CLASSIFIER = transformers.AutoModelForSequenceClassification
PRETRAINED = transformers.AutoModelForPreTraining
LABELS = {0: "negative", 1: "positive"}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("pretrained"), "bert", PRETRAINED)


def get_reference_output(name, model_class, *texts):
    return load_reference_model(name, model_class)(**tokenize_reference(name, *texts))


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def get_headings(page):
    return [text.paragraphs[0] for text in page.find_blocks(Text) if text.kind == "heading"]


def save_constant_model(directory, model_class, layer_name, bias, **overrides):
    """Save a model whose layer `layer_name` outputs `bias` for every input."""
    name = save_random_model(directory, "bert", model_class, **overrides)
    model = model_class.from_pretrained(name).requires_grad_(False)
    model.get_submodule(layer_name).weight.zero_()
    model.get_submodule(layer_name).bias.copy_(torch.tensor(bias))
    model.save_pretrained(directory / "constant")
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(directory / "constant")
    return str(directory / "constant")


def test_the_mlm_headline_names_the_selected_masks_top_prediction(pretrained):
    text = "my [MASK] is [MASK]"
    probabilities = get_reference_output(pretrained, PRETRAINED, text).prediction_logits[0, 4].softmax(0)
    token, probability = VOCAB[probabilities.argmax()], float(probabilities.max())
    page = ViewHarness(pretrained, "predict", a=text, b="", token=4)
    expected = f"The top prediction for the mask at position 4 is “{token}”: {probability:.0%}"
    assert get_headline(page) == expected
    bar = page.get_figure("candidates").data["groups"][1]["bars"][0]
    assert (bar["text"], bar["exactText"]) == (f"{probability:.0%}", f"{probability:.4f}")
    assert list(page.get_figure("candidates").rows())[6][2] == pytest.approx(probability, abs=1e-6)

    intervened = ViewHarness(pretrained, "predict", a=text, b="", token=4, left_to_right=1)
    assert get_headline(intervened).endswith(f"(baseline model: “{token}”, {probability:.0%})")


def test_the_mlm_headline_ranks_the_masked_word(pretrained):
    logits = get_reference_output(pretrained, PRETRAINED, "my [MASK] is cute").prediction_logits[0, 2]
    rank = int((logits > logits[VOCAB.index("dog")]).sum()) + 1
    assert f"; “dog” ranks #{rank} " in get_headline(ViewHarness(pretrained, "predict", b="", hidden=2))


@pytest.mark.parametrize(("bias", "finding"), [([2.0, 0.0], "B follows A"), ([0.0, 2.0], "B is random")])
def test_the_nsp_headline_follows_the_larger_logit_and_is_a_question_without_b(tmp_path, bias, finding):
    name = save_constant_model(tmp_path, PRETRAINED, "cls.seq_relationship", bias)
    page = ViewHarness(name, "predict", view="next").run_tasks()
    assert get_headline(page) == f"The model predicts that {finding}: 88%"  # sigmoid(2)
    assert get_headings(page)[0] == "Word attribution"  # no word has an effect
    page = ViewHarness(name, "predict", view="next", b="")
    assert get_headline(page).endswith("?") and page.find_blocks(ErrorBlock)[0].key == "needs_b"


@pytest.mark.parametrize(
    ("bias", "options", "expected"),
    [
        ([0.0, 2.0], {"id2label": LABELS}, "The most probable label is “positive”: 88%"),
        ([1.0, 1.0], {"id2label": LABELS}, "2 labels tie at 50%"),
        ([-1.5], {"num_labels": 1}, "The model scores this input −1.5000"),
        (
            [-2.0, -3.0],
            {"id2label": LABELS, "problem_type": "multi_label_classification"},
            "The most probable label is “negative”: 12%",
        ),
    ],
)
def test_a_classifiers_headline_handles_ties_and_scores(tmp_path, bias, options, expected):
    page = ViewHarness(save_constant_model(tmp_path, CLASSIFIER, "classifier", bias, **options), "predict")
    assert get_headline(page) == expected
    assert expected.endswith(page.get_figure("classes-0").data["groups"][0]["bars"][0]["text"])


def test_a_taggers_headline_describes_the_selected_token_or_the_only_tag(tmp_path):
    tagger = transformers.AutoModelForTokenClassification
    name = save_constant_model(tmp_path, tagger, "classifier", [2.0, 0.0], id2label={0: "O", 1: "B-PER"})
    assert get_headline(ViewHarness(name, "predict")) == "Every token of the text is tagged O"
    page = ViewHarness(name, "predict", a="dog", b="", token=1)
    assert get_headline(page) == "“dog” is tagged O: 88%"
    data = page.get_figure("tags-0").data
    assert (data["tags"][1], data["exactTags"][1]) == ("O\n88%", "O\n0.8808")


def test_the_answer_headline_quotes_the_span_and_is_a_question_without_b(tmp_path):
    name = save_constant_model(tmp_path, transformers.AutoModelForQuestionAnswering, "qa_outputs", [0.0, 0.0])
    # Starts and ends are uniform over [CLS] and the 3 subwords of "abc", so 6 of 16 spans are that word.
    assert get_headline(ViewHarness(name, "predict", b="abc")).startswith("The model answers “abc”: 3")
    assert get_headline(ViewHarness(name, "predict", b="")).endswith("?")


def test_the_attribution_heading_names_the_largest_effect_with_its_sign(tmp_path):
    name = save_random_model(tmp_path, "bert", CLASSIFIER, id2label=LABELS, initializer_range=0.5)
    words = PAIR[0].split()
    baseline, *occluded = (
        get_reference_output(name, CLASSIFIER, text).logits[0].diff()
        for text in (PAIR[0], *(PAIR[0].replace(word, "[MASK]") for word in words))
    )
    effects = baseline - torch.cat(occluded)
    index = int(effects.abs().argmax())
    for label, sign in (("positive", 1), ("negative", -1)):
        page = ViewHarness(name, "predict", b="", label=label).run_tasks()
        verb = "raises" if sign * effects[index] > 0 else "lowers"
        assert get_headings(page) == [
            f"Word attribution: “{words[index]}” {verb} the log-odds of {label} the most"
        ]


def test_a_partly_masked_word_is_listed_whole_and_cannot_be_replaced(pretrained):
    page = ViewHarness(pretrained, "predict", a="my bird", b="", hidden="2,3", word=2, instead="cat")
    units = page.run_tasks().get_figure("words").data["units"]
    assert [unit["label"] for unit in units] == ["my", "[MASK][MASK]rd"]
    assert "cannot be replaced" in page.find_blocks(Note)[0].text


@pytest.mark.parametrize(
    ("labels", "headline", "headings"),
    [
        (["positive"] * 3, "The model makes no errors on 3 inputs", []),
        (["positive", "negative"], "The model makes 1 error on 2 inputs: 50% accuracy", ["The only error"]),
        (
            ["positive", "negative", "negative"],
            "The model makes 2 errors on 3 inputs: 33% accuracy",
            ["2 errors, the most confident first"],
        ),
    ],
)
def test_error_analysis_asks_a_question_and_then_counts_the_errors(tmp_path, labels, headline, headings):
    name = save_constant_model(tmp_path, CLASSIFIER, "classifier", [0.0, 2.0], id2label=LABELS)
    workspace, rows = Workspace(), (f"my dog {'is ' * index},{label}\n" for index, label in enumerate(labels))
    upload_text(workspace, "text,label\n" + "".join(rows), TABLE_UPLOAD)
    page = ViewHarness(name, "predict", workspace, view="mistakes")
    assert get_headline(page).endswith("?")
    assert (get_headline(page.run_tasks()), get_headings(page)) == (headline, headings)


def test_excluding_every_label_keeps_the_label_menus(tmp_path):
    name = save_constant_model(tmp_path, CLASSIFIER, "classifier", [0.0, 2.0], id2label=LABELS)
    workspace = Workspace()
    upload_text(workspace, "text,label\nmy dog,positive\nmy cat,negative\n", TABLE_UPLOAD)
    page = ViewHarness(name, "predict", workspace, view="mistakes").run_tasks()
    menus = [control for control in page.find_blocks(Control) if control.name.startswith("match-")]
    for menu in menus:
        page.settings = menu.reducer(page.settings, -1)
    page.rebuild_blocks()
    assert [error.key for error in page.find_blocks(ErrorBlock)] == ["no_mapped_rows"]
    assert [control.value for control in page.find_blocks(Control)[-2:]] == [-1, -1]
