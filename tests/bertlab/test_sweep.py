from itertools import product

import pytest
import torch
import transformers
from scipy import stats

import bertlab
from bertlab.analysis import target_metrics
from bertlab.analysis.activations import compute_attention_steps
from bertlab.analysis.confidence_intervals import compute_t_quantile, compute_wilson_interval
from bertlab.heads.minimal_pairs import partition_pairs
from bertlab.heads.sweep import Sweep, evaluate_random_controls
from bertlab.interventions import Interventions
from bertlab.readers.files import Upload
from tests.checkpoints import (
    BASE,
    PAIR,
    TINY,
    VOCAB,
    all_close,
    get_data_file,
    load,
    load_reference_model,
    load_uncached_reference,
    save_random_model,
    tokenize_reference,
)

TEXT = "my dog [MASK] cute"
HEADS = list(product(range(3), range(4)))


def get_output_projections(model):
    """Return each layer's attention output projection in a transformers model."""
    endings = ("attention.output.dense", "out_lin", "attention.dense", "attn.Wo")
    return [module for name, module in model.named_modules() if name.endswith(endings)]


def run_with_head_replaced(model, inputs, layer, head, replace):
    """Run `model` with `replace` applied to one head's slice before the output projection."""
    calls, width = [], model.config.hidden_size // model.config.num_attention_heads

    def hook(module, arguments):
        calls.append(module)
        if len(calls) == layer + 1:  # counted, since ALBERT calls one module in every layer
            part = arguments[0][..., head * width : (head + 1) * width]
            part.copy_(replace(part.clone()))

    handles = [module.register_forward_pre_hook(hook) for module in get_output_projections(model)]
    output = model(**inputs)
    for handle in handles:
        handle.remove()
    return output


@pytest.mark.download
def test_ablating_a_head_equals_zeroing_its_output_columns():
    model, text = (
        load_uncached_reference(BASE, transformers.AutoModelForPreTraining),
        "The capital of France is [MASK].",
    )
    for layer, head in ((7, 9), (2, 0)):
        dense = get_output_projections(model)[layer]
        dense.weight.data = dense.weight.index_fill(1, torch.arange(64 * head, 64 * head + 64), 0)
    output, ablated_heads = (
        model(**tokenize_reference(BASE, text, "It is big."), output_hidden_states=True),
        [(7, 9), (2, 0)],
    )
    assert all_close(
        load(BASE).run(text, "It is big.", ablate=ablated_heads).hidden, torch.cat(output.hidden_states)
    )
    assert all_close(
        load(BASE).fill_mask(text, "It is big.", ablate=ablated_heads)[0][0].probability,
        output.prediction_logits[0, 6].softmax(0).max(),
    )
    assert all_close(
        load(BASE).next_sentence(text, "It is big.", ablate=ablated_heads),
        output.seq_relationship_logits.softmax(1)[0, 0],
    )


@pytest.mark.parametrize("ablation", ["zero", "mean"])
def test_the_sweep_equals_one_reference_pass_per_head(checkpoint, ablation):
    model, inputs = (
        load_reference_model(checkpoint, transformers.AutoModelForMaskedLM),
        tokenize_reference(checkpoint, TEXT),
    )
    replace = torch.zeros_like if ablation == "zero" else lambda part: part.mean(dim=1, keepdim=True)

    def compute_score(output):
        return output.logits[0, 3].log_softmax(0)[VOCAB.index("is")]

    expected = torch.stack(
        [compute_score(run_with_head_replaced(model, inputs, *head, replace)) for head in HEADS]
    )
    result = bertlab.sweep_heads(load(checkpoint), TEXT, target="is", ablation=ablation)
    assert all_close(result.change.flatten(), expected - compute_score(model(**inputs)))
    assert result.change.abs().max() > 0.003


