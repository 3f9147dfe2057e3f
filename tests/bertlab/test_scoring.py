import pytest
import torch

import bertlab
from bertlab.analysis import contributions
from bertlab.heads import attention_patterns
from bertlab.readers.files import Upload
from components.catalog import KNOWN_HEADS
from tests.checkpoints import (
    BASE,
    CHINESE,
    PAIR,
    TINY,
    all_close,
    get_data_file,
    load,
    load_uncached_reference,
    run_reference,
    tokenize_reference,
)


def build_treebank(*sentences):
    """Return a treebank from sentences of space-separated "word/head/relation" items."""
    lines = []
    for sentence in sentences:
        rows = [item.split("/") for item in sentence.split(" ")]
        lines += [
            f"{i}\t{word}\t_\tX\t_\t_\t{head}\t{relation}\t_\t_"
            for i, (word, head, relation) in enumerate(rows, 1)
        ] + [""]
    return bertlab.read_treebank(Upload("test.conllu", "\n".join(lines).encode()))


@pytest.mark.download
def test_attention_patterns_equal_explicit_sums():
    texts = ("a tokenizer, a", "dog")  # [CLS] a token ##izer , a [SEP] dog [SEP]
    head, queries = run_reference(TINY, *texts)[0][1, 0], [1, 2, 3, 4, 5, 7]
    expected = {
        "previous": sum(head[q, q - 1] for q in queries),
        "next": sum(head[q, q + 1] for q in queries),
        "itself": sum(head[q, q] for q in queries),
        "cls": head[queries, 0].sum(),
        "sep": (head[queries, 6] + head[queries, 8]).sum(),
        "punctuation": head[queries, 4].sum(),
        "same_word": head[1, 5] + head[5, 1],
        "own_word": head[2, 3] + head[3, 2],
        "other_sentence": head[1:6, 7].sum() + head[7, 1:6].sum(),
        "distance": sum(head[q, k] * abs(q - k) for q in queries for k in range(9)),
        "entropy": torch.distributions.Categorical(head[queries]).entropy().sum(),
    }
    trace = load(TINY).run(*texts)
    assert {n: v[1, 0].item() for n, v in bertlab.behaviours(trace).items()} == pytest.approx(
        {n: v.item() / 6 for n, v in expected.items()}, abs=1e-4
    )
    assert all_close(
        attention_patterns.compute_word_attention(trace, range(2, 4), range(7, 8))[1, 0], head[2:4, 7].mean()
    )


@pytest.mark.parametrize("interventions", [{}, {"ablate": [(0, 1)], "ablation": "mean"}])
def test_batching_and_padding_change_no_score(checkpoint, interventions):
    model, texts = (
        load(checkpoint),
        ["my dog is cute . he likes playing the cat", "dog", "the cat likes my dog"],
    )
    unbatched = [bertlab.behaviours(model.run(text, **interventions)) for text in texts]
    for name, values in bertlab.score_heads(model, texts, **interventions).behaviour.items():
        assert all_close(
            values,
            sum(count * scores[name] for count, scores in zip((10, 1, 5), unbatched, strict=True)) / 16,
        )


@pytest.mark.download
def test_accuracy_baseline_held_out_score_and_examples_equal_explicit_counts():
    sentences = [
        "the/2/det tokenizer/0/root",
        "a/3/det big/3/amod dog/0/root",
        "my/2/det cat/3/nsubj sleeps/0/root now/3/advmod",
    ]
    hits, weights = [], []
    for text, word_positions, gold in (
        ("the tokenizer", [[2, 3]], 0),
        ("a big dog", [[2], [3]], 1),
        ("my cat sleeps now", [[2], [3], [4]], 0),
    ):
        row = run_reference(TINY, text)[0][:, :, 1]
        words = torch.stack([row[..., positions].sum(dim=-1) for positions in word_positions], dim=-1)
        hits.append((words.argmax(dim=-1) == gold).float())
        weights.append(words[1, 1, gold].item())
    det = bertlab.score_heads(load(TINY), build_treebank(*sentences)).relations["det"]
    assert all_close(det.accuracy, sum(hits) / 3)
    assert (det.count, det.offset, det.baseline) == (3, 1, pytest.approx(2 / 3))
    assert (hits[0] + hits[2])[det.chosen] == (hits[0] + hits[2]).max() and det.held_out == hits[1][
        det.chosen
    ]
    assert [example.sentence for example in det.examples(1, 1, worst=True)] == sorted(
        range(3), key=weights.__getitem__
    )


