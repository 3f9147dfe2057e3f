import io
import math
import zipfile
from collections import Counter
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import pytest
import torch
import transformers

import bertlab
from benchmarks.harness import ROOT
from bertlab.engine import fast_linear
from bertlab.training import corpus as corpora
from bertlab.training.datasets import build_classification_examples, split_examples
from bertlab.training.grammars import GRAMMARS
from tests.checkpoints import (
    FAMILIES,
    TINY,
    all_close,
    get_data_file,
    load,
    load_uncached_reference,
    save_random_model,
    tokenize_reference,
)

CLASSIFIER = transformers.AutoModelForSequenceClassification
WORDS = "my the are he is".split()
PETS = bertlab.Table(
    [f"{one} {pet} {other}" for one in WORDS for other in WORDS for pet in ("dog", "cat")], ["d", "c"] * 25
)


@pytest.mark.download  # it downloads nothing, but is too slow for the quick tests
@pytest.mark.parametrize(
    ("language", "options", "min_agreement"), [("en", {}, 0.95), ("zh", {"steps": 60}, 0)]
)
def test_transformers_confirms_the_reported_agreement_accuracy(tmp_path, language, options, min_agreement):
    pretrained = bertlab.pretrain(language, seed=7, **options)
    pretrained.save(tmp_path)
    model, grammar = load_uncached_reference(tmp_path, transformers.AutoModelForMaskedLM), GRAMMARS[language]
    tokenizer, hits = transformers.AutoTokenizer.from_pretrained(tmp_path), []
    for case in grammar.generate_hard_cases():
        text = grammar.separator.join(
            [*case.words[: case.target_index], "[MASK]", *case.words[case.target_index + 1 :]]
        )
        logits = model(**tokenizer(text, return_tensors="pt")).logits[0, case.target_index + 1]
        correct, distractor = logits[
            tokenizer.convert_tokens_to_ids([case.words[case.target_index], case.distractor_form])
        ]
        hits.append(bool(correct > distractor))
    assert pretrained.agreement == sum(hits) / len(hits) >= min_agreement
    assert pretrained.snapshots[0].word_loss == pytest.approx(math.log(pretrained.vocab_size), abs=0.6)


@pytest.mark.parametrize("language", GRAMMARS)
def test_the_nouns_of_a_hard_case_never_cooccur_in_the_corpus(language):
    grammar, corpus = GRAMMARS[language], corpora.generate_corpus(language)
    nouns = {noun for topic in grammar.topics.values() for noun in topic}

    def get_nouns(words):
        return frozenset(word.removesuffix("s") for word in words) & nouns

    cooccurring = {
        get_nouns(corpus.tokens[id] for id in sentence)
        for document in corpus.documents
        for sentence in document
    }
    hard = {get_nouns(case.words) for case in grammar.generate_hard_cases()}
    assert len(hard) == 6 and not hard & cooccurring and get_nouns(grammar.example.words) in hard


def test_examples_follow_berts_masking_and_sampling_rates():
    corpus = corpora.generate_corpus("en")
    batch = corpus.batch(4000, torch.Generator().manual_seed(0))
    selected, words = batch.targets != -100, batch.original_ids >= 5
    assert (
        float(selected.sum() / words.sum()) == pytest.approx(0.15, abs=0.01) and not (selected & ~words).any()
    )
    indicators = [(batch.ids == 4)[selected], (batch.ids == batch.original_ids)[selected], batch.is_random]
    assert [float(indicator.float().mean()) for indicator in indicators] == pytest.approx(
        [0.8, 0.1, 0.5], abs=0.02
    )
    assert torch.equal(batch.ids[~selected], batch.original_ids[~selected])
    topic = {noun: name for name, nouns in GRAMMARS["en"].topics.items() for noun in nouns}
    for row, is_random in zip(batch.original_ids[:200].tolist(), batch.is_random.tolist(), strict=False):
        assert len({topic.get(corpus.tokens[id].removesuffix("s")) for id in row} - {None}) == 1 + is_random


@pytest.mark.parametrize("fault", ["none", "no_positions", "left_to_right", "one_layer"])
def test_the_returned_model_matches_the_last_snapshot(tmp_path, fault):
    pretrained = bertlab.pretrain(seed=1, steps=20, fault=fault)
    text, interventions = " ".join(pretrained.tokens[1:-1]), {"left_to_right": fault == "left_to_right"}
    assert all_close(
        pretrained.model.run(text, **interventions).attention, pretrained.snapshots[-1].attention
    )
    assert all_close(pretrained.start.run(text, **interventions).attention, pretrained.snapshots[0].attention)
    assert all_close(
        pretrained.model.fill_mask(text, **interventions)[0][0].probability,
        pretrained.snapshots[-1].guesses[0][1],
    )
    zipfile.ZipFile(io.BytesIO(b"".join(pretrained.stream_zip()))).extractall(tmp_path)
    reference, info = transformers.AutoModelForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    next_probability = reference(
        **tokenize_reference(str(tmp_path), "the dog", "the cat")
    ).seq_relationship_logits.softmax(-1)[0, 0]
    assert not info["missing_keys"] and all_close(
        pretrained.model.next_sentence("the dog", "the cat"), next_probability.item()
    )


