import pytest
import seqeval.metrics
import torch
import transformers

import bertlab
from bertlab.training import label_mapping
from tests.checkpoints import (
    FAMILIES,
    NER,
    SST2,
    all_close,
    get_data_file,
    load,
    load_reference_model,
    save_random_model,
    tokenize_reference,
)

CLASSIFIER = transformers.AutoModelForSequenceClassification
TEXTS = ["my dog", "the cat is playing a bird", "he likes", "cute", "are the cat and my dog playing"] * 2


@pytest.mark.download
def test_the_public_reviews_score_925_and_the_label_mapping_is_reported():
    with pytest.warns(bertlab.InputWarning, match="0 → NEGATIVE, 1 → POSITIVE"):
        result = bertlab.evaluate(load(SST2), bertlab.read_table(get_data_file("amazon_cells_labelled.txt")))
    assert result.accuracy == 0.925 and int(result.confusion.trace()) == 925 and len(result.mistakes) == 75
    confidences = [mistake.probability for mistake in result.mistakes]
    worst = result.mistakes[0]
    assert confidences == sorted(confidences, reverse=True)
    assert all_close(load(SST2).predict(*worst.texts).scores[worst.predicted], worst.probability)


@pytest.mark.parametrize(
    ("family", "options"),
    [*((family, {}) for family in FAMILIES), ("modernbert", {"classifier_pooling": "mean"})],
)
def test_batched_rows_equal_unbatched_transformers(tmp_path, family, options):
    directory = save_random_model(tmp_path, family, CLASSIFIER, num_labels=3, **options)
    table = bertlab.Table(TEXTS, ["LABEL_1"] * 10, seconds=TEXTS[::-1])
    pairs = zip(table.texts, table.seconds, strict=True)
    logits = torch.cat(
        [
            load_reference_model(directory, CLASSIFIER)(**tokenize_reference(directory, *pair)).logits
            for pair in pairs
        ]
    )
    result = bertlab.evaluate(load(directory), table)
    assert torch.equal(result.predicted, logits.argmax(dim=1))
    assert all_close(result.confidence.float(), logits.softmax(dim=1).amax(dim=1))


@pytest.mark.parametrize(
    ("file_labels", "model_labels", "expected"),
    [
        ("1 0", "NEGATIVE POSITIVE", "POSITIVE NEGATIVE"),
        ("positive", "NEGATIVE POSITIVE", "POSITIVE"),
        ("1 3", "low mid high", "low high"),
        ("1 2", "2 1", "1 2"),
        ("好评 neg", "Negative Positive", "Positive Negative"),
        ("0 1 7", "no yes", ""),
        ("0 1", "negative neutral positive", ""),
        ("1 2", "NEGATIVE POSITIVE", ""),
        ("0 1", "POSITIVE NEGATIVE", ""),
        ("-1 0 1", "NEGATIVE POSITIVE", ""),
        ("-1 1", "negative neutral positive", "negative positive"),
        ("-1 0 1", "positive negative neutral", "negative neutral positive"),
        ("True False", "NEGATIVE POSITIVE", "POSITIVE NEGATIVE"),
        ("True False", "LABEL_0 LABEL_1", "LABEL_1 LABEL_0"),
        ("1 -1", "LABEL_0 LABEL_1", "LABEL_1 LABEL_0"),
        ("True False", "entailment not_entailment", ""),
        ("spam ham", "LABEL_0 LABEL_1", ""),
    ],
)
def test_labels_are_matched_by_name_then_by_number_or_meaning(file_labels, model_labels, expected):
    assert (
        list(label_mapping.infer_mapping(file_labels.split(), model_labels.split()).values())
        == expected.split()
    )


def test_unmatched_labels_are_rejected_unless_mapped(tmp_path):
    model, table = load(save_random_model(tmp_path, "bert", CLASSIFIER)), bertlab.Table(TEXTS, ["x", "y"] * 5)
    with pytest.raises(bertlab.InputError, match="x, y match none"):
        bertlab.evaluate(model, table)
    result = bertlab.evaluate(model, table, labels={"x": "LABEL_1", "y": None})
    assert (result.targets.tolist(), result.skipped_count) == ([1] * 5, 5)


@pytest.mark.download
def test_a_tagger_gets_entity_f1_from_each_words_first_subword(tmp_path):
    text = "Angela B-PER\nMerkel I-PER\nvisited O\nZzyzx B-ORG\n\nParis B-LOC\nis O\nbig B-MISC\n"
    (tmp_path / "a.txt").write_text(text)
    result = bertlab.evaluate(load(NER), bertlab.read_tagged(tmp_path / "a.txt"))
    predicted = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "O", "O"]]
    truth = [["B-PER", "I-PER", "O", "B-ORG"], ["B-LOC", "O", "B-MISC"]]
    assert [result.labels[index] for index in result.predicted] == predicted[0] + predicted[1]
    assert result.entity_f1 == pytest.approx(seqeval.metrics.f1_score(truth, predicted))
    assert {mistake.texts[mistake.word_index] for mistake in result.mistakes} == {"Zzyzx", "big"}