@pytest.mark.download
def test_a_word_with_no_tokens_does_not_shift_other_words():
    clean = bertlab.score_heads(load(TINY), build_treebank("a/3/det big/3/amod dog/0/root"))
    with_empty_word = bertlab.score_heads(
        load(TINY), build_treebank("\u200b/4/dep a/4/det big/4/amod dog/0/root")
    )
    assert with_empty_word.skipped_arc_count == 1 and all_close(
        with_empty_word.relations["det"].extremes[..., 0], clean.relations["det"].extremes[..., 0]
    )


@pytest.mark.download
def test_the_english_treebank_gives_the_reference_heads():
    scores = bertlab.score_heads(load(BASE), bertlab.read_treebank(get_data_file("en_ewt-ud-dev.conllu")))
    expected = {
        "det": ((7, 10), 0.939),
        "obj": ((7, 9), 0.828),
        "nmod:poss": ((6, 5), 0.801),
        "aux:pass": ((3, 9), 0.920),
    }
    for name, (head, accuracy) in expected.items():
        assert (scores.relations[name].best, scores.accuracy[name].max().item()) == (
            head,
            pytest.approx(accuracy, abs=0.005),
        )


@pytest.mark.download
def test_on_the_chinese_treebank_a_head_beats_the_offset_baseline():
    treebank = bertlab.read_treebank(get_data_file("zh_gsdsimp-ud-dev.conllu"))
    relation = bertlab.score_heads(load(CHINESE), treebank[:100]).relations["obj"]
    assert len(treebank) == 500 and relation.held_out > relation.baseline + 0.2


@pytest.mark.download
@pytest.mark.parametrize("known_head", KNOWN_HEADS.values(), ids=KNOWN_HEADS)
def test_each_known_heads_example_shows_its_pattern(known_head):
    tokens, head = (
        tokenize_reference(BASE, known_head.text).tokens(),
        run_reference(BASE, known_head.text)[0][known_head.head],
    )
    if known_head.key != "[SEP]":
        head[:, [0, -1]] = 0
    assert tokens[head[tokens.index(known_head.query)].argmax()] == known_head.key


def test_contributions_rebuild_the_layers_attention_output(checkpoint):
    model, reference, outputs = load(checkpoint), load_uncached_reference(checkpoint), []
    for name, module in reference.named_modules():
        if name.endswith(("attention.output.dense", "out_lin", "attention.dense", "attn.Wo")):
            module.register_forward_hook(
                lambda m, _, output: outputs.append(output[0] - (0 if m.bias is None else m.bias))
            )
    reference(**tokenize_reference(checkpoint, *PAIR))
    trace = model.run(*PAIR)
    vectors = trace.attention[1, ..., None] * contributions.project_values(model, trace, 1)[:, None]
    assert all_close(vectors.sum(dim=(0, 2)), outputs[1])
    assert all_close(bertlab.norm_weighted(model, trace, 1), vectors.norm(dim=-1))


@pytest.mark.download
def test_sep_contributes_far_less_than_its_weight():
    trace = load(BASE).run("The author talked to Sara about her book")
    norms = bertlab.norm_weighted(load(BASE), trace, 7)
    assert norms[..., -1].sum() / norms.sum() < 0.4 * trace.attention[7, ..., -1].mean()


@pytest.mark.download
def test_rollout_is_the_product_of_the_layers():
    first, second = (layer.mean(dim=0) / 2 + torch.eye(10) / 2 for layer in run_reference(TINY, *PAIR)[0])
    assert all_close(bertlab.rollout(load(TINY).run(*PAIR)), torch.stack([first, second @ first]))
