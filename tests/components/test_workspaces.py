"""Uploads are identified by their content, and all that a workspace retains has a byte limit."""

import gc
from dataclasses import replace
from string import ascii_lowercase
from types import SimpleNamespace

import psutil
import pytest

import bertlab
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.readers.files import Upload
from bertlab.training.feature_cache import FeatureCache
from bertlab.training.features import compute_disk_bytes
from components.pages.heads.pairs import PAIRS_UPLOAD
from components.pages.train.datasets import TASKS
from components.runtime import limits
from components.state import workspace_registry, workspaces
from tests.checkpoints import load, save_random_model
from tests.components.test_jobs import create_owner

TABLE_KIND = TASKS["classify"].kind


def build_csv(word, row_count=10):
    return "".join(f"a {word} text number {n},{n % 2}\n" for n in range(row_count))


def upload_text(workspace, text, kind=TABLE_KIND, name="file.csv"):
    workspace.start_upload(kind, Upload(name, text.encode()))
    assert workspace.get_upload_group(kind).pending[1].wait(30)
    workspace.finish_upload(workspace.get_upload_group(kind))
    workspaces.registry.register_workspace(str(id(workspace)), workspace)
    return workspace.get_upload_group(kind)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    small = replace(
        limits.get_limits(),
        workspace_bytes=1.5e6,
        trained_result_bytes=1e6,
        total_workspace_bytes=2.3e6,
        reserve_bytes=0.5e6,
    )
    monkeypatch.setattr(workspaces, "get_limits", lambda: small)
    monkeypatch.setattr(workspace_registry, "get_limits", lambda: small)
    monkeypatch.setattr(workspace_registry, "SMALL_UPLOAD_BYTES", 0.4e6)
    monkeypatch.setattr(workspaces, "registry", workspace_registry.WorkspaceRegistry())


def test_a_new_upload_is_added_and_a_duplicate_is_detected_under_any_name():
    workspace = workspaces.Workspace(create_owner())
    first = upload_text(workspace, build_csv("good")).selected
    assert len(upload_text(workspace, build_csv("other")).uploads) == 2
    again = upload_text(workspace, build_csv("good"), name="copy.csv")
    assert len(again.uploads) == 2 and again.selected.id == first.id


@pytest.mark.parametrize(
    ("kind", "valid", "invalid", "key"),
    [
        (TABLE_KIND, build_csv("good"), "one text,a\nanother,a\n", "one_class"),
        (PAIRS_UPLOAD, "Dogs are here.,Dogs is here.", build_csv("review"), "not_minimal_pairs"),
    ],
)
def test_a_file_that_parses_but_cannot_be_used_replaces_nothing(kind, valid, invalid, key):
    workspace = workspaces.Workspace(create_owner())
    before = upload_text(workspace, valid, kind).selected
    group = upload_text(workspace, invalid, kind)
    assert group.selected is before and group.rejected.error.key == key


def test_over_quota_a_large_upload_is_rejected_a_small_one_fits_and_closed_tabs_are_evicted():
    first, second, third = (workspaces.Workspace(create_owner()) for _ in range(3))
    assert (
        upload_text(first, build_csv("large", 2200)).selected
        and upload_text(second, build_csv("large", 2200)).selected
    )
    assert upload_text(first, build_csv("other", 2200)).rejected.error.key == "session_quota_exceeded"
    assert upload_text(third, build_csv("large", 2200)).rejected.error.key == "server_quota_exceeded"
    assert upload_text(third, build_csv("small", 500)).rejected is None

    first.owner.is_tab_open = False
    assert upload_text(third, build_csv("large", 2200)).rejected is None
    assert (first.nbytes, first.evicted_counts) == (0, {"files": 1}) and second.nbytes


