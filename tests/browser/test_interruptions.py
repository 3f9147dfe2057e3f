"""No state is lost through reloads, fast clicks or interrupted downloads."""

import math
import os
import random
import urllib.request

import pytest
import safetensors.torch

from benchmarks.harness import serve
from bertlab.engine import hub
from components.catalog import PAGES
from components.locales import get_translator
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import BASE, TINY, load, save_random_model
from tests.mock_hub import mock_hub

TABLE = "".join(f"a {word} day {n},{word}\n" for n in range(10) for word in ("good", "bad")).encode()


def test_a_sweep_continues_through_fast_clicks_and_a_reload(open_app):
    text = "word " * 30 + "[MASK]"
    driver = open_app("heads", view="sweep", model=BASE, a=text, target="word")
    driver.page.get_by_text("Sweep all 144 heads").click()
    driver.page.get_by_role("button", name="Cancel").wait_for()
    for page in [*random.Random(0).sample([name for name in PAGES if name != "lesson"], 6), "heads"]:
        driver.page.get_by_role("link", name=get_translator("en")(f"page.{page}")).click()
    driver.wait_until_idle()
    driver.reload()
    driver.wait_for_jobs()
    model = load(BASE)
    ablated, baseline = (model.fill_mask(text, top_k=1000, ablate=heads)[0] for heads in ([(3, 4)], []))
    probabilities = [
        next(c.probability for c in prediction if c.token == "word") for prediction in (ablated, baseline)
    ]
    assert parse_numbers(driver.hover_cell("sweep", 3, 4, (12, 12))) == pytest.approx(
        [math.log(probabilities[0] / probabilities[1])], abs=2e-4
    )


def test_an_upload_a_probe_and_a_local_model_survive_a_reload_in_that_tab_only(open_app, tmp_path):
    driver, directory = open_app("train"), save_random_model(tmp_path, "bert")
    driver.select_model(directory)
    driver.upload("Upload data", "mine.csv", TABLE)
    driver.click("[CLS]")
    driver.run_job("Train the probe")
    before = driver.text, driver.get_labels("accuracy")
    driver.reload()
    assert (driver.text, driver.get_labels("accuracy")) == before and driver.query["model"] == directory
    other = open_app("train", **driver.query | {"model": TINY})
    assert "mine.csv" not in other.text and "[CLS] · L1" in other.get_widget("training-diagram").inner_text()


def test_another_link_in_the_same_tab_sets_the_view_and_keeps_the_upload(open_app):
    driver = open_app("train")
    driver.upload("Upload data", "mine.csv", TABLE)
    driver.open("train", {"model": TINY, "a": "new", "train-classify-after": 0, "train-classify-seed": "x"})
    assert (
        "mine.csv" in driver.text
        and "Mean of tokens · L0" in driver.get_widget("training-diagram").inner_text()
    )
    assert driver.query["a"] == "new" and "train-classify-seed=x" in driver.text


def test_a_failed_model_download_is_reported_and_succeeds_on_retry(open_app, tmp_path):
    with mock_hub(hub.resolve_checkpoint(TINY)) as hub_server:
        hub_server.broken = True
        with serve(env=os.environ | {"HF_ENDPOINT": hub_server.url, "HF_HUB_CACHE": str(tmp_path)}) as server:
            driver = open_app("attention", server=server, a="kept")
            assert "HF_ENDPOINT" in driver.text and driver.get_widget("attention-view").count() == 0
            hub_server.broken = False
            driver.click("Try again")
            assert "kept" in driver.get_labels("attention-view", ".heatmap")


def test_a_cancelled_file_download_can_be_repeated(open_app):
    driver = open_app("attention", a="word " * 500)
    driver.click("Export")
    with driver.page.expect_request("**/download?*") as captured:
        driver.download("trace")
    request = urllib.request.Request(captured.value.url, headers=captured.value.headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        assert len(response.read(1000)) == 1000 and response.length > 4_000_000  # bytes left unread
    saved = safetensors.torch.load_file(driver.download("trace"))
    assert saved["attention"].shape == (2, 2, 502, 502)
