"""Mock servers for the Hub and for a SOCKS proxy, on loopback."""

import hashlib
import json
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def _get_commit_hash(directory):
    return hashlib.sha1(str(directory).encode()).hexdigest()


@contextmanager
def _serve_in_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def mock_hub(
    directory=None,
    status=200,
    stall_seconds=0.0,
    chunk_delay_seconds=0.0,
    xet=False,
    api_status=200,
    gated=False,
):
    """Serve `directory` under any model id.

    The server has .url, .requests, .revisions (directories by name) and .broken, which truncates responses
    after 1 MiB. It sleeps before each response and after each 1 MiB chunk. With `xet`, weights are
    offered through a Xet store that responds with 403. `api_status` applies only to /api.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            time.sleep(stall_seconds)
            path = self.path.partition("?")[0]
            if status != 200 or path.startswith("/store"):
                return self.send_error(status if status != 200 else 403)
            if api_status != 200 and path.startswith("/api/"):
                return self.send_error(api_status)
            if gated and not path.startswith("/api/"):
                return self.answer(b"", {"X-Error-Code": "GatedRepo"}, 401)
            if "xet-read-token" in path:
                grant = {"casUrl": f"{server.url}/store", "accessToken": "t", "exp": int(time.time()) + 3600}
                headers = ("X-Xet-Cas-Url", "X-Xet-Access-Token", "X-Xet-Token-Expiration")
                return self.answer(
                    json.dumps(grant).encode(), dict(zip(headers, grant.values(), strict=True))
                )
            directories = server.revisions | {
                _get_commit_hash(root): root for root in server.revisions.values()
            }
            if path.startswith("/api/"):
                if not (revision_directory := directories.get(path.partition("/revision/")[2] or "main")):
                    return self.send_error(404)
                files = [{"rfilename": file.name} for file in Path(revision_directory).iterdir()]
                return self.answer(
                    json.dumps(
                        {"id": "a/b", "sha": _get_commit_hash(revision_directory), "siblings": files}
                    ).encode()
                )
            *_, revision, file = path.split("/")
            if revision not in directories:
                return self.answer(b"", {"X-Error-Code": "RevisionNotFound"}, 404)
            headers = {"X-Repo-Commit": _get_commit_hash(directories[revision])}
            if not Path(directories[revision], file).exists():
                return self.answer(b"", headers | {"X-Error-Code": "EntryNotFound"}, 404)
            if xet and file.endswith(".safetensors"):
                route = f"{server.url}/api/models/a/b/xet-read-token/main"
                headers |= {"X-Xet-Hash": "1" * 64, "X-Xet-Refresh-Route": route}
            return self.answer(Path(directories[revision], file).read_bytes(), headers)

        def answer(self, body, headers=None, status=200):
            self.send_response(status)
            sizes = {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest()}
            for name, value in (sizes | (headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            for start in range(0, len(body), 1 << 20) if self.command == "GET" else ():
                if start and server.broken:
                    break
                self.wfile.write(body[start : start + (1 << 20)])
                time.sleep(chunk_delay_seconds)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.broken, server.url = [], False, f"http://127.0.0.1:{server.server_port}"
    server.revisions = {"main": directory}
    return _serve_in_thread(server)


def mock_socks(port):
    """Run a SOCKS5 proxy that forwards every request to `port` on loopback and counts .connections."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(256)
            client.sendall(b"\x05\x00")  # no authentication
            client.recv(512)
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))  # connected
            server.connections += 1
            with socket.create_connection(("127.0.0.1", port)) as target:
                peers = {client: target, target: client}
                while data := (ready := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                    peers[ready].sendall(data)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads, server.connections = True, 0
    return _serve_in_thread(server)
