import shutil
from itertools import pairwise, product

import pytest
import torch
import transformers

import bertlab
from benchmarks.harness import ROOT
from bertlab.engine import hub
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.readers.files import Upload
from bertlab.readers.plain_text import split_sentences
from bertlab.readers.treebanks import Sentence
from bertlab.training import datasets as tasks
from bertlab.training.crf import CRF
from bertlab.training.entities import compute_entity_f1
from bertlab.training.features import extract_features
from bertlab.training.probe_optimizer import fit_probe
from tests.checkpoints import (
    BASE,
    CHINESE,
    TINY,
    all_close,
    get_data_file,
    load,
    load_reference_model,
    read_articles,
    run_reference,
    save_random_model,
    tokenize_reference,
)

SAMPLES = ROOT / "components" / "samples"


@pytest.fixture
def reviews():
    return bertlab.read_table(SAMPLES / "reviews.en.tsv")


def test_features_equal_transformers_one_text_at_a_time(checkpoint):
    texts = [("my dog is cute", "he likes playing"), ("dog",), ("the cat is",)]
    features = extract_features(load(checkpoint), texts, False, NO_INTERVENTIONS)
    hidden = [run_reference(checkpoint, *text)[1] for text in texts]
    assert all_close(features.read_layer(1, "cls"), torch.stack([states[2, 0] for states in hidden]))
    assert all_close(
        features.read_layer(2, "mean"), torch.stack([states[3].mean(dim=0) for states in hidden])
    )


@pytest.mark.download
def test_after_a_word_with_no_token_later_words_keep_their_own_features():
    features = extract_features(
        load(TINY), [("a", "\u200b", "tokenizer", "<mask>", "runs")], True, NO_INTERVENTIONS
    )
    hidden = run_reference(TINY, "a tokenizer [MASK] runs")[1][2]
    assert features.has_tokens.tolist() == [True, False, True, True, True]
    assert all_close(features.read_layer(1, "cls")[[0, 2, 3, 4]], hidden[[1, 2, 4, 5]])
    assert all_close(features.read_layer(1, "mean")[2], hidden[2:4].mean(dim=0))


def test_the_fit_is_the_optimum_of_its_stated_loss():
    torch.manual_seed(0)
    values, labels = torch.randn(90, 7) * 5 + 3, torch.randint(3, (90,))
    fitted, _ = fit_probe(values.clone(), labels, 3, 2.0, lambda *_: None)
    std = values.std(dim=0, correction=0)
    errors = (values @ fitted.weight.T + fitted.bias).softmax(dim=1) - torch.eye(3)[labels]
    assert all_close(
        errors.T @ ((values - values.mean(dim=0)) / std) + 2 * fitted.weight * std,
        torch.zeros(3, 7),
        0.1,
    )
    assert (
        fitted.losses[0] == pytest.approx(torch.tensor(3.0).log().item())
        and fitted.losses[-1] < fitted.losses[0]
    )


