"""Streamlit's internals that need no server. The browser tests cover the message cache and connections."""

from types import SimpleNamespace

from streamlit import net_util
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.uploaded_file_manager import UploadedFileRec

from components.runtime import streamlit_compat


def test_an_allowed_origin_needs_no_scheme():
    urls = ("class.example.org:8501", "https://class.example.org/bert")
    assert set(map(streamlit_compat.get_hostname, urls)) == {"class.example.org"}


def test_a_foreign_origin_is_rejected_without_an_external_ip_lookup(monkeypatch):
    lookups = []
    monkeypatch.setattr(net_util, "get_external_ip", lambda: lookups.append(1))
    monkeypatch.setattr(net_util, "get_internal_ip", lambda: None)
    streamlit_compat.disable_external_ip_lookup()
    assert streamlit_compat.is_origin_allowed("http://localhost:8501", "localhost:8501")
    assert not streamlit_compat.is_origin_allowed("http://other.example.org", "localhost:8501")
    assert lookups == []


def test_the_browser_opens_on_the_servers_url(monkeypatch):
    urls = []
    monkeypatch.setattr(streamlit_compat, "open_browser", urls.append)
    streamlit_compat.open_app_in_browser()
    assert urls == ["http://localhost:8501"]


def test_a_released_upload_leaves_streamlits_memory(monkeypatch):
    manager = MemoryUploadedFileManager("/upload")
    manager.add_file("session", UploadedFileRec("file", "a.csv", "text/csv", b"data"))
    context = SimpleNamespace(session_id="session", uploaded_file_mgr=manager)
    monkeypatch.setattr(streamlit_compat, "get_script_run_ctx", lambda: context)
    streamlit_compat.release_upload("file")
    assert manager.get_files("session", ["file"]) == []
