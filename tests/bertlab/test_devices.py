"""Device selection, and the accelerator path. Tests that need a GPU skip without one."""

import pytest
import torch
import transformers

import bertlab
from tests.checkpoints import FAMILIES, PAIR, all_close, save_random_model

TABLE = bertlab.Table([f"my dog is {'the ' * count}cute" for count in range(20)], ["a", "b"] * 10)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA fails")
def test_a_listed_but_unusable_gpu_falls_back_to_the_cpu(tmp_path, monkeypatch):
    directory = save_random_model(tmp_path, "bert")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(bertlab.InputWarning, match="GPU cannot be used .* runs on the CPU"):
        assert bertlab.load(directory).encoder.device.type == "cpu"
    with pytest.raises(bertlab.InputError, match="device cuda is not available"):
        bertlab.load(directory, device="cuda")


def test_running_out_of_memory_is_an_input_error(tmp_path, monkeypatch):
    model = bertlab.load(save_random_model(tmp_path, "bert"))

    def raise_out_of_memory(*args, **kwargs):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.nn.functional, "layer_norm", raise_out_of_memory)
    for function in (lambda: model.run(*PAIR), lambda: bertlab.fine_tune(model, TABLE)):
        with pytest.raises(bertlab.InputError, match="out of memory"):
            function()


def test_gradient_clipping_works_on_a_device_without_foreach_kernels(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda device: False)
    monkeypatch.setattr("torch.nn.utils.clip_grad._has_foreach_support", lambda tensors, device: False)
    assert (
        len(bertlab.fine_tune(bertlab.load(save_random_model(tmp_path, "bert")), TABLE, epochs=2).losses) == 2
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_fine_tuning_is_seeded_and_restores_the_generators(tmp_path, device):
    model = bertlab.load(save_random_model(tmp_path, "bert"), device=device)
    results = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        expected = torch.rand(3), torch.rand(3, device=device)
        torch.manual_seed(global_seed)
        results.append(bertlab.fine_tune(model, TABLE, epochs=2, seed=5).losses)
        assert all_close(torch.rand(3), expected[0], 0) and all_close(
            torch.rand(3, device=device), expected[1], 0
        )
    assert all_close(*results)


@needs_cuda
def test_a_full_gpu_is_reported(tmp_path):
    directory = save_random_model(tmp_path, "bert", hidden_size=1024)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(bertlab.InputError, match="out of memory"):
            bertlab.load(directory, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@needs_cuda
@pytest.mark.parametrize("family", FAMILIES)
def test_results_on_cuda_equal_those_on_the_cpu(tmp_path, family):
    masked = save_random_model(tmp_path / "masked", family)
    classifier = save_random_model(
        tmp_path / "classifier", family, transformers.AutoModelForSequenceClassification
    )
    text, source = "my [MASK] is cute", "my [MASK] is playing"

    def compute_results(device):
        model, tuned = (bertlab.load(directory, device=device) for directory in (masked, classifier))
        trace = model.run(*PAIR, ablate=[(1, 2)], ablation="mean")
        return [
            trace.attention,
            trace.hidden,
            [candidate.probability for candidate in model.fill_mask(text)[0]],
            bertlab.flows(model, trace).shares(),
            bertlab.norm_weighted(model, trace, layer=1),
            bertlab.sweep_heads(model, text, target="dog").change,
            bertlab.patch_heads(model, text, source, target="dog").change,
            bertlab.attribute(model, text, target="dog").scores,
            bertlab.attribute(tuned, PAIR[0], method="integrated_gradients", steps=8).scores,
            bertlab.score_heads(model, TABLE.texts).behaviour["next"],
            bertlab.evaluate(tuned, TABLE, labels={"a": "LABEL_0", "b": "LABEL_1"}).confidence,
            bertlab.train_classifier(model, TABLE).report.confidence,
            bertlab.compare(model, bertlab.with_random_weights(model), text).attention,
        ]

    for actual, expected in zip(compute_results("cuda"), compute_results("cpu"), strict=True):
        assert all_close(actual, expected)
