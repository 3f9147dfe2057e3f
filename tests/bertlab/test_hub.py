"""Hub downloads. They run in subprocesses, because huggingface_hub reads its environment only on import."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import transformers
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

import bertlab
from bertlab.engine import hub
from components import cli
from tests.checkpoints import TINY, load, load_uncached_reference, save_random_model
from tests.mock_hub import mock_hub, mock_socks

pytestmark = pytest.mark.download

LOCATE_CODE = "from bertlab.engine import hub; print(hub.resolve_checkpoint('some/model'))"


@pytest.fixture
def run_python(tmp_path):
    """Return a function that runs code with a mock Hub and an empty cache, and returns its last line."""

    def run_python(server, code, **environment):
        settings = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
        }
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | settings | environment,
            capture_output=True,
            text=True,
        )
        return (done.stderr if done.returncode else done.stdout).strip().splitlines()[-1]

    return run_python


@pytest.fixture
def model_directory(tmp_path):
    return Path(save_random_model(tmp_path / "model", "bert"))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://huggingface.co/dslim/bert-base-NER", "dslim/bert-base-NER"),
        ("huggingface.co/dslim/bert-base-NER/tree/main/", "dslim/bert-base-NER"),
        ("https://huggingface.co/bert-base-uncased?text=Paris+is+[MASK].", "bert-base-uncased"),
        ("https://hf.co/bert-base-uncased/blob/main/config.json", "bert-base-uncased"),
        ("https://huggingface.co/a/b/tree/v2", "a/b@v2"),
        ("https://huggingface.co/a/b/tree/refs%2Fpr%2F3", "a/b@refs/pr/3"),
    ],
)
def test_a_pasted_url_names_its_model_and_revision(url, name):
    assert hub.normalize_name(url) == name


def test_a_url_loads_but_one_of_a_subdirectory_or_a_data_set_does_not():
    assert bertlab.load(f"https://huggingface.co/{TINY}").name == TINY
    for path in (f"{TINY}/tree/main/checkpoint-500", "datasets/a/b"):
        with pytest.raises(bertlab.InputError, match="neither a directory nor a Hub id"):
            bertlab.load(f"https://huggingface.co/{path}")


def test_a_commit_loads_as_a_revision():
    commit = hub.resolve_checkpoint(TINY).name
    assert bertlab.load(TINY, revision=commit).name == f"{TINY}@{commit}"
    with pytest.raises(bertlab.InputError, match="only a Hub model has revisions"):
        bertlab.load(hub.resolve_checkpoint(TINY), revision="v2")


def test_a_revision_is_fetched_and_then_cached_beside_main(run_python, model_directory, tmp_path):
    code = "from bertlab.engine import hub; name = hub.normalize_name('some/model', {!r}); "
    code += "print(hub.resolve_checkpoint(name) / 'config.json')"
    with mock_hub(model_directory) as server:
        server.revisions["v2"] = save_random_model(tmp_path / "v2", "bert", num_hidden_layers=2)
        for _ in ("fetched", "cached"):
            server.requests.clear()
            configs = [json.loads(Path(run_python(server, code.format(x))).read_text()) for x in ("v2", None)]
            assert [config["num_hidden_layers"] for config in configs] == [2, 3]
        assert server.requests == []
        assert "no revision v3" in run_python(server, code.format("v3"))


def test_a_cached_model_loads_with_no_request():
    load(TINY)
    code = f"from bertlab.engine import hub; assert hub.resolve_checkpoint({TINY!r})"
    with mock_hub(stall_seconds=60) as stalled:
        subprocess.run(
            [sys.executable, "-c", code], env=os.environ | {"HF_ENDPOINT": stalled.url}, check=True
        )
    assert stalled.requests == []


@pytest.mark.parametrize(
    ("status", "message"), [(503, "HF_ENDPOINT to a mirror, or give a local directory"), (404, "spelling")]
)
def test_a_hub_error_is_reported(run_python, status, message):
    with mock_hub(status=status) as failing:
        assert message in run_python(failing, LOCATE_CODE)
    assert failing.requests.count("/api/models/some/model") == 1


@pytest.mark.parametrize("api_status", [404, 429, 503])
def test_a_model_downloads_when_only_its_files_are_served(run_python, model_directory, api_status):
    with mock_hub(model_directory, api_status=api_status) as server:
        directory = Path(run_python(server, LOCATE_CODE))
    assert {file.name for file in directory.iterdir()} == {file.name for file in model_directory.iterdir()}


def test_a_gated_model_is_named_as_gated(run_python, model_directory):
    with mock_hub(model_directory, gated=True) as server:
        assert "is a gated model. Request access" in run_python(server, LOCATE_CODE)


def test_a_download_reports_progress_and_a_broken_one_is_not_mistaken_for_cached(run_python):
    size = (hub.resolve_checkpoint(TINY) / "model.safetensors").stat().st_size
    code = "from bertlab.engine import hub; assert not hub.find_cached_directory('a/b'); "
    code += "hub.resolve_checkpoint('a/b', print)"
    with mock_hub(hub.resolve_checkpoint(TINY)) as server:
        server.broken = True
        assert "could not be downloaded" in run_python(server, code)
        server.broken = False
        assert run_python(server, code) == f"model.safetensors {size} {size}"


@pytest.mark.parametrize("missing_pattern", ["tokenizer_config.json", "model-00002-*"])
def test_loading_finishes_a_partial_cache(run_python, model_directory, missing_pattern):
    model = load_uncached_reference(model_directory, transformers.AutoModelForMaskedLM)
    model.save_pretrained(model_directory, max_shard_size="20KB")
    (model_directory / "model.safetensors").unlink(missing_ok=True)
    with mock_hub(model_directory) as server:
        (file,) = Path(run_python(server, LOCATE_CODE)).glob(missing_pattern)
        file.resolve().unlink()
        file.unlink()
        run_python(server, LOCATE_CODE)
    assert file.read_bytes() == (model_directory / file.name).read_bytes()


def test_an_update_replaces_a_stale_copy_only_once_it_is_complete(run_python, model_directory):
    update = "from bertlab.engine import hub; print(hub.download_checkpoint('some/model'))"
    with mock_hub(model_directory) as server:
        stale = run_python(server, LOCATE_CODE)
        server.revisions["main"], server.broken = hub.resolve_checkpoint(TINY), True
        assert (
            "could not be downloaded" in run_python(server, update)
            and run_python(server, LOCATE_CODE) == stale
        )
        server.broken = False
        fresh = run_python(server, update)
        assert run_python(server, LOCATE_CODE) == fresh != stale
    assert json.loads(Path(fresh, "config.json").read_text())["hidden_size"] == 128


def test_download_checks_a_cached_model_for_updates_and_reports_failure(monkeypatch, capsys):
    load(TINY)
    with mock_hub(status=503) as failing:
        url_template = hub.constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(hub.constants.ENDPOINT, failing.url)
        monkeypatch.setattr(hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(hub.constants, "ENDPOINT", failing.url)
        assert cli.download_models([TINY], "cpu") == 1
    output = capsys.readouterr()
    assert failing.requests and "ready" not in output.out and "An earlier copy is cached" in output.err


def test_a_xet_error_explains_how_to_disable_xet(run_python, model_directory):
    with mock_hub(model_directory, xet=True) as server:
        output = run_python(server, LOCATE_CODE, HF_HUB_DISABLE_XET="0")
        assert any(path.startswith("/store") for path in server.requests)
        assert "InputError" in output and "HF_HUB_DISABLE_XET=1" in output
        assert Path(run_python(server, LOCATE_CODE, HF_HUB_DISABLE_XET="1"), "model.safetensors").exists()


def test_xets_two_byte_counts_merge_into_monotonic_progress():
    reports = []
    bar = hub._build_tqdm_class("file", lambda file, done, total: reports.append((done, total)))
    with XetDownloadProgressReporter(reconstruction_desc="", total=100, log_level=30, tqdm_class=bar) as xet:
        for received, written in [(30, 0), (60, 10), (110, 50), (110, 100)]:
            rates = {"total_bytes_completion_rate": 1.0, "total_transfer_bytes_completion_rate": 1.0}
            xet.update_progress(
                SimpleNamespace(
                    total_bytes=100,
                    total_bytes_completed=written,
                    total_transfer_bytes_completed=received,
                    **rates,
                )
            )
    assert (
        sorted(set(reports)) == list(dict.fromkeys(reports)) == [(30, 100), (60, 100), (99, 100), (100, 100)]
    )


def test_a_socks_proxy_is_used_and_a_misspelt_one_is_reported(run_python, model_directory):
    with mock_hub(model_directory) as server, mock_socks(server.server_port) as proxy:
        address = f"127.0.0.1:{proxy.server_address[1]}"
        others = dict.fromkeys(("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"), "")
        assert "ALL_PROXY" in run_python(server, LOCATE_CODE, ALL_PROXY=f"socks://{address}", **others)
        assert Path(run_python(server, LOCATE_CODE, ALL_PROXY=f"socks5://{address}", **others)).is_dir()
        assert proxy.connections


def test_an_adapter_on_the_hub_is_rejected_before_any_download(run_python, model_directory):
    shutil.copy(model_directory / "config.json", model_directory / "adapter_config.json")
    with mock_hub(model_directory) as server:
        assert "merge_and_unload" in run_python(server, LOCATE_CODE)
    assert server.requests == ["/api/models/some/model"]


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "utf-8"])
def test_sharing_prints_its_qr_code_in_any_encoding(encoding):
    code = "from components import cli; cli._configure_sharing(8501)"
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True)
    assert b":8501" in done.stdout and done.stdout.count(b"\n") > 14


def test_a_real_download_runs_offline_afterwards_and_a_real_mistyped_id_is_reported(tmp_path):
    def run(*arguments, **settings):
        cache = {"HF_HUB_CACHE": str(tmp_path)} | settings
        return subprocess.run(
            [sys.executable, *arguments], env=os.environ | cache, capture_output=True, text=True
        )

    done = run("-m", "bertlab.cli", "download", TINY, f"{TINY}x")
    assert done.returncode == 1 and "18 of 18 MB" in done.stdout and done.stdout.count("ready for use") == 1
    assert done.stderr.strip().endswith(str(bertlab.InputError("not_on_hub", name=f"{TINY}x")))
    code = f"import bertlab; print(bertlab.load({TINY!r}).fill_mask('my [MASK] is cute')[0][0].token)"
    assert (
        run("-c", code, HF_HUB_OFFLINE="1").stdout.strip()
        == load(TINY).fill_mask("my [MASK] is cute")[0][0].token
    )
