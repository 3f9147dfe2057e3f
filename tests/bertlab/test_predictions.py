from functools import partial

import pytest
import torch
import transformers

import bertlab
from bertlab import predictions
from tests.checkpoints import (
    BASE,
    CHINESE,
    MINILM,
    NER,
    PAIR,
    ROBERTA,
    SQUAD,
    SQUAD2,
    TINY,
    all_close,
    load,
    load_reference_model,
    load_uncached_reference,
    save_random_model,
    tokenize_reference,
)


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (BASE, "The author talked to Sara about [MASK] book", {"her": 0.1019, "his": 0.0700}),
        (BASE, "The capital of France is [MASK].", {"paris": 0.4168}),
        (CHINESE, "北京是中国的首【MASK】。", {"都": 0.9922}),
    ],
)
def test_masked_words_have_their_reference_probabilities(name, text, expected):
    (candidates,) = load(name).fill_mask(text, top_k=5)
    actual = {candidate.token: candidate.probability for candidate in candidates}
    assert {token: actual[token] for token in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        (BASE, "She opened the fridge.", "It was empty.", 0.99998),
        (BASE, "She opened the fridge.", "Saturn has many moons.", 0.00002),
        (CHINESE, "今天天气很好。", "我们去公园散步吧。", 0.9991),
        (CHINESE, "今天天气很好。", "矩阵的秩等于其列空间的维数。", 0.0016),
    ],
)
def test_next_sentence_has_its_reference_probabilities(name, a, b, expected):
    assert load(name).next_sentence(a, b) == pytest.approx(expected, abs=6e-5)


def test_each_of_two_masks_matches_transformers(checkpoint):
    text = "my [MASK] is [MASK]"
    logits = load_reference_model(checkpoint, transformers.AutoModelForMaskedLM)(
        **tokenize_reference(checkpoint, text)
    ).logits
    values, ids = logits[0, [2, 4]].softmax(dim=-1).topk(3)
    actual = load(checkpoint).fill_mask(text, top_k=3)
    assert [[candidate.id for candidate in mask] for mask in actual] == ids.tolist()
    assert all_close([[candidate.probability for candidate in mask] for mask in actual], values)


@pytest.mark.download
def test_a_masked_token_gets_its_rank_at_every_layer():
    model, reference = load(TINY), load_reference_model(TINY, transformers.AutoModelForMaskedLM)
    states = reference(
        **tokenize_reference(TINY, "my [MASK] is cute"), output_hidden_states=True
    ).hidden_states
    rows, dog = reference.cls(torch.cat(states)[:, 2]).softmax(dim=-1), model.encode("dog").ids[1]
    by_layer = predictions.predict_by_layer(
        model, model.compute_trace(model.mask_tokens(model.encode("my dog is cute"), [2])), 2
    )
    assert all_close([prediction.target.probability for prediction in by_layer], rows[:, dog], 1e-6)
    assert [g.target.rank for g in by_layer] == [
        row.argsort(descending=True).tolist().index(dog) + 1 for row in rows
    ]


@pytest.mark.download
def test_the_vocabulary_is_scored_at_the_masks_only():
    model, shapes = load(TINY), []
    decoder = model.get_output_head("masked_word").task.get_output_embeddings()
    with decoder.register_forward_hook(lambda module, inputs, output: shapes.append(tuple(output.shape))):
        model.fill_mask("a " * 100 + "[MASK] b [MASK]")
    assert shapes == [(1, 2, 30_522)]


@pytest.mark.download
def test_a_target_word_is_tokenized_in_context():
    model = load(ROBERTA)
    (prediction,) = predictions.predict_masked_tokens(
        model, model.run("The capital of France is [MASK]."), target="Paris"
    )
    assert (prediction.target.rank, prediction.target.id) == (
        1,
        tokenize_reference(ROBERTA, " Paris").input_ids[0, 1],
    )


