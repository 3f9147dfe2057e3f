"""Load test: thirty simulated users type on one shared server, over loopback, for ten minutes.

The clients use the app's WebSocket protocols directly: thirty browsers on one CPU would dominate the timings.
"""

import asyncio
import json
import random
import time
from collections import Counter
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode

import psutil
import transformers
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import connect

from benchmarks import report, stress_clients
from benchmarks.harness import Server, serve
from benchmarks.texts import TextSampler
from components.catalog import BASE

USER_COUNT, PAUSE_SECONDS = 30, 10  # the mean pause between one user's sentences
_KEY_INTERVAL_SECONDS, _DEBOUNCE_SECONDS = 0.125, 0.35
DURATION_MINUTES = 10
SWEEP_START_MINUTE, STRESS_START_MINUTE = 3, 5


class Client:
    def __init__(self, socket: Any, page: str, **query: str) -> None:
        self.socket, self.page, self.query = socket, page, urlencode(query)
        self.widget_ids: dict[str, str] = {}  # ids, by label
        self.session_id, self.error_count = "", 0

    async def type_text(self, preview_socket: Any, text: str, interval: float) -> float:
        """Send a browser's messages for typing `text`. Return the seconds from the commit to the figure."""
        typing_start, length = time.perf_counter(), 0
        while interval and length < len(text):
            await asyncio.sleep(max(0, typing_start + (length + 1) * interval - time.perf_counter()))
            length = max(length + 1, int((time.perf_counter() - typing_start) / interval))  # typing continues
            await preview_socket.send(json.dumps([text[: min(length, len(text) - 1)], "", True]))
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        start = time.perf_counter()  # assumes that the last keystroke's preview was skipped
        await preview_socket.send(json.dumps([text, "", False]))
        rerun = asyncio.create_task(self.rerun("Sentence A", string_value=text))
        while not _is_final_frame(frame := await asyncio.wait_for(preview_socket.recv(), 120), text):
            pass
        self.error_count += b"attention-view" not in frame
        latency = time.perf_counter() - start
        await rerun
        return latency

    async def rerun(self, label: str | None = None, **value: Any) -> None:
        """Set the widget with `label`, if given, and wait until the rerun finishes."""
        message = BackMsg()
        state = message.rerun_script
        state.page_name, state.query_string = self.page, self.query
        if label:
            state.widget_states.widgets.add(id=self.widget_ids[label], **value)
        await self.socket.send(message.SerializeToString())
        while True:
            response = ForwardMsg.FromString(await asyncio.wait_for(self.socket.recv(), 120))
            element = response.delta.new_element
            if (kind := element.WhichOneof("type")) in ("text_input", "button"):
                self.widget_ids[getattr(element, kind).label] = getattr(element, kind).id
            self.error_count += kind == "exception"
            if element.bidi_component.component_name == "bertlab_live_preview":
                self.session_id = json.loads(element.bidi_component.bytes[4:])["id"]
            finished = response.HasField("script_finished")
            if finished and response.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY:
                return


def _is_final_frame(frame: bytes, text: str) -> bool:
    header = json.loads(frame[4 : 4 + int.from_bytes(frame[:4], "little")])
    return header["isFinal"] and header["texts"][0] == text


def _connect(server: Server, path: str = "_stcore/stream", **options: Any) -> Any:
    return connect(
        f"ws://127.0.0.1:{server.port}/{path}", max_size=None, max_queue=None, proxy=None, **options
    )


async def _run_user(
    server: Server,
    texts: TextSampler,
    deadline: float,
    pause: float,
    samples: list[tuple[float, float]],
    send_keystrokes: bool,
) -> int:
    await asyncio.sleep(random.uniform(0, pause))
    async with _connect(server) as socket:
        client = Client(socket, "attention", a="hello")
        await client.rerun()
        preview_socket = await _connect(server, "live-preview", subprotocols=[client.session_id])
        while time.monotonic() < deadline:
            await asyncio.sleep(random.uniform(0.5, 1.5) * pause)
            latency = await client.type_text(
                preview_socket,
                texts.sample(random.randint(8, 30)),
                _KEY_INTERVAL_SECONDS if send_keystrokes else 0,
            )
            samples.append((time.monotonic(), latency))
        await preview_socket.close()
        return client.error_count


async def _run_sweeps(server: Server, texts: TextSampler, start: float, deadline: float) -> int:
    await asyncio.sleep(start - time.monotonic())
    async with _connect(server) as socket:
        client = Client(socket, "heads", view="sweep", a=texts.sample(512, " [MASK]."))
        await client.rerun()
        while time.monotonic() < deadline:
            await client.rerun("Sweep all 144 heads", trigger_value=True)
            await asyncio.sleep(20)
            await client.rerun("Cancel", trigger_value=True)  # unfinished; the loop restarts it
        return client.error_count


async def _run_stress_clients(server: Server, start: float) -> int:
    await asyncio.sleep(start - time.monotonic())
    await asyncio.to_thread(stress_clients.run_clients, server)
    return 0


async def _run_load_test(server: Server) -> None:
    texts = TextSampler(transformers.AutoTokenizer.from_pretrained(BASE))
    for language in ("zh", "en"):  # so that both of the lesson's models are in memory
        async with _connect(server) as socket:
            await Client(socket, "attention", lang=language).rerun()
    single_user_samples: list[tuple[float, float]] = []
    error_count = await _run_user(
        server, texts, time.monotonic() + 20, 0.1, single_user_samples, send_keystrokes=False
    )
    single_user_median = median(latency for _, latency in single_user_samples)

    samples: list[tuple[float, float]] = []
    start = time.monotonic()
    sweep_start, stress_start, end = (
        start + 60 * minute for minute in (SWEEP_START_MINUTE, STRESS_START_MINUTE, DURATION_MINUTES)
    )
    users = [
        _run_user(server, texts, end, PAUSE_SECONDS, samples, send_keystrokes=True) for _ in range(USER_COUNT)
    ]
    others = _run_sweeps(server, texts, sweep_start, stress_start), _run_stress_clients(server, stress_start)
    tasks, memory = asyncio.gather(*users, *others), Counter[int]()
    while not tasks.done():
        await asyncio.sleep(0.1)
        minute = 1 + int(time.monotonic() - start) // 60
        memory[minute] = max(memory[minute], psutil.Process(server.pid).memory_info().rss)
    error_count += sum(await tasks)

    rows = [["One user", len(single_user_samples), report.format_ms(single_user_median), "", ""]]
    phases = {
        f"{USER_COUNT} users": (start, sweep_start),
        f"{USER_COUNT} users and a sweep": (sweep_start, stress_start),
        f"{USER_COUNT} users and {stress_clients.CLIENT_COUNT} stress clients": (stress_start, end),
    }
    for name, (first, last) in phases.items():
        latencies = [latency for timestamp, latency in samples if first <= timestamp < last]
        p95 = quantiles(latencies, n=20)[-1]
        rows.append(
            [
                name,
                len(latencies),
                *map(report.format_ms, (median(latencies), p95)),
                report.format_slowdown(p95 / single_user_median, 4),
            ]
        )
    report.print_table(
        "A class (target 4×)",
        ["", "Sentences", "Median wait", "95th percentile", "Over one user's median"],
        rows,
    )
    report.print_table(
        "The server's peak memory in GB",
        ["Minute", *memory],
        [["", *(f"{peak / 1e9:.2f}" for peak in memory.values())]],
    )
    print(f"\nErrors: {error_count}")


def main() -> None:
    with serve("--share") as server:
        asyncio.run(_run_load_test(server))
