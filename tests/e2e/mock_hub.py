"""A Hugging Face hub on a loopback port, with a second port that plays its content network."""

import hashlib
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "user/model"
PAGE_SIZE = 4


def is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Seen:
    method: str
    path: str
    on_cdn: bool
    token: str | None
    range: str | None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def answer(self, status, body=b"", headers=None, send=None):
        """With `send`, only that many bytes of the body go out, and the connection ends."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:send])
        self.close_connection = send is not None

    def serve(self, data, send=None):
        if "Range" not in self.headers:
            return self.answer(200, data, {}, send)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start, end = int(first), int(last) + 1 if last else len(data)
        headers = {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}
        return self.answer(206, data[start:end], headers, send)

    def do_GET(self):
        hub = self.server.hub
        url = urlsplit(self.path)
        path = unquote(url.path)
        on_cdn = self.server is hub.cdn
        token = self.headers["Authorization"]
        hub.seen.append(Seen(self.command, path, on_cdn, token, self.headers["Range"]))
        if on_cdn:
            fault = hub.faults.popleft() if hub.faults else Handler.serve
            fault(self, hub.files[path[1:]])
        elif hub.outage:
            hub.outage(self)
        elif path == f"/api/models/{REPO}/revision/main":
            self.answer(200, json.dumps({"id": REPO, "sha": hub.commit}).encode())
        elif path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.list_page(hub, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif path.startswith(f"/{REPO}/resolve/"):
            self.resolve(hub, path.split("/", 5)[5], url.path.split("/", 5)[5])
        else:
            self.answer(404, headers={"X-Error-Message": "Repository not found"})

    do_HEAD = do_GET

    def list_page(self, hub, cursor):
        entries = [{"type": "directory", "path": "folder", "oid": "0" * 40, "size": 0}]
        entries += [hub.edit_entry(hub.entry(path)) for path in hub.files]
        end = cursor + PAGE_SIZE
        # Like a mirror's, the link names another host. This one serves no lists.
        link = f'<{hub.cdn_url}/tree?recursive=true&cursor={end}>; rel="next"'
        headers = {"Link": link} if end < len(entries) else {}
        self.answer(200, json.dumps(entries[cursor:end]).encode(), headers)

    def resolve(self, hub, path, escaped):
        data = hub.files[path]
        headers = {"X-Repo-Commit": hub.commit, "ETag": f'"{hub.blob_name(path)}"'}
        if is_large(path):
            headers |= {"Location": f"{hub.cdn_url}/{escaped}", "X-Linked-Size": len(data)}
            self.answer(302, b"Found", headers)
        else:
            self.answer(200, hub.edit_small_file(data), headers)


class Listener(ThreadingHTTPServer):
    def __init__(self, hub, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub = hub
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class MockHub:
    """Serves one repository, REPO.

    faults: functions of (handler, data), each of which answers one request for a large file
    outage: a function of (handler) that answers every request to the hub itself
    edit_entry: changes each entry of the list of files
    edit_small_file: changes each file that is not large, on its way out
    """

    def __init__(self, tls=None):
        self.files = {}
        self.commit = "1" * 40
        self.seen = []
        self.faults = deque()
        self.outage = None
        self.edit_entry = lambda entry: entry
        self.edit_small_file = lambda data: data
        self.closing = threading.Event()
        self.front, self.cdn = Listener(self, tls), Listener(self, tls)
        self.url, self.cdn_url = self.front.url, self.cdn.url

    def close(self):
        self.closing.set()
        for listener in (self.front, self.cdn):
            listener.shutdown()
            listener.server_close()

    def blob_name(self, path):
        data = self.files[path]
        return hashlib.sha256(data).hexdigest() if is_large(path) else git_hash(data)

    def entry(self, path):
        size = len(self.files[path])
        entry = {"type": "file", "path": path, "oid": git_hash(self.files[path]), "size": size}
        if is_large(path):
            entry["lfs"] = {"oid": self.blob_name(path), "size": size}
        return entry

    def downloads(self):
        """The requests for large files."""
        return [seen for seen in self.seen if seen.on_cdn and seen.method == "GET"]