@pytest.mark.download
@pytest.mark.parametrize(
    ("word", "message"), [("unfathomable", "a mask holds only one"), ("爱", "not in this model")]
)
def test_a_word_that_is_not_one_known_token_is_never_scored(word, message):
    with pytest.raises(bertlab.InputError, match=message):
        predictions.predict_masked_tokens(load(TINY), load(TINY).run("a [MASK]"), target=word)


def test_a_causal_mask_equals_a_decoder_and_ignores_later_tokens(checkpoint):
    model = load(checkpoint)
    first, second = (model.run(text, left_to_right=True) for text in ("my dog is cute", "my dog likes cat"))
    assert all_close(first.hidden[:, :3], second.hidden[:, :3]) and first.attention.triu(1).max() == 0
    if model.config.model_type == "bert":
        decoder = transformers.BertModel.from_pretrained(
            checkpoint, is_decoder=True, attn_implementation="eager"
        )
        assert all_close(
            first.hidden[-1], decoder(**tokenize_reference(checkpoint, "my dog is cute")).last_hidden_state[0]
        )


@pytest.mark.download
@pytest.mark.parametrize("name", [NER, MINILM])
def test_a_head_that_the_checkpoint_lacks_is_rejected(name):
    with pytest.raises(bertlab.InputError, match=r"no masked language modelling \(MLM\) head"):
        load(name).fill_mask("a [MASK]")
    with pytest.raises(bertlab.InputError, match=r"no next sentence prediction \(NSP\) head"):
        load(name).next_sentence("a", "b")


@pytest.mark.download
def test_no_mask_and_no_b_are_rejected():
    with pytest.raises(bertlab.InputError, match="no mask to fill"):
        load(TINY).fill_mask("nothing hidden")
    with pytest.raises(bertlab.InputError, match="needs two sentences"):
        load(TINY).next_sentence("alone", " ")


@pytest.mark.parametrize("task", ["SequenceClassification", "TokenClassification", "QuestionAnswering"])
def test_fine_tuned_heads_of_every_family_match_transformers(checkpoint, task, tmp_path):
    model_class = getattr(transformers, f"AutoModelFor{task}")
    labels = {} if task == "QuestionAnswering" else {"id2label": dict(enumerate("xyz"))}
    tuned = save_random_model(tmp_path, load(checkpoint).config.model_type, model_class, **labels)
    actual, output = (
        bertlab.load(tuned).predict(*PAIR),
        load_uncached_reference(tuned, model_class)(**tokenize_reference(tuned, *PAIR)),
    )
    if task == "SequenceClassification":
        assert actual.scores == pytest.approx(
            dict(zip("xyz", output.logits[0].softmax(0).tolist(), strict=True)), abs=1e-4
        )
    elif task == "TokenClassification":
        assert actual.labels == ["xyz"[index] for index in output.logits[0].argmax(dim=1)]
    else:
        spans = [(first, last) for first in range(6, 9) for last in range(first, 9)]
        first, last = max(
            spans, key=lambda span: output.start_logits[0, span[0]] + output.end_logits[0, span[1]]
        )
        assert actual.best_span == " ".join(PAIR[1].split()[first - 6 : last - 5])


@pytest.mark.parametrize(
    ("options", "activation"),
    [
        ({"num_labels": 1}, lambda x: x),
        ({"num_labels": 3, "problem_type": "multi_label_classification"}, torch.sigmoid),
    ],
)
def test_regression_and_multi_label_outputs_get_no_softmax(tmp_path, options, activation):
    model_class = transformers.AutoModelForSequenceClassification
    tuned = save_random_model(tmp_path, "bert", model_class, **options)
    logits = load_uncached_reference(tuned, model_class)(**tokenize_reference(tuned, *PAIR)).logits[0]
    assert all_close(list(bertlab.load(tuned).predict(*PAIR).scores.values()), activation(logits))


