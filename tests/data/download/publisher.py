"""A publisher on the loopback interface, with small stand-ins for the real files at the real paths."""

import hashlib
import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from detlab.data.download import transfer
from detlab.data.download.catalogue import PUBLICATIONS, LabelSheets, Remote


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        publisher, path = self.server, urlsplit(self.path).path.lstrip("/")
        wanted = self.headers.get("Range")
        publisher.requests.append((self.path.lstrip("/"), wanted))
        mishap = publisher.mishaps[path].pop(0) if publisher.mishaps.get(path) else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted and publisher.ranges else 0
        status, body = (206 if start else 200), publisher.files.get(path, b"")[start:]
        if path not in publisher.files or mishap == "busy":
            status, body = (503 if mishap else 404), b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.close_connection = mishap == "cut"
        self.wfile.write(body[: len(body) // 2] if mishap == "cut" else body)

    def log_message(self, *_):
        pass


class Publisher(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.ranges, self.monkeypatch = {}, [], True, monkeypatch
        self.mishaps = {}  # for a path, what befalls its next requests: "cut" halfway, or "busy"

    def offer(self, remote, content):
        """Serve `content` as `remote`, and return what the catalogue would say of it."""
        self.files[remote.path] = content
        return Remote(self.url, remote.path, len(content), remote.md5 and hashlib.md5(content).hexdigest())

    def publish(self, name, split, *contents):
        """Serve a split's files, and give the catalogue their sizes and checksums."""
        splits = PUBLICATIONS[name].splits
        if isinstance(part := splits[split], LabelSheets):
            own = LabelSheets(self.offer(part.boxes, contents[0]), self.offer(part.verified, contents[1]))
        else:
            own = tuple(
                replace(a, remote=self.offer(a.remote, c)) for a, c in zip(part, contents, strict=True)
            )
        self.monkeypatch.setitem(splits, split, own)


@contextmanager
def serving(monkeypatch):
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    with Publisher(monkeypatch) as publisher:
        # Whatever is not for this machine comes here too, so that no mistake can reach a real host.
        for scheme in ("http", "https"):
            monkeypatch.setenv(f"{scheme}_proxy", publisher.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=publisher.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield publisher
        finally:
            publisher.shutdown()


def contents_of(folder, prefix=""):
    """What a user sees under `folder`, by path."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        prefix + path.as_posix(): (folder / path).read_bytes()
        for path in paths
        if path.parts[0] != ".download"
    }


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, *special):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in special:
            archive.addfile(member)
    return buffer.getvalue()
