from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

import bertlab
from bertlab.engine import encoder, fast_linear
from bertlab.trace import compute_attention_weights
from tests.checkpoints import (
    ALBERT,
    BASE,
    CHINESE,
    DISTILBERT,
    MODERNBERT,
    NER,
    PAIR,
    ROBERTA,
    TINY,
    all_close,
    all_close_scaled,
    load,
    load_reference_model,
    load_reference_tokenizer,
    load_uncached_reference,
    read_articles,
    run_reference,
    tokenize_reference,
)


def matches_reference(name, *texts):
    trace = load(name).run(*texts)
    attention, hidden = run_reference(name, *texts)
    assert trace.encoding.ids == tokenize_reference(name, *texts).input_ids[0].tolist()
    return all_close(trace.attention, attention) and all_close_scaled(trace.hidden, hidden)


@pytest.mark.parametrize("texts", [PAIR, ("my dog",), ("a [PAD] wonderful dog", "likes playing chess")])
def test_every_family_matches_transformers(checkpoint, texts):
    assert matches_reference(checkpoint, *texts)


@pytest.mark.download
@pytest.mark.parametrize("name", [ALBERT, BASE, CHINESE, ROBERTA, DISTILBERT, MODERNBERT, NER])
def test_real_checkpoints_match_transformers_at_each_length(name):
    text = " ".join(read_articles("zh" if name == CHINESE else "en")[3])
    assert matches_reference(name, *PAIR)
    for characters in (40, 150) if name == CHINESE else (150, 500, 1300):
        assert matches_reference(name, text[:characters])


def test_the_embeddings_sum_to_transformers_layer_norm_input(checkpoint):
    embeddings = load(checkpoint).run(*PAIR).embeddings
    model, captured = load_uncached_reference(checkpoint), []
    norm = next(module for module in model.embeddings.modules() if isinstance(module, torch.nn.LayerNorm))
    norm.register_forward_hook(lambda module, inputs, output: captured.extend([inputs[0][0], output[0]]))
    model(**tokenize_reference(checkpoint, *PAIR))
    parts = [part for part in (embeddings.token, embeddings.segment, embeddings.position) if part is not None]
    assert (
        all_close(sum(parts), captured[0])
        and all_close(embeddings.sum, captured[0])
        and all_close(embeddings.normalized, captured[1])
    )
    assert (embeddings.segment is None) == (model.config.model_type in ("distilbert", "modernbert"))
    assert (embeddings.position is None) == (model.config.model_type == "modernbert")


@pytest.mark.download
@pytest.mark.parametrize(
    ("part", "table"),
    [("token", "word_embeddings"), ("segment", "token_type_embeddings"), ("position", "position_embeddings")],
)
def test_ablating_an_embedding_equals_zeroing_its_matrix(part, table):
    model = load_uncached_reference(TINY)
    getattr(model.embeddings, table).weight.data = torch.zeros_like(getattr(model.embeddings, table).weight)
    expected = model(**tokenize_reference(TINY, *PAIR)).last_hidden_state[0]
    assert all_close(load(TINY).run(*PAIR, without=[part]).hidden[-1], expected)
    assert matches_reference(TINY, *PAIR)


@pytest.mark.download
def test_an_unknown_embedding_is_rejected():
    with pytest.raises(bertlab.InputError, match="token, segment, position"):
        load(TINY).run("a", without=["colour"])


@pytest.mark.download
def test_threads_that_share_a_model_get_their_own_results():
    model = load(TINY)
    jobs = [(f"dog number {n} " * (n + 1), ["position"] * (n % 2)) for n in range(24)]
    sequential = [model.run(text, without=without).hidden for text, without in jobs]
    with ThreadPoolExecutor(6) as pool:
        concurrent = pool.map(lambda job: model.run(job[0], without=job[1]).hidden, jobs)
    assert all(map(torch.equal, sequential, concurrent))


def test_the_backbone_still_honours_padding_when_called_directly(checkpoint):
    inputs = tokenize_reference(checkpoint, ["my dog is cute", "dog"], padding=True)
    actual, expected = load(checkpoint).encoder.backbone(**inputs), load_reference_model(checkpoint)(**inputs)
    assert all_close(actual.last_hidden_state[1, :3], expected.last_hidden_state[1, :3])


@pytest.mark.download
def test_neighbours_are_the_most_similar_other_rows():
    table, tokenizer = (
        load_reference_model(BASE).embeddings.word_embeddings.weight,
        load_reference_tokenizer(BASE),
    )
    dog = tokenizer.vocab["dog"]
    values, ids = torch.cosine_similarity(table, table[dog][None]).topk(6)
    neighbours = load(BASE).neighbours(dog, 5)
    assert [entry.token for entry in neighbours] == tokenizer.convert_ids_to_tokens(ids[1:])
    assert all_close([entry.similarity for entry in neighbours], values[1:])


@pytest.mark.download
def test_position_similarity_leaves_out_robertas_unused_rows():
    table = load_reference_model(ROBERTA).embeddings.position_embeddings.weight
    similarity = load(ROBERTA).position_similarity()
    assert similarity.shape == (512, 512)
    assert all_close(similarity[0, 7], torch.cosine_similarity(table[2], table[9], dim=0))


@pytest.mark.parametrize("use_onednn", [True, False])
def test_either_matmul_backend_matches_transformers(checkpoint, use_onednn, monkeypatch):
    if use_onednn and not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(fast_linear, "is_onednn_faster", lambda *shape: use_onednn)
    model, (attention, hidden) = bertlab.load(checkpoint, device="cpu"), run_reference(checkpoint, *PAIR)
    matmul = mock.Mock(wraps=fast_linear._apply_onednn_linear)
    monkeypatch.setattr(fast_linear, "_apply_onednn_linear", matmul)
    model.run(*PAIR)
    assert matmul.called == (use_onednn and model.config.model_type != "modernbert")
    assert all_close(model.run(*PAIR).attention, attention) and all_close_scaled(
        model.run(*PAIR).hidden, hidden
    )


def missing_matmul(*_):
    raise AttributeError


def incorrect_matmul(input, weight, bias):
    return torch.zeros(*input.shape[:-1], len(weight))


@pytest.mark.parametrize("matmul", [missing_matmul, incorrect_matmul])
def test_a_missing_or_incorrect_matmul_is_not_selected(matmul, monkeypatch):
    monkeypatch.setattr(fast_linear, "_apply_onednn_linear", matmul)
    assert not fast_linear.is_onednn_usable.__wrapped__()


@pytest.mark.parametrize(
    ("instruction_set", "expected"),
    [("AVX512", [True, True, False]), ("AVX2", [True, False, False]), ("DEFAULT", [False, False, False])],
)
def test_the_matmul_depends_only_on_the_processor_the_shape_and_the_rows(
    instruction_set, expected, monkeypatch
):
    monkeypatch.setattr(fast_linear, "_get_instruction_set", lambda: instruction_set)
    cases = [((3072, 768), 11), ((3072, 768), 512), ((512, 128), 11)]
    assert [fast_linear.is_onednn_faster(*case) for case in cases] == expected


def test_a_long_input_computes_attention_one_head_at_a_time(checkpoint, monkeypatch):
    heads = []
    monkeypatch.setattr(encoder, "_MAX_ATTENTION_ELEMENTS", 100)
    monkeypatch.setattr(
        encoder,
        "compute_attention_weights",
        lambda *args: heads.append(args[0].shape[1]) or compute_attention_weights(*args),
    )
    assert matches_reference(checkpoint, *PAIR) and set(heads) == {1}