@pytest.mark.download
def test_an_answer_is_whole_words_at_the_pipelines_probability():
    answer = load(SQUAD).predict("How many metres tall is the tower?", "The tower is 330m tall.")
    assert (answer.text, answer.probability) == ("330m", pytest.approx(0.9061, abs=1e-4))
    assert load(SQUAD).predict("Whose dog is it?", "It is Anna's dog.").text in ("Anna", "Anna's")


@pytest.mark.download
def test_a_question_that_the_passage_does_not_answer_gets_no_answer():
    texts = "Who designed the bridge?", "The tower is 330m tall."
    inputs = tokenize_reference(SQUAD2, *texts)
    output = load_reference_model(SQUAD2, transformers.AutoModelForQuestionAnswering)(**inputs)
    allowed = [0, *(index for index, sequence_id in enumerate(inputs.sequence_ids()) if sequence_id == 1)]
    start, end = (logits[0, allowed].softmax(0)[0] for logits in (output.start_logits, output.end_logits))
    answer = load(SQUAD2).predict(*texts)
    assert (answer.text, list(answer.positions)) == ("", []) and all_close(answer.probability, start * end)
    assert load(SQUAD2).predict("How tall is the tower?", texts[1]).text.startswith("330m")


@pytest.mark.download
@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("[MASK] dog is cute.", "The"),
        ('He said: "[MASK] am here."', "I"),
        ("She is play[MASK] now.", "##er"),
    ],
)
def test_a_candidate_is_marked_as_a_subword_only_where_it_continues_a_word(text, token):
    assert token in [candidate.token for candidate in load(ROBERTA).fill_mask(text, top_k=10)[0]]


def test_causal_mean_ablation_ignores_later_tokens(checkpoint):
    interventions = {"left_to_right": True, "ablate": [(0, 1), (1, 2)], "ablation": "mean"}
    texts = "my [MASK] is cute", "my [MASK] likes the cat"
    first, second = (load(checkpoint).run(text, **interventions) for text in texts)
    assert all_close(first.hidden[:, :3], second.hidden[:, :3])
    assert all_close(
        *(bertlab.sweep_heads(load(checkpoint), text, target="dog", **interventions).change for text in texts)
    )


@pytest.mark.download
@pytest.mark.parametrize("invalid", [["a [MASK]", "b"], ("a", "b"), torch.tensor([1, 2]), b"a", 7])
def test_a_non_string_input_is_rejected_by_every_call(invalid):
    model, table = load(TINY), bertlab.Table(list("abcdefgh"), list("xy") * 4)
    layer = bertlab.train_classifier(model, table)
    calls = [
        *(partial(method, invalid) for method in (model.run, model.encode, model.fill_mask, model.predict)),
        *(
            partial(method, "a [MASK]", invalid)
            for method in (model.run, model.fill_mask, model.next_sentence)
        ),
        *(
            partial(bertlab.sweep_heads, model, "a [MASK]", **{name: invalid})
            for name in ("target", "versus", "label")
        ),
        partial(bertlab.sweep_heads, model, invalid, target="a"),
        partial(bertlab.patch_heads, model, "a [MASK]", invalid, target="a"),
        partial(bertlab.score_heads, model, [invalid]),
        partial(bertlab.train_classifier, model, bertlab.Table([invalid] * 8, table.labels)),
        *(
            partial(call, model, invalid)
            for call in (
                bertlab.sweep_pairs,
                bertlab.train_classifier,
                bertlab.train_next_sentence,
                bertlab.train_tagger,
                bertlab.load_layer,
            )
        ),
        *(
            partial(call, invalid)
            for call in (bertlab.load, bertlab.read_table, bertlab.explorer, bertlab.rollout)
        ),
        partial(layer.predict, [[invalid]]),
    ]
    for call in calls:
        with pytest.raises(bertlab.InputError):
            call()


@pytest.mark.download
def test_saving_the_explorer_requires_an_html_extension(tmp_path):
    with pytest.raises(bertlab.InputError, match=r"End the name with \.html"):
        bertlab.explorer(load(TINY).run("a")).save(tmp_path / "x.pdf")
    assert list(tmp_path.iterdir()) == []
