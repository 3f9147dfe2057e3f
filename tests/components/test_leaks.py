"""User text is never rendered as Markdown, links never probe the file system, and paths stay private."""

import ast
import inspect
import re
import socket
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import streamlit as st

from benchmarks.harness import ROOT
from components import cli
from components.locales import get_translator
from components.runtime import server_config
from components.state import query_params
from components.ui.labels import to_label

MARKDOWN_PARAMETERS = {"label", "help", "text", "title", "caption", "body"}
PLAIN_TEXT_CALLS = {"html", "code"}


def find_markdown_arguments(path):
    """Yield each argument in `path` that Streamlit would render as Markdown."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Call) and re.fullmatch(r"st\.\w+", ast.unparse(node.func)):
            names = inspect.signature(getattr(st, node.func.attr)).parameters
            arguments = dict(zip(names, node.args, strict=False)) | {k.arg: k.value for k in node.keywords}
            if node.func.attr not in PLAIN_TEXT_CALLS:
                yield from (value for name, value in arguments.items() if name in MARKDOWN_PARAMETERS)


def test_every_markdown_argument_is_a_constant_or_passes_through_to_label():
    arguments = [
        argument for path in (ROOT / "components").rglob("*.py") for argument in find_markdown_arguments(path)
    ]
    unguarded = [ast.unparse(argument) for argument in arguments if not isinstance(argument, ast.Constant)]
    assert len(arguments) > 15 and [text for text in unguarded if not text.startswith("to_label(")] == []


def test_a_label_is_unescaped_only_if_all_of_it_is_from_the_locale():
    t = get_translator("en")
    assert to_label(t("train.text_cls")) == "[CLS]"
    assert (
        to_label(t("error_analysis.label", label="![](//host) www.a.org"))
        == "Label “!［］(//host) www．a.org”"
    )


@pytest.mark.parametrize("name", [r"\\host\share\model", "//host/share", r"a/b@\\host\share"])
def test_a_links_model_is_not_looked_up_on_the_file_system(monkeypatch, name):
    monkeypatch.setattr(server_config, "get_allowed_models", lambda: None)
    monkeypatch.setattr(Path, "is_dir", lambda path: pytest.fail(f"Looked up {path}"))
    assert not query_params.is_model_trusted(name, trusted_models=[])


def test_a_directory_is_named_by_the_shortest_unique_end_of_its_path():
    sources = ["/home/me/a/final", "/home/me/b/final", "/home/me/tuned/", "dslim/bert-base-NER"]
    assert list(server_config.assign_public_names(sources)) == [
        "a/final",
        "b/final",
        "tuned",
        "dslim/bert-base-NER",
    ]


@pytest.mark.parametrize(
    ("name", "address", "mac_address"),
    [
        ("wg0", "10.8.0.2", None),
        ("corp", "10.8.0.2", None),
        ("tailscale0", "100.64.0.7", None),
        ("bridge100", "192.168.64.1", "3e:22:fb:00:00:64"),
        ("Ethernet 2", "192.168.56.1", "0A-00-27-00-00-05"),
        ("Ethernet 3", "10.8.0.6", "00-FF-11-22-33-44"),
    ],
)
def test_a_physical_interface_ranks_before_a_virtual_one(monkeypatch, name, address, mac_address):
    def build_addresses(address, mac_address):
        addresses = {socket.AF_INET: address, psutil.AF_LINK: mac_address}
        return [SimpleNamespace(family=family, address=text) for family, text in addresses.items() if text]

    interfaces = {
        name: build_addresses(address, mac_address),
        "WLAN": build_addresses("192.168.70.23", "a4:83:e7:01:02:03"),
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: dict.fromkeys(interfaces, SimpleNamespace(isup=True, flags=""))
    )
    assert cli.get_network_addresses() == ["192.168.70.23", address]
