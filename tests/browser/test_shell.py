import os
import subprocess
import sys
import zipfile

import psutil
import pytest

from benchmarks.harness import ROOT, serve
from bertlab.engine import hub
from tests.checkpoints import BASE, CHINESE, ROBERTA, TINY, save_random_model
from tests.mock_hub import mock_hub

MARKUP = "<b>x</b> </script> $5 or $6 *now* :red[x] &lt;"
BLOCK_TORCH_IMPORT_SCRIPT = """
import pathlib, sys, time
go = pathlib.Path(__file__).with_name("go")
def block_torch_import(event, arguments):
    while event == "import" and arguments[0] == "torch" and not go.exists():
        time.sleep(0.05)
sys.addaudithook(block_torch_import)
"""


def get_drawn_token_count(driver):
    return driver.page.locator("[data-drawn-tokens]").first.get_attribute("data-drawn-tokens")


def test_the_server_listens_on_loopback_only(server):
    listening = [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_markup_stays_text(open_app):
    driver = open_app(model=ROBERTA, a=MARKUP, head=MARKUP)
    assert driver.get_widget("embedding-view").locator(".sources").inner_text() == MARKUP
    assert "<s>" in driver.get_labels("embedding-view")
    assert f"head={MARKUP[:40]}" in driver.text
    driver.select_model(MARKUP)
    assert f"{MARKUP} is neither a directory nor a Hub id" in driver.text


def test_unusable_text_gets_a_prompt_and_no_stale_figure(open_app):
    driver = open_app("attention")
    for text, message in (
        ("", "needs a sentence A"),
        ("\u200b", "needs a sentence A"),
        ("ab " * 7000, "limit is 20,000"),
    ):
        driver.type_text("Sentence A", text)
        assert message in driver.text
        assert driver.page.locator("[data-drawn-tokens]").count() == 0
    driver.type_text("Sentence A", "fine")
    assert get_drawn_token_count(driver) == "7"


def test_truncation_reports_the_dropped_token_and_mask_counts(open_app):
    driver = open_app(a="a " * 600 + "[MASK]", b="b c")
    assert "Tokens removed: 94 at the end of A. Masks among them: 1." in driver.text
    assert get_drawn_token_count(driver) == "512"


def test_a_link_reports_ignored_parameters_and_opens_no_directory(open_app, tmp_path):
    driver = open_app("attention", model=save_random_model(tmp_path, "bert"), layer=99, head="abc")
    assert "head=abc, layer=99" in driver.text and "The link's model was ignored" in driver.text
    assert driver.query["model"] == BASE
    driver.click("Open it")
    assert driver.get_attention_shape() == (3, 4, 10)


def test_a_rejected_model_leaves_the_previous_one_working(open_app):
    driver = open_app("attention")
    driver.select_model("openai-community/gpt2")
    assert "is a gpt2 model" in driver.text
    driver.type_text("Sentence A", "still here")
    assert (get_drawn_token_count(driver), driver.query["model"]) == ("8", TINY)


def test_many_unknown_tokens_trigger_a_model_suggestion(open_app):
    driver = open_app(a="我爱北京")
    assert "[UNK] 爱" in driver.get_labels("embedding-view")
    driver.click("Use BERT Chinese")
    assert "爱" in driver.get_labels("embedding-view")


def test_a_chinese_browser_starts_in_chinese_and_switching_language_keeps_the_view(open_app):
    driver = open_app("attention", model=None, layer=3, options={"locale": "zh-CN"})
    assert (driver.query["model"], driver.query["a"]) == (CHINESE, "我的狗很可爱")
    assert "查询" in driver.get_labels("attention-view", ".heatmap")
    driver.click("English")
    assert "query" in driver.get_labels("attention-view", ".heatmap")
    assert driver.get_widget("attention-view").locator(".name").inner_text() == "L3 H0"


def test_an_example_fills_both_sentences(open_app):
    driver = open_app()
    driver.click("Examples")
    driver.click("The same words in another order")
    assert driver.page.get_by_label("Sentence B").input_value() == "the cat chased the dog"
    assert get_drawn_token_count(driver) == "13"


def test_the_page_paints_and_shows_progress_before_torch_has_loaded(open_app, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BLOCK_TORCH_IMPORT_SCRIPT)
    with mock_hub(hub.resolve_checkpoint(TINY), chunk_delay_seconds=0.2) as source:
        environment = {"HF_ENDPOINT": source.url, "HF_HUB_CACHE": str(tmp_path), "PYTHONPATH": str(tmp_path)}
        with serve(env=os.environ | environment) as new_server:
            driver = open_app(server=new_server, wait=False)
            driver.page.get_by_text("of 18 MB").wait_for()
            driver.page.get_by_label("Sentence A").wait_for()
            if sys.platform == "linux":
                assert not any(
                    "libtorch" in part.path for part in psutil.Process(new_server.pid).memory_maps()
                )
            (tmp_path / "go").touch()
            driver.wait_until_idle()
            assert get_drawn_token_count(driver) == "10"
            assert driver.page.get_by_role("combobox", name="Model").input_value().endswith("✓")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs_from_any_directory(open_app, tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
        assert not [name for name in zipfile.ZipFile(package).namelist() if "__pycache__" in name]
    else:
        package = f"git+{ROOT.as_uri()}"
    target = tmp_path / "site"
    install = ["install", "--no-deps", "--no-build-isolation", "--target", target, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert {path.name.split("-")[0] for path in target.iterdir()} == {"bertlab", "bin"}
    environment = os.environ | {"PYTHONPATH": str(target)}
    with serve(command=[str(target / "bin" / "bertlab")], cwd=tmp_path, env=environment) as installed:
        assert get_drawn_token_count(open_app("attention", server=installed)) == "10"
        test_the_server_listens_on_loopback_only(installed)
