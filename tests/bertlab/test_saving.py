"""A failed or killed save never corrupts existing files, and saved files contain no local path."""

import itertools
import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import safetensors
import transformers

import bertlab
from bertlab.training.trained_model import TrainedModel
from tests.checkpoints import load_reference_tokenizer, load_uncached_reference, save_random_model

TABLE = bertlab.Table([f"my dog is {'the ' * count}cute" for count in range(10)], ["a", "b"] * 5)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Two trained models whose weights have the same shapes, so that a mixture of their files would load."""
    directories = (
        save_random_model(tmp_path_factory.mktemp(act), "bert", hidden_act=act, initializer_range=std)
        for act, std in (("gelu", 0.02), ("relu", 0.3))
    )
    return [TrainedModel(model=bertlab.load(directory), seconds=0) for directory in directories]


def get_signature(model):
    return model.config.hidden_act, float(model.run("my dog").hidden.sum())


@contextmanager
def limit_file_size(byte_count):
    """Make longer writes fail, as they do on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_failed_write_leaves_the_existing_files(checkpoints, tmp_path):
    old, new = checkpoints
    old.save(tmp_path)
    for name in ("probe.safetensors", "heads.html"):
        (tmp_path / name).write_text("old")
    before = read_directory(tmp_path)
    probe, explorer = bertlab.train_classifier(new.model, TABLE), bertlab.explorer(new.model.run("my dog"))
    for save in (
        lambda: probe.save(tmp_path / "probe.safetensors"),
        lambda: explorer.save(tmp_path / "heads.html"),
        lambda: new.save(tmp_path, overwrite=True),
        lambda: list(new.stream_zip()),
    ):
        with pytest.raises(bertlab.InputError, match=r"could not be saved.*too large"), limit_file_size(100):
            save()
    assert read_directory(tmp_path) == before


def save_until_killed(checkpoint, directory, rename_count, **options):
    """Save in a child process that is killed before rename number `rename_count`. Return whether it was."""
    if (pid := os.fork()) == 0:
        counter, replace = itertools.count(), Path.replace
        Path.replace = lambda *paths: os._exit(9) if next(counter) == rename_count else replace(*paths)
        try:
            checkpoint.save(directory, **options)
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1] != 0


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_killed_save_leaves_no_mixture_and_can_be_retried(checkpoints, tmp_path, overwrite):
    old, new = checkpoints
    for rename_count in itertools.count():
        directory = tmp_path / str(rename_count)
        if overwrite:
            old.save(directory)
        if not save_until_killed(new, directory, rename_count, overwrite=overwrite):
            break
        if (directory / "config.json").exists():
            assert get_signature(bertlab.load(directory)) == get_signature(old.model)
        new.save(directory, overwrite=overwrite)
        assert get_signature(bertlab.load(directory)) == get_signature(new.model)
        assert not list(directory.glob(".*"))
    assert rename_count >= 4


def test_a_failed_rename_restores_the_old_checkpoint(checkpoints, tmp_path, monkeypatch):
    old, new = checkpoints
    old.save(tmp_path)
    before, replace = read_directory(tmp_path), Path.replace

    def replace_unless_locked(source, destination):
        if source.parent.name == "new" and source.name == "config.json":
            raise PermissionError("locked")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(bertlab.InputError, match="locked"):
        new.save(tmp_path, overwrite=True)
    assert read_directory(tmp_path) == before


def test_a_probe_and_a_checkpoint_hold_no_directory(checkpoints, tmp_path):
    model = checkpoints[0].model
    bertlab.train_classifier(model, TABLE).save(tmp_path / "probe")
    bertlab.fine_tune(model, TABLE, epochs=1).save(tmp_path, overwrite=True)
    assert safetensors.safe_open(tmp_path / "probe", "pt").metadata()["model"] == Path(model.name).name
    assert not any(
        str(Path(model.name).parent).encode() in data for data in read_directory(tmp_path).values()
    )


@pytest.mark.parametrize("option", [{"output_attentions": True}, {"return_dict": False}])
def test_a_model_with_output_options_is_fine_tuned_and_saved(checkpoints, tmp_path, option):
    directory = checkpoints[0].model.name
    source = transformers.AutoModel.from_pretrained(directory, attn_implementation="eager", **option)
    bertlab.fine_tune(bertlab.load(source, load_reference_tokenizer(directory)), TABLE, epochs=1).save(
        tmp_path
    )
    assert (
        load_uncached_reference(tmp_path, transformers.AutoModelForSequenceClassification).config.num_labels
        == 2
    )
