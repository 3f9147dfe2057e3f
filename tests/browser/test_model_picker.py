"""The model picker opens the model that was typed, and works even when no model can be loaded."""

import os
import shutil

from benchmarks.harness import serve
from components import lessons
from tests.checkpoints import TINY, save_random_model
from tests.mock_hub import mock_hub


def type_model(driver, name):
    driver.page.get_by_role("combobox", name="Model").click()
    driver.page.get_by_role("combobox", name="Model").fill(name)
    driver.page.keyboard.press("Enter")
    driver.wait_until_idle()


def test_a_name_that_extends_the_open_one_opens_and_a_deleted_directory_stays_open(open_app, tmp_path):
    driver = open_app("attention")
    for name, layer_count in (("checkpoint-500", 1), ("checkpoint-5000", 2), ("checkpoint-5000-2", 3)):
        directory = save_random_model(tmp_path / name, "bert", num_hidden_layers=layer_count)
        type_model(driver, directory)
        assert driver.query["model"] == directory and driver.get_attention_shape() == (layer_count, 4, 10)
    for delete in ((tmp_path / name / "model.safetensors").unlink, lambda: shutil.rmtree(directory)):
        delete()
        driver.reload()
        driver.type_text("Sentence B", "")
        assert driver.get_attention_shape() == (3, 4, 6)
    type_model(driver, "-2")
    assert "-2 is neither a directory nor a Hub id" in driver.text and driver.query["model"] == directory
    type_model(driver, "tiny")
    assert driver.query["model"] == TINY


def test_with_no_hub_and_no_cache_a_directory_can_be_typed(open_app, tmp_path):
    directory = save_random_model(tmp_path / "model", "bert")
    with mock_hub(status=503) as hub:
        environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "cache")}
        with serve(env=environment) as server:
            driver = open_app("attention", server=server, model=None)
            assert "give a local directory" in driver.text
            type_model(driver, directory)
            assert driver.get_attention_shape() == (3, 4, 10)


def test_a_shared_server_never_sends_a_directory_path(open_app, tmp_path):
    directory = save_random_model(tmp_path / "secret" / "tuned", "bert")
    step = lessons.Step("One", "", "attention", {"model": directory, "a": "my dog"})
    (tmp_path / "lesson.toml").write_text(lessons.to_toml([step]))
    with serve("--model", TINY, "--model", directory, "--lesson", str(tmp_path / "lesson.toml")) as server:
        driver, frames = open_app("train", server=server, model=directory, view="classify", wait=False), []
        driver.wait_until_idle()
        assert driver.query["model"] == "tuned"
        driver.page.on(
            "websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame))
        )
        driver.reload()
        driver.run_job("Train the probe")
        downloads = [driver.download("Download the probe").read_bytes()]
        for label in ("Export", "Show the code", "Add to a lesson", "Add this view", "Lesson"):
            driver.click(label)
        driver.click("Copy it, to edit")
        downloads.append(driver.download("Download").read_bytes())
        assert (
            downloads[1].count(b'model = "tuned"') == 2 and driver.get_widget("attention-view").is_visible()
        )
        assert frames and not [data for data in frames + downloads if b"secret" in data]