def test_a_sweep_keeps_existing_interventions(checkpoint):
    model, interventions = load(checkpoint), {"left_to_right": True, "without": ["segment"]}

    def compute_difference(ablated_heads):
        scores = {
            c.token: c.probability
            for c in model.fill_mask(TEXT, top_k=68, ablate=ablated_heads, **interventions)[0]
        }
        return torch.tensor(scores["is"] / scores["are"]).log()

    result = bertlab.sweep_heads(model, TEXT, target="is", versus="are", ablate=[(2, 1)], **interventions)
    assert all_close(
        result.change.flatten(),
        torch.stack([compute_difference([(2, 1), h]) - compute_difference([(2, 1)]) for h in HEADS]),
    )
    assert result.change[2, 1] == 0


@pytest.mark.download
def test_next_sentence_is_swept_in_log_odds():
    model, inputs = (
        load_reference_model(TINY, transformers.AutoModelForNextSentencePrediction),
        tokenize_reference(TINY, *PAIR),
    )
    ablated, baseline = (
        run_with_head_replaced(model, inputs, 0, 1, torch.zeros_like).logits[0],
        model(**inputs).logits[0],
    )
    assert all_close(
        bertlab.sweep_heads(load(TINY), *PAIR).change[0, 1],
        (ablated[0] - ablated[1]) - (baseline[0] - baseline[1]),
    )


@pytest.mark.parametrize(
    ("family", "options"), [("bert", {}), ("modernbert", {"classifier_pooling": "mean"})]
)
def test_a_classifiers_label_can_be_swept(tmp_path, family, options):
    model_class = transformers.AutoModelForSequenceClassification
    tuned = save_random_model(tmp_path, family, model_class, id2label={0: "no", 1: "yes"}, **options)
    model, inputs = load_uncached_reference(tuned, model_class), tokenize_reference(tuned, *PAIR)
    scores = [
        run_with_head_replaced(model, inputs, *head, torch.zeros_like).logits[0].log_softmax(0)[1]
        for head in HEADS
    ]
    result = bertlab.sweep_heads(bertlab.load(tuned), *PAIR, label="yes")
    assert all_close(result.change.flatten() + result.baseline, torch.stack(scores))


def test_patching_equals_swapping_one_heads_output_in_transformers(checkpoint):
    model, source, captured = (
        load_reference_model(checkpoint, transformers.AutoModelForMaskedLM),
        "my cat [MASK] cute",
        [],
    )
    result = bertlab.patch_heads(load(checkpoint), TEXT, source, target="is")
    run_with_head_replaced(
        model, tokenize_reference(checkpoint, source), 1, 2, lambda part: captured.append(part) or part
    )
    patched = run_with_head_replaced(model, tokenize_reference(checkpoint, TEXT), 1, 2, lambda _: captured[0])
    assert all_close(
        result.change[1, 2] + result.baseline, patched.logits[0, 3].log_softmax(0)[VOCAB.index("is")]
    )
    assert all_close(result.share, result.change / (result.source - result.baseline))


def test_patching_an_input_with_itself_changes_nothing(checkpoint):
    assert bertlab.patch_heads(load(checkpoint), TEXT, TEXT, target="is").change.abs().max() == 0


@pytest.mark.download
def test_patching_unequal_lengths_reports_the_first_differing_token():
    with pytest.raises(
        bertlab.InputError, match=r"5 and 6 tokens. They first differ at token 2: “keys .* “token ##izer"
    ):
        bertlab.patch_heads(load(TINY), "The keys [MASK]", "The tokenizer [MASK]", target="is")


@pytest.mark.parametrize("heads", [[(2, 0)], [(0, 2)], [(-1, 0)], (1, 1), [(0.5, 1)]])
def test_an_invalid_head_index_is_rejected(heads):
    with pytest.raises(bertlab.InputError):
        load(TINY).run("a", ablate=heads)


@pytest.mark.download
def test_an_interrupted_sweep_has_partial_results_and_leaves_the_model_unchanged():
    model, snapshots = load(TINY), []
    before = model.fill_mask(TEXT)

    def interrupt(fraction, partial_result):
        snapshots.append(partial_result.change)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bertlab.sweep_heads(model, TEXT, target="is", progress=interrupt)
    assert snapshots[0].isnan().tolist() == [[True, True], [False, False]]
    assert model.fill_mask(TEXT) == before