def test_cached_features_stay_within_the_disk_limit_and_an_interrupted_pass_leaves_no_file(tmp_path):
    model, cache = load(save_random_model(tmp_path, "bert")), FeatureCache()
    cache.max_entry_bytes, cache.max_bytes = compute_disk_bytes(model, 10), compute_disk_bytes(model, 15)

    def get_features(word, row_count=10, progress=None):
        return cache.get_or_extract(model, [(word,)] * row_count, False, NO_INTERVENTIONS, progress)

    def interrupt(*_):
        raise InterruptedError

    gc.collect()
    open_files = psutil.Process().num_fds()
    with pytest.raises(bertlab.InputError, match="the limit here"):
        get_features("dog", row_count=11)
    in_use = get_features("dog")
    assert get_features("dog") is in_use
    with pytest.raises(bertlab.InputError, match="Other training"):
        get_features("cat")
    del in_use
    with pytest.raises(InterruptedError):
        get_features("cat", progress=interrupt)
    assert psutil.Process().num_fds() == open_files


def test_a_model_over_the_quota_is_rejected_before_it_is_trained():
    workspace, trained = workspaces.Workspace(create_owner()), []
    workspace.start_job("train-tune", "key", lambda progress: trained.append(1), 1, nbytes=10**10)
    job = workspace.get_job("train-tune", "key")
    assert (
        job.wait(10) and job.error.key == "result_quota_exceeded" and not trained and workspace.nbytes < 1000
    )


def run_job(workspace, name, nbytes, is_trained=True, base="", pinned_models=()):
    """Run a job with key `name`, then return the concatenated keys of all finished jobs."""
    result = SimpleNamespace(models=[SimpleNamespace(name=name)], base=base, nbytes=nbytes)
    slot = "train" if is_trained else "sweep"
    workspace.start_job(slot, name, lambda progress: result, 0, nbytes, is_trained, pinned_models)
    if job := workspace.get_job(slot, name):
        assert job.wait(5)
    workspaces.registry.register_workspace(str(id(workspace)), workspace)
    return "".join(job.key for slot in ("train", "sweep") for job in workspace.get_finished_jobs(slot))


def test_trained_results_are_not_evicted_by_count():
    workspace = workspaces.Workspace(create_owner())
    assert [run_job(workspace, name, 1000) for name in ascii_lowercase][-1] == ascii_lowercase


def test_recomputable_results_are_evicted_before_trained_ones_and_before_an_upload_is_rejected():
    workspace, other = workspaces.Workspace(create_owner()), workspaces.Workspace(create_owner())
    run_job(workspace, "a", 300_000)
    assert [run_job(workspace, name, 300_000, is_trained=False) for name in "VWXYZ"][-1] == "aWXYZ"
    assert run_job(workspace, "b", 300_000) == "abXYZ"
    assert upload_text(other, build_csv("large", 2200)).rejected is None
    assert [job.key for job in workspace.get_finished_jobs("train")] == ["a", "b"] and workspace.get_job(
        "sweep", "X"
    ) is None


def test_a_trained_result_is_evicted_only_after_it_was_announced():
    workspace = workspaces.Workspace(create_owner())
    assert [run_job(workspace, name, 300_000) for name in "abcd"] == ["a", "ab", "abc", "abc"]
    assert workspace.announce_evictions(300_000, ()) == 1
    assert [run_job(workspace, name, 300_000) for name in "de"] == ["bcd", "bcd"]


def test_an_open_model_and_the_base_of_a_pinned_one_are_not_evicted():
    workspace = workspaces.Workspace(create_owner())
    for name in "abcdef":
        workspace.announce_evictions(200_000, ["b"])
        retained = run_job(workspace, name, 200_000, base="a", pinned_models=["b"])
    assert retained == "abdef"


def test_a_result_that_can_never_fit_evicts_nothing():
    workspace = workspaces.Workspace(create_owner())
    for name in "abc":
        run_job(workspace, name, 300_000)
    assert workspace.announce_evictions(10**9, ()) == 0 and run_job(workspace, "d", 10**9) == "abc"