def test_pretraining_is_seeded_and_restores_torchs_global_state(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # pre-training itself uses 1
    before = torch.get_rng_state().tolist(), torch.get_num_threads()
    thread_counts = []

    def progress(fraction, partial_result):
        with ThreadPoolExecutor(1) as executor:
            thread_counts.append(executor.submit(torch.get_num_threads).result())

    losses = [
        bertlab.pretrain(seed=seed, steps=10, progress=progress).snapshots[-1].word_loss for seed in (1, 1, 2)
    ]
    assert losses[0] == losses[1] != losses[2] and set(thread_counts) == {before[1]}
    assert (torch.get_rng_state().tolist(), torch.get_num_threads()) == before


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_custom_corpus_gets_its_own_vocabulary(language):
    text = bertlab.read_text(ROOT / f"components/samples/paragraphs.{language}.txt")
    pretrained = bertlab.pretrain(text=text, steps=60)
    assert (
        pretrained.agreement is None
        and pretrained.snapshots[-1].word_loss < pretrained.snapshots[0].word_loss
    )
    assert "[UNK]" not in pretrained.model.encode(text[0][0]).tokens
    with pytest.raises(bertlab.InputError, match="at least 20"):
        bertlab.pretrain(text=text[:1])


def test_divergence_and_failure_to_learn_are_reported(tmp_path):
    with pytest.raises(bertlab.InputError, match="diverged"):
        bertlab.pretrain(steps=50, learning_rate=100)
    with pytest.raises(bertlab.InputError, match="diverged"):
        bertlab.fine_tune(load(save_random_model(tmp_path, "bert")), PETS, learning_rate=100)
    with pytest.warns(bertlab.InputWarning, match="did not learn"):
        assert not bertlab.fine_tune(load(str(tmp_path)), PETS, learning_rate=1e-9, epochs=1).has_learned


def test_saving_does_not_overwrite_by_default(tmp_path):
    pretrained = bertlab.pretrain(steps=5)
    (tmp_path / "config.json").write_text("mine")
    for path, message in ((tmp_path, "not empty"), (tmp_path / "config.json", "could not be saved")):
        with pytest.raises(bertlab.InputError, match=message):
            pretrained.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    pretrained.save(tmp_path, overwrite=True)
    assert bertlab.load(tmp_path).layer_count == 2


@pytest.mark.parametrize("family", FAMILIES)
def test_fine_tuning_keeps_the_base_model_and_saves_a_transformers_checkpoint(tmp_path, family):
    model = load(save_random_model(tmp_path / "base", family))
    before = model.run("my dog").hidden
    tuned = bertlab.fine_tune(model, PETS, epochs=2, learning_rate=1e-3)
    tuned.save(directory := str(tmp_path / "tuned"))
    inputs = transformers.AutoTokenizer.from_pretrained(directory)("my dog", "is cute", return_tensors="pt")
    expected = load_uncached_reference(directory, CLASSIFIER)(**inputs).logits[0].softmax(dim=0)
    for tuned_model in (tuned.model, load(directory)):
        assert all_close([tuned_model.predict("my dog", "is cute").scores[label] for label in "cd"], expected)
    assert torch.equal(model.run("my dog").hidden, before)
    assert (bertlab.compare(tuned.model, model, "my dog").attention > 0).all()


def test_fine_tuning_uses_the_probes_test_split_and_never_trains_on_it(tmp_path):
    model = load(save_random_model(tmp_path, "bert"))
    tuned, frozen = (
        bertlab.fine_tune(model, PETS, seed=3, epochs=1),
        bertlab.train_classifier(model, PETS, seed=3),
    )
    test_texts = [PETS.texts[row] for row, _ in frozen.report.row_indices]
    assert [text for (text,) in tuned.report.inputs] == test_texts
    # The split depends on the texts' sort order, which a suffix does not change.
    other = bertlab.Table([text + " playing" * (text in test_texts) for text in PETS.texts], PETS.labels)
    assert split_examples(build_classification_examples(other), range(50), 3) == split_examples(
        build_classification_examples(PETS), range(50), 3
    )
    assert bertlab.fine_tune(model, other, seed=3, epochs=1).losses == tuned.losses


def test_fine_tuning_can_be_cancelled(tmp_path):
    def cancel(fraction, losses):
        raise CancelledError

    with pytest.raises(CancelledError):
        bertlab.fine_tune(load(save_random_model(tmp_path, "bert")), PETS, progress=cancel)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_fast_linear_gradients_equal_torchs(monkeypatch):
    monkeypatch.setattr(fast_linear, "is_onednn_faster", lambda *_: True)
    linear, input, gradients = torch.nn.Linear(7, 5), torch.randn(2, 3, 7, requires_grad=True), []
    for _ in range(2):
        gradients.append(
            torch.autograd.grad(linear(input).square().sum(), [input, linear.weight, linear.bias])
        )
        fast_linear.convert_to_onednn(linear)
    assert all(map(all_close, *gradients))


@pytest.mark.download
def test_fine_tuning_beats_a_linear_probe_on_the_public_reviews():
    table = bertlab.read_table(get_data_file("amazon_cells_labelled.txt"))
    tuned = bertlab.fine_tune(load(TINY), table)
    assert tuned.test_accuracy > max(0.81, bertlab.train_classifier(load(TINY), table).test_accuracy)
    assert Counter(tuned.report.targets.tolist()).total() + tuned.train_count == 1000
