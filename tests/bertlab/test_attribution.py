import captum.attr
import pytest
import torch
import transformers

import bertlab
from bertlab.analysis.target_metrics import TargetMetric
from tests.checkpoints import (
    FAMILIES,
    SST2,
    TINY,
    all_close,
    load,
    load_reference_model,
    save_random_model,
    tokenize_reference,
)

CLASSIFIER = transformers.AutoModelForSequenceClassification


def compute_log_odds(logits, index):
    return torch.logit(logits.double().softmax(dim=-1)[..., index]).float()


@pytest.mark.download
@pytest.mark.parametrize(
    ("text", "outcome", "effects"),
    [
        ("You'll love how thin it is.", -4.7926, {"love": 3.4040, "thin": -13.7451, "it": -5.6195}),
        ("The plot is not bad at all.", 7.0248, {"not": 15.4181, "bad": 14.8828}),
    ],
)
def test_occlusion_gives_the_reference_effects(text, outcome, effects):
    attribution = bertlab.attribute(load(SST2), text, label="POSITIVE")
    scores = dict(zip(attribution.words, attribution.scores.tolist(), strict=True))
    assert [attribution.metric_value, *map(scores.get, effects)] == pytest.approx(
        [outcome, *effects.values()], abs=3e-4
    )


@pytest.mark.download
def test_integrated_gradients_give_the_published_scores_and_satisfy_completeness():
    model = load(SST2)
    probability = TargetMetric(
        "label", [0], lambda h: model.output_heads["sequence"](h).logits.softmax(-1)[:, 1]
    )
    options = {"method": "integrated_gradients"}
    scores = bertlab.attribute(
        model, "I love you, I like you", outcome=probability, steps=50, **options
    ).scores
    assert all_close(scores / scores.norm(), [0.27785, 0.77924, 0.38560, -0.01770, 0.12072, 0.19091, 0.33995])
    for text in ("You'll love how thin it is.", "The plot is not bad at all."):
        attribution = bertlab.attribute(model, text, **options)
        assert attribution.gap <= 0.02 and float(attribution.scores.sum()) == pytest.approx(
            attribution.metric_value - attribution.baseline, rel=0.02
        )
    assert bertlab.attribute(model, text, steps=2, **options).gap > 0.02


@pytest.mark.parametrize("family", FAMILIES)
def test_occlusion_masks_all_subwords_of_a_word_in_either_sentence(tmp_path, family):
    directory = save_random_model(tmp_path, family, CLASSIFIER, num_labels=3)
    attribution = bertlab.attribute(load(directory), "my bird", "is cute", label="LABEL_2")
    pairs = [("my bird", "is cute"), ("[MASK] bird", "is cute"), ("my " + "[MASK]" * 4, "is cute")]
    pairs += [("my bird", "[MASK] cute"), ("my bird", "is [MASK]")]
    baseline, *masked = (
        compute_log_odds(
            load_reference_model(directory, CLASSIFIER)(**tokenize_reference(directory, *pair)).logits[0], 2
        )
        for pair in pairs
    )
    assert attribution.words == ["my", "bird", "is", "cute"] and all_close(
        attribution.scores, baseline - torch.stack(masked)
    )


@pytest.mark.parametrize("name", [*FAMILIES, pytest.param(SST2, marks=pytest.mark.download)])
def test_integrated_gradients_equal_captums(tmp_path, name):
    directory = save_random_model(tmp_path, name, CLASSIFIER) if name in FAMILIES else name
    model, inputs = (
        load_reference_model(directory, CLASSIFIER),
        tokenize_reference(directory, "my dog is cute"),
    )
    ids = inputs.pop("input_ids")
    baseline_ids = ids.clone()
    baseline_ids[0, 1:-1] = model.config.pad_token_id

    def forward(embedded):
        positions = {"position_ids": torch.arange(2, 8)[None]} if "roberta" in name else {}
        return model(inputs_embeds=embedded, **positions).logits.diff(dim=-1)[:, 0]

    table = model.get_input_embeddings()
    expected = captum.attr.IntegratedGradients(forward).attribute(table(ids), table(baseline_ids), n_steps=20)
    with torch.inference_mode():  # a notebook may have enabled it
        attribution = bertlab.attribute(
            load(directory),
            "my dog is cute",
            label=model.config.id2label[1],
            method="integrated_gradients",
            steps=20,
        )
    assert all_close(attribution.scores, expected.sum(dim=-1)[0, 1:-1].float(), 1e-3)


@pytest.mark.download
def test_mlm_attribution_excludes_the_mask_and_applies_interventions():
    model, interventions = load(TINY), {"ablate": [(0, 1)], "ablation": "mean", "left_to_right": True}

    def score(text):
        candidates = model.fill_mask(text, top_k=30_522, **interventions)[-1]
        return torch.tensor(next(c.probability for c in candidates if c.token == "bark")).log()

    attribution = bertlab.attribute(model, "the dog [MASK]", target="bark", **interventions)
    assert attribution.words == ["the", "dog"] and all_close(
        attribution.scores[1], score("the dog [MASK]") - score("the [MASK] [MASK]")
    )
    assert all_close(
        attribution.attention,
        model.run("the dog [MASK]", **interventions).attention[:, :, 3, 1:3].mean(dim=(0, 1)),
    )
    assert (
        bertlab.attribute(
            model, "the dog [MASK]", target="bark", method="integrated_gradients", **interventions
        ).gap
        < 0.02
    )


def test_repr_html_escapes_the_text(tmp_path):
    html = bertlab.attribute(load(save_random_model(tmp_path, "bert", CLASSIFIER)), "a < b")._repr_html_()
    assert "&lt;</bdi>" in html


@pytest.mark.parametrize(
    ("positions", "expected_word"),
    [([2, 3], "[MASK][MASK]rd"), ([3], "b[MASK]rd"), ([5], "bir[MASK]")],
)
def test_a_partly_masked_word_remains_one_word(tmp_path, positions, expected_word):
    directory = save_random_model(tmp_path, "bert", CLASSIFIER, num_labels=3)
    model, reference = load(directory), load_reference_model(directory, CLASSIFIER)
    encoding = model.mask_tokens(model.encode("my bird"), positions)  # b ##i ##r ##d at positions 2 to 5
    attribution = bertlab.attribute(model, encoding, label="LABEL_2")
    assert attribution.words == ["my", expected_word]
    occluded = reference(**tokenize_reference(directory, "my " + "[MASK]" * 4)).logits[0]
    baseline = reference(torch.tensor([encoding.ids])).logits[0]
    assert all_close(attribution.scores[1], compute_log_odds(baseline, 2) - compute_log_odds(occluded, 2))