@pytest.mark.download
def test_controls_are_other_sets_of_the_same_size():
    model = load(TINY)
    singles, encoding = bertlab.sweep_heads(model, *PAIR), model.encode(*PAIR)
    values = evaluate_random_controls(
        model,
        encoding,
        target_metrics.build_next_sentence_metric(model, encoding),
        Interventions.from_keywords(ablate=[(0, 0)]),
    )
    distance, nearest = (values[:, None] - (singles.change.flatten() + singles.baseline)).abs().min(dim=1)
    assert distance.max() < 1e-4 and set(nearest.tolist()) == {1, 2, 3}


@pytest.mark.download
def test_a_pair_sweep_gives_a_t_interval_and_reports_skipped_pairs():
    rows = [
        "dogs are\tdogs is",
        "a\ta b",
        "cats are\tcats is",
        "same\tsame",
        "a b\tc d",
        "we are\twe is",
        "a 爱\ta b",
        "x\t",
    ]
    result = bertlab.sweep_pairs(
        load(TINY), bertlab.read_pairs(Upload("pairs.tsv", "\n".join(rows).encode()))
    )
    effects = [
        bertlab.sweep_heads(load(TINY), f"{w} [MASK]", target="are", versus="is").change
        for w in ("dogs", "cats", "we")
    ]
    low, high = stats.ttest_1samp(torch.stack(effects).numpy(), 0).confidence_interval()
    assert all_close(result.change - result.margin, torch.tensor(low).float()) and all_close(
        result.change + result.margin, torch.tensor(high).float()
    )
    assert result.skipped == {2: "lengths", 4: "same", 5: "several", 7: "unknown", 8: "empty"}


@pytest.mark.download
def test_blimp_is_read_completely():
    pairs = bertlab.read_pairs(get_data_file("distractor_agreement_relational_noun.jsonl"))
    usable, skipped = partition_pairs(load(TINY), pairs)
    assert len(usable) + len(skipped) == 1000 and len(usable) > 500 and pairs[-1].line == 1000


def test_the_strongest_heads_are_of_one_sign():
    sweep = Sweep(torch.tensor([[-3.0, 2.5], [-0.1, -2.0]]), baseline=0)
    assert sweep.get_top_heads(2, is_positive=True) == [(0, 0), (1, 1)] and sweep.get_top_heads(
        3, is_positive=False
    ) == [(0, 1)]


@pytest.mark.download
def test_with_most_heads_ablated_there_are_no_controls():
    model, encoding = load(TINY), load(TINY).encode(*PAIR)
    with pytest.raises(bertlab.InputError, match="too few for a random control"):
        evaluate_random_controls(
            model,
            encoding,
            target_metrics.build_next_sentence_metric(model, encoding),
            Interventions.from_keywords(ablate=[(0, 0), (0, 1), (1, 0)]),
        )


@pytest.mark.parametrize("count", [1, 2, 3, 7, 60, 999, 100_000])
def test_the_intervals_equal_scipys(count):
    assert compute_t_quantile(count) == pytest.approx(stats.t.ppf(0.975, count), rel=1e-6)
    for hits in (0, count // 3, count):
        assert compute_wilson_interval(hits, count) == pytest.approx(
            stats.binomtest(hits, count).proportion_ci(method="wilson")
        )


@pytest.mark.download
@pytest.mark.parametrize("ablation", ["zero", "mean"])
def test_attention_steps_of_an_ablated_head_give_the_replacement_output(ablation):
    model, captured = load_reference_model(TINY), []
    run_with_head_replaced(
        model, tokenize_reference(TINY, TEXT), 0, 1, lambda part: captured.append(part[0]) or part
    )
    steps = compute_attention_steps(load(TINY).run(TEXT, ablate=[(0, 1)], ablation=ablation), 0, 1, 2)
    assert all_close(steps.sum, captured[0][2]) and all_close(
        steps.output, captured[0].mean(dim=0) * (ablation == "mean")
    )
