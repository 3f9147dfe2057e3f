"""Views, actions and lessons survive a dropped connection and a server restart."""

import os
import select
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from benchmarks.harness import serve
from components import lessons
from tests.browser.app_driver import parse_numbers
from tests.browser.test_interruptions import TABLE
from tests.checkpoints import TINY, run_reference, save_random_model

SHORT_SESSION_TTL_ENV = os.environ | {"STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": "1"}


class FaultInjectingProxy(socketserver.ThreadingTCPServer):
    """A loopback TCP proxy that can drop connections, or delay the data that the browser sends."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.is_connected, self.delay_seconds, self.servers = True, 0, ExitStack()
        self.restart()

    def restart(self):
        self.servers.close()
        self.server = self.servers.enter_context(serve("--device", "cpu", env=SHORT_SESSION_TTL_ENV))
        self.frontend = replace(self.server, port=self.server_address[1])

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as target:
            peers = {client: target, target: client}
            while self.is_connected:
                for ready in select.select(list(peers), [], [], 0.05)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    time.sleep(self.delay_seconds if ready is client else 0)
                    peers[ready].sendall(data)


@pytest.fixture(scope="module")
def proxy():
    with FaultInjectingProxy() as instance, instance.servers:
        threading.Thread(target=instance.serve_forever, daemon=True).start()
        yield instance
        instance.shutdown()


def wait_until_connected(*drivers):
    for driver in drivers:
        driver.page.locator("[data-test-connection-state=CONNECTED]").wait_for(timeout=60_000)


def disconnect_until_expired(proxy, *drivers):
    """Drop the connections until the server has expired these drivers' sessions, then reconnect."""
    proxy.is_connected = False
    drivers[0].page.wait_for_timeout(2000)
    assert not any(
        driver.page.locator("[data-test-connection-state=CONNECTED]").count() for driver in drivers
    )
    proxy.is_connected = True
    wait_until_connected(*drivers)


def test_after_a_long_disconnect_the_view_is_restored_and_the_click_is_applied(open_app, proxy):
    toggled, menu, head, stepped, trained = drivers = [
        open_app(page, server=proxy.frontend, **query)
        for page, query in [
            ("attention", {}),
            ("inside", {"view": "arithmetic"}),
            ("heads", {"view": "off"}),
            ("lesson", {"v": 2, "step": 1}),
            ("train", {}),
        ]
    ]
    for driver in (toggled, menu):
        driver.type_text("Sentence A", "a new one")
    head.click_cell("switches", 0, 1, (2, 2))
    stepped.page.keyboard.press("PageDown")
    trained.upload("Upload data", "mine.csv", TABLE)
    head.wait_until_idle()
    stepped.wait_until_idle()
    disconnect_until_expired(proxy, *drivers)

    toggled.toggle_options("Omit special tokens")
    assert (toggled.query["a"], toggled.query["hide_special"]) == ("a new one", "1")
    menu.select_option("Layer", "L1")
    assert (menu.query["a"], menu.query["layer"]) == ("a new one", "1")
    head.click_cell("switches", 1, 0, (2, 2))
    head.wait_until_idle()
    assert head.query["ablate"] == "0.1,1.0"
    stepped.page.keyboard.press("PageUp")
    stepped.wait_until_idle()
    assert stepped.query["step"] == "1"
    trained.run_job("Train the probe")
    assert "Trained on mine.csv" in trained.text and "gone" not in trained.text


def test_a_restart_keeps_a_local_model_a_lesson_and_a_draft_and_reports_what_was_lost(
    open_app, proxy, tmp_path
):
    directory = save_random_model(tmp_path, "bert")
    untouched = open_app("attention", server=proxy.frontend)
    typist, reloader, lecturer, trainer = drivers = [
        open_app(page, server=proxy.frontend) for page in ("attention", "attention", "attention", "train")
    ]
    for driver in (typist, reloader):
        driver.select_model(directory)
    lecturer.click("Export")
    lecturer.click("Add to a lesson")
    for title in ("One", "Two"):
        lecturer.page.get_by_label("Title").fill(title)
        lecturer.click("Add this view")
    lecturer.page.get_by_label("Notes").fill("half a thought")
    lecturer.page.keyboard.press("Escape")
    lecturer.wait_until_idle()
    lecturer.click("Lesson")
    lecturer.click("My lesson")
    trainer.upload("Upload data", "mine.csv", TABLE)
    trainer.run_job("Train the probe")

    proxy.restart()
    wait_until_connected(untouched, *drivers)
    untouched.type_text("Sentence A", "the very first action")
    assert untouched.query["a"] == "the very first action"
    typist.type_text("Sentence A", "the cat")
    expected = run_reference(directory, "the cat", "he likes playing")[0][0, 0, 1, 2].item()
    assert typist.query["model"] == directory
    assert parse_numbers(typist.hover_cell("attention-view", 1, 2, (8, 8))) == pytest.approx(
        [expected], abs=1e-4
    )
    reloader.reload()
    assert reloader.query["model"] == directory and "ignored" not in reloader.text

    assert [step.title for step in lessons.read_lesson(lecturer.download("Download"))] == ["One", "Two"]
    lecturer.click("Next")
    assert (
        lecturer.page.locator(".st-key-lesson-text h3").inner_text() == "Two"
        and lecturer.query["model"] == TINY
    )
    lecturer.click("Export")
    assert lecturer.page.get_by_label("Notes").input_value() == "half a thought"

    trainer.click("[CLS]")
    assert "Uploaded files that are gone: 1. Results that are gone: 1." in trainer.text
    assert trainer.query["train-classify-pooling"] == "cls"
    trainer.upload("Upload data", "again.csv", TABLE)
    assert "again.csv: 20 inputs" in trainer.text and "gone" not in trainer.text


def test_on_a_slow_connection_the_driver_waits_for_the_complete_response(open_app, proxy):
    new_tab_options = {"device_scale_factor": 1}  # a tab that has yet to fetch the script that shows code
    driver = open_app("train", server=proxy.frontend, options=new_tab_options, view="pretrain")
    proxy.delay_seconds = 0.4
    driver.click("3. Code")
    text, proxy.delay_seconds = driver.text, 0
    assert "optimiser.step()" in text


def test_on_a_slow_connection_two_quick_clicks_restore_a_figure_evicted_by_the_browser(open_app, proxy):
    driver = open_app("embeddings", server=proxy.frontend, v=2)
    text = driver.text
    for page in ("Attention", "Tokens and embeddings", "Attention"):
        driver.click(page)
    proxy.delay_seconds = 1
    driver.page.get_by_role("link", name="Layers").click()
    driver.page.get_by_role("link", name="Embeddings").click()
    driver.page.get_by_text("Connection error").or_(driver.get_widget("embedding-view")).wait_for()
    proxy.delay_seconds = 0
    assert driver.page.get_by_text("Connection error").count() == 0
    driver.wait_until_idle()
    assert driver.text == text