def test_the_crf_equals_enumerating_all_paths():
    torch.manual_seed(0)
    crf, emissions = CRF(torch.randn(3, 3) * 2, torch.randn(3), torch.randn(3)), torch.randn(3, 5, 3) * 3
    lengths, tags = [5, 1, 4], torch.randint(3, (3, 5))
    actual = crf.compute_log_likelihood(emissions, tags, torch.arange(5) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        scores = {
            path: crf.start[path[0]]
            + crf.end[path[-1]]
            + sum(emissions[row, i, tag] for i, tag in enumerate(path))
            + sum(crf.transitions[step] for step in pairwise(path))
            for path in product(range(3), repeat=length)
        }
        assert all_close(
            actual[row],
            scores[tuple(tags[row, :length].tolist())] - torch.stack(list(scores.values())).logsumexp(0),
        )
        assert tuple(crf.decode_tags(emissions[row, :length])) == max(scores, key=scores.__getitem__)


def test_entity_f1_counts_whole_spans():
    truth = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", "B-LOC"]]
    predicted = [["B-PER", "O", "O", "I-LOC"], ["B-LOC", "I-LOC"]]
    assert compute_entity_f1(truth, predicted) == pytest.approx(2 * 1 / (4 + 3))


@pytest.mark.download
def test_a_crf_learns_bio_order_and_ignores_unknown_tags():
    names = ["anna", "paul", "maria", "john", "peter", "laura"]
    sentences = [
        Sentence(0, [a, b, "left", "early"], ["B-PER", "I-PER", "O", None], [None] * 4, [None] * 4)
        for a, b in product(names, names)
    ]
    result = bertlab.train_tagger(load(TINY), sentences, crf=True)
    transitions = result.probe.crf.transitions
    assert (
        result.probe.labels == ["B-PER", "I-PER", "O"]
        and result.report.entity_f1 == 1
        and transitions[0, 1] > 0 > transitions[2, 1]
    )
    assert result.predict(["Mark Smith left"]) == [[("Mark", "B-PER"), ("Smith", "I-PER"), ("left", "O")]]


def test_a_sorted_file_with_duplicates_is_stratified_and_leaks_nothing():
    texts = [f"text {n}" for n in range(100)] + [f"Text  {n}" for n in range(0, 100, 5)]
    examples = tasks.build_classification_examples(
        bertlab.Table(texts, ["rare" if int(text.split()[1]) < 10 else "usual" for text in texts])
    )
    train, test = (
        {int(texts[i].split()[1]) for i in indices}
        for indices in tasks.split_examples(examples, range(120), 3)
    )
    assert not train & test and len(test) == 20 and sum(n < 10 for n in test) == 2


@pytest.mark.download
@pytest.mark.parametrize(
    ("labels", "message"), [("aaaa", "same label"), ("aaab", "class “b” has only one text, on line 4")]
)
def test_too_few_classes_or_rows_raise_a_specific_error(labels, message):
    with pytest.raises(bertlab.InputError, match=message):
        bertlab.train_classifier(load(TINY), bertlab.Table(list("wxyz"), list(labels)))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_sentence_pairs_match_their_labels_and_leak_no_paragraph(language):
    paragraphs = [split_sentences(paragraph) for article in read_articles(language) for paragraph in article]
    examples = tasks.build_next_sentence_examples(paragraphs)
    consecutive_pairs = {pair for paragraph in paragraphs for pair in pairwise(paragraph)}
    paragraph_index = {
        sentence: index
        for index, paragraph in reversed(list(enumerate(paragraphs)))
        for sentence in paragraph
    }
    assert [pair in consecutive_pairs for pair in examples.inputs] == [
        label == ("next",) for label in examples.labels
    ]
    train, test = (
        {paragraph_index[s] for i in indices for s in examples.inputs[i]}
        for indices in tasks.split_examples(examples, range(len(examples.inputs)), 1)
    )
    assert test and not train & test


@pytest.mark.download
def test_the_pretrained_head_is_scored_on_the_same_pairs():
    result = bertlab.train_next_sentence(load(TINY), bertlab.read_text(SAMPLES / "paragraphs.en.txt"))
    head, examples = (
        load_reference_model(TINY, transformers.AutoModelForNextSentencePrediction),
        result.examples,
    )
    is_correct = [
        (head(**tokenize_reference(TINY, *examples.inputs[i])).logits.argmax() == 0)
        == (examples.labels[i] == ("next",))
        for i, _ in result.report.row_indices
    ]
    assert result.report.pretrained_accuracy == pytest.approx(sum(map(int, is_correct)) / len(is_correct))


@pytest.mark.download
def test_training_is_seeded_and_other_settings_reuse_cached_features(reviews):
    model, passes = load(TINY), []
    first = bertlab.train_classifier(model, reviews, seed=4)
    with model.encoder.parts["token"].register_forward_hook(lambda *_: passes.append(1)):
        other = bertlab.train_classifier(model, reviews, seed=5, layer=0, pooling="cls")
        assert len(other.accuracy_by_layer()) == 2
    assert passes == [] and other.report.row_indices != first.report.row_indices
    assert torch.equal(
        bertlab.train_classifier(bertlab.load(TINY, device="cpu"), reviews, seed=4).probe.weight,
        first.probe.weight,
    )


@pytest.mark.download
def test_the_test_rows_do_not_affect_training(reviews):
    first = bertlab.train_classifier(load(TINY), reviews)
    test_indices = {input for input, _ in first.report.row_indices}
    texts = [
        text + " zzz" * (index in test_indices) for index, text in enumerate(reviews.texts)
    ]  # keeps the sorted order
    second = bertlab.train_classifier(load(TINY), bertlab.Table(texts, reviews.labels))
    assert second.report.row_indices == first.report.row_indices and all_close(
        second.probe.weight, first.probe.weight, 2e-3
    )


@pytest.mark.download
def test_long_texts_are_truncated_and_counted(reviews):
    assert (
        bertlab.train_classifier(
            load(TINY), bertlab.Table(["word " * 600, *reviews.texts[1:]], reviews.labels)
        ).report.truncated_count
        == 1
    )


@pytest.mark.download
def test_a_saved_probe_predicts_the_same_and_only_on_its_own_model(reviews, tmp_path):
    result, path = (
        bertlab.train_classifier(load(TINY), reviews, ablate=[(0, 1)]),
        tmp_path / "layer.safetensors",
    )
    result.save(path)
    moved = bertlab.load(shutil.copytree(hub.resolve_checkpoint(TINY), tmp_path / "copy"))
    texts = [reviews.texts[input] for input, _ in result.report.row_indices]
    assert bertlab.load_layer(moved, path).predict(texts) == [
        result.probe.labels[i] for i in result.report.predicted
    ]
    with pytest.raises(bertlab.InputError, match="has other weights"):
        bertlab.load_layer(bertlab.load(save_random_model(tmp_path / "other", "bert", hidden_size=128)), path)
    for data, message in (
        (path.read_bytes()[:200], "not a linear probe"),
        (path.read_bytes().replace(b'"version":"1"', b'"version":"2"'), "newer"),
    ):
        with pytest.raises(bertlab.InputError, match=message):
            bertlab.load_layer(moved, Upload("file", data))


@pytest.mark.download
def test_a_probe_stored_in_format_1_still_loads():
    layer = bertlab.load_layer(load(TINY), ROOT / "tests" / "stored" / "layer-1.safetensors")
    assert layer.predict(["A wonderful, lovely evening.", "Dirty, broken and useless."]) == ["good", "bad"]


@pytest.mark.download
def test_a_tagger_with_a_crf_stored_in_format_1_tags_as_it_did():
    layer = bertlab.load_layer(load(TINY), ROOT / "tests" / "stored" / "tagger-1.safetensors")
    assert [tag for _, tag in layer.predict("The old dog ran home")[0]] == [
        "DET",
        "ADJ",
        "NOUN",
        "VERB",
        "PUNCT",
    ]
    assert layer.probe.interventions.ablate == {(0, 1)}


@pytest.mark.download
def test_sentiment_reaches_its_target_on_public_data():
    result = bertlab.train_classifier(
        load(BASE), bertlab.read_table(get_data_file("amazon_cells_labelled.txt"))
    )
    assert result.test_accuracy >= 0.90 and result.predict(["I love it.", "It broke at once."]) == ["1", "0"]


@pytest.mark.download
def test_chinese_part_of_speech_reaches_its_target_on_public_data():
    assert (
        bertlab.train_tagger(
            load(CHINESE), bertlab.read_tagged(get_data_file("zh_gsdsimp-ud-dev.conllu"))
        ).test_accuracy
        >= 0.89
    )
