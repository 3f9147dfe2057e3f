import os
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.harness import ROOT, find_free_port, serve, wait_until_up
from bertlab.engine import hub
from components.catalog import PAGES
from components.locales import get_translator
from tests.checkpoints import BASE, CHINESE, TINY, find_program, save_random_model
from tests.mock_hub import mock_hub

# Records and blocks every DNS lookup of an external host by the server.
BLOCK_DNS_SCRIPT = """
import pathlib, sys
def block_lookup(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (None, "localhost", "127.0.0.1"):
        pathlib.Path(__file__).with_name("looked-up").write_text(str(arguments[0]))
        raise OSError
sys.addaudithook(block_lookup)
"""


def get_offered_models(driver):
    driver.page.get_by_role("combobox", name="Model").click()
    names = [text.split(" · ")[0] for text in driver.page.get_by_role("option").all_inner_texts()]
    driver.page.keyboard.press("Escape")
    return names


def test_after_download_every_page_works_with_no_network(open_app, tmp_path):
    with mock_hub(hub.resolve_checkpoint(TINY)) as hub_server:
        environment = os.environ | {"HF_ENDPOINT": hub_server.url, "HF_HUB_CACHE": str(tmp_path)}
        process = subprocess.run(
            [sys.executable, "-m", "bertlab.cli", "download"],
            env=environment,
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert (
            process.returncode == 0
            and process.stdout.count("ready for use offline") == 2
            and "18 of 18 MB" in process.stdout
        )
        hub_server.requests.clear()
        with serve(env=environment) as offline:  # the driver fails on a request to another origin
            driver = open_app(server=offline, model=CHINESE, hidden=2)
            for page in PAGES:
                driver.click(get_translator("en")(f"page.{page}"))
                driver.page.locator("canvas, table").first.wait_for()
        assert hub_server.requests == []


def test_download_fails_for_an_invalid_model_name():
    process = subprocess.run(
        [sys.executable, "-m", "bertlab.cli", "download", "no such"], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode == 1 and "neither a directory nor a Hub id" in process.stderr


def test_a_shared_server_offers_only_the_hosts_models_and_queues_jobs(open_app, tmp_path):
    with serve("--share", "--model", BASE) as shared:
        first = open_app("heads", server=shared, model=None, view="sweep", a="word " * 300 + "[MASK]")
        second = open_app(
            "heads", server=shared, model=save_random_model(tmp_path / "m", "bert"), view="sweep"
        )
        assert (
            "does not offer" in second.text
            and "Open it" not in second.text
            and "word word" not in second.text
        )
        assert get_offered_models(second) == ["BERT Base ✓"]
        for driver in (first, second):
            driver.page.get_by_text("Sweep all 144 heads").click()
            driver.page.get_by_role("button", name="Cancel").wait_for()
        second.page.get_by_text("Waiting in the queue: number 1").wait_for()
        assert open_app("attention", server=shared, model=None).get_widget("attention-view").is_visible()
        first.page.get_by_role("button", name="Cancel").click()
        second.wait_for_jobs()
        assert second.get_widget("sweep").is_visible()


def test_the_invitations_qr_code_leads_a_phone_to_the_app(open_app, tmp_path):
    with (tmp_path / "log").open("w") as log, serve("--share", "--model", TINY, stdout=log) as shared:
        host = open_app("overview", server=shared)
        host.click("Export")
        host.click("Invite the class")
        host.page.locator("[data-testid=stPopoverBody]").screenshot(path=tmp_path / "invitation.png")
        scan = [find_program("zbarimg"), "--quiet", "--raw", "--nodbus", tmp_path / "invitation.png"]
        url = subprocess.check_output(scan, text=True).strip()
        assert url.endswith(f":{shared.port}") and url in (tmp_path / "log").read_text("utf-8")
        phone = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
        student = open_app("", server=SimpleNamespace(url=url), options=phone, model=None)
        student.type_text("Sentence A", "one [MASK]")
        student.wait_for_tokens(4)
        student.click("Export")
        assert student.download("CSV").read_text("utf-8-sig").startswith("position,token")
        student.click("Show the code")
        listing = student.page.get_by_test_id("stCode")
        listing.hover()
        listing.get_by_role("button").click()
        script = listing.locator("code").inner_text()
        student.page.keyboard.press("Escape")
        student.click("Long text")
        student.page.get_by_label("Text B").press("Control+v")
        assert not student.page.evaluate("isSecureContext")
        assert student.page.get_by_label("Text B").input_value().strip() == script.strip()


def test_a_host_name_is_rejected_until_it_is_allowed():
    def get_handshake_status(server):
        connection = socket.create_connection(("127.0.0.1", server.port))
        try:
            connect(
                "ws://bert.example.org/_stcore/stream", sock=connection, origin="http://bert.example.org"
            ).close()
        except InvalidStatus as error:
            return error.response.status_code
        return 101

    hosted = os.environ | {"STREAMLIT_SERVER_ALLOWED_HOSTS": "bert.example.org"}
    with serve(script="app.py") as local_server, serve(script="app.py", env=hosted) as shared:
        assert (get_handshake_status(local_server), get_handshake_status(shared)) == (403, 101)


def test_plain_streamlit_beyond_loopback_is_restricted_too(open_app):
    with serve("--server.address=0.0.0.0", script="app.py") as exposed:
        driver = open_app("parameters", server=exposed, model=TINY)
        assert "does not offer" in driver.text and get_offered_models(driver) == [
            "BERT Base ✓",
            "BERT Chinese ✓",
        ]


def test_the_nginx_config_keeps_each_user_on_one_of_two_replicas(open_app, tmp_path):
    with serve("--model", TINY) as one, serve("--model", TINY) as two:
        proxy, config = replace(one, port=find_free_port()), (ROOT / "docs" / "nginx.conf").read_text()
        for old, new in (
            (":8501", f":{one.port}"),
            (":8502", f":{two.port}"),
            (" 8080", f" 127.0.0.1:{proxy.port}"),
        ):
            config = config.replace(old, new)
        temporary = "".join(
            f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        logging = f"log_format who '$bertlab_visitor $upstream_addr'; access_log {tmp_path}/log who;"
        (tmp_path / "conf").write_text(
            f"pid {tmp_path}/pid; events {{}} http {{ {temporary} {config} {logging} }}"
        )
        with subprocess.Popen(
            [
                find_program("nginx"),
                "-e",
                "stderr",
                "-c",
                tmp_path / "conf",
                "-g",
                "daemon off; master_process off;",
            ]
        ) as nginx:
            try:
                for _ in range(30):
                    wait_until_up(proxy.url)
                for _ in range(2):
                    client = open_app("train", server=proxy, view="classify")
                    client.upload("Upload data", "mine.csv", b"text,label\nup,a\nhigh,a\ndown,b\nlow,b")
                    assert "mine.csv: 4 inputs" in client.text
                long_text = "好" * 3200  # 28,800 characters in the URL
                assert open_app("", server=proxy, a=long_text).query["a"] == long_text
            finally:
                nginx.terminate()
    routes = {tuple(line.split()) for line in (tmp_path / "log").read_text().splitlines()}
    assert len({replica for _, replica in routes}) == 2 and len(routes) == len(
        {client for client, _ in routes}
    )


def test_a_foreign_origin_means_sharing_and_our_routes_follow_streamlits_rules(open_app, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BLOCK_DNS_SCRIPT)
    options = "--server.baseUrlPath=class/bert", "--server.corsAllowedOrigins=https://class.example.org"
    with serve(
        *options, script="app.py", base_path="/class/bert", env=os.environ | {"PYTHONPATH": str(tmp_path)}
    ) as server:
        driver = open_app("attention", server=server, model=str(tmp_path))
        assert "does not offer" in driver.text and "Open it" not in driver.text
        driver.click("Export")
        assert driver.download("CSV").read_text("utf-8-sig").startswith(",[CLS]")
        valid_protocols = [driver.page.evaluate("previewSocket.protocol")]

        def open_socket(host="127.0.0.1", **options):
            connection = socket.create_connection(("127.0.0.1", server.port))
            return connect(
                f"ws://{host}:{server.port}/class/bert/live-preview",
                sock=connection,
                subprotocols=valid_protocols,
                **options,
            )

        open_socket(origin="https://class.example.org").close()
        for rejected_options in ({"origin": "https://other.example.org"}, {"host": "other.example.org"}):
            with pytest.raises(InvalidStatus):
                open_socket(**rejected_options)
    assert not (tmp_path / "looked-up").exists()
