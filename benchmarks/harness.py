"""Start the app's server and Chromium, for the benchmarks and the browser tests."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from playwright.sync_api import Browser, sync_playwright

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
# See docs/development.md
DATA_DIRECTORY = Path(os.environ.get("BERTLAB_DATA", ROOT.parent / "shared" / "data"))
EMPTY_APP = "benchmarks/empty_app.py"


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    base_path: str = ""  # the URL path prefix of the app

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.base_path}"


def time_call(function: Callable[[], T]) -> tuple[float, T]:
    """Call `function` and return (elapsed seconds, result)."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_seconds(function: Callable[[], object]) -> float:
    return time_call(function)[0]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serve(
    *options: str,
    command: Sequence[str] = (sys.executable, "-m", "bertlab.cli"),
    script: str = "",
    base_path: str = "",
    **popen_options: Any,
) -> Iterator[Server]:
    """Run the `bertlab` command on a free port, or `streamlit run` if `script` is given."""
    port = find_free_port()
    arguments = [*command, "--port", str(port), "--no-browser", *options]
    if script:
        flags = [f"--server.port={port}", "--server.headless=true", *options]
        arguments = [sys.executable, "-m", "streamlit", "run", script, *flags]
    popen_options = {"cwd": ROOT, "stdout": subprocess.DEVNULL, **popen_options}
    with subprocess.Popen(arguments, **popen_options) as process:
        try:
            server = Server(port, process.pid, base_path)
            wait_until_up(server.url)
            yield server
        finally:
            process.kill()


def wait_until_up(url: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(3000):
        try:
            opener.open(f"{url}/_stcore/health").close()
        except OSError:
            time.sleep(0.02)
        else:
            return
    raise TimeoutError(f"The health check at {url} timed out")


def find_system_chromium() -> str | None:
    """Return the browser's path. The headless shell comes first, since it needs less CPU time."""
    names = (
        os.environ.get("CHROMIUM", "chromium-headless-shell"),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    """Launch the system's Chromium, or Playwright's if none is installed."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_system_chromium(), args=["--disable-gpu"])
        yield browser
        browser.close()
