"""A stand-in for W&B's server on loopback. It keeps what the client sends, and answers as little as it must."""

import gzip
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "f" * 40
ENTITY = "tester"


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = {"GET": 200, "POST": 200, "PUT": 200}  # a test sets these to make it fail
        self.requests, self.views, self.exit_codes = [], [], []
        self.runs, self.uploads = {}, {}
        self.upload_tried = threading.Event()
        self.lines = defaultdict(dict)  # of each streamed file, by their numbers

    def variables(self, key=KEY):
        """The environment of a user of this server, in which W&B knows of no other address."""
        return {
            "WANDB_MODE": "online",
            "WANDB_BASE_URL": self.url,
            "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": self.url,
            "WANDB_X_DISABLE_STATS": "true",
            "WANDB_X_DISABLE_MACHINE_INFO": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        } | ({"WANDB_API_KEY": key} if key else {})

    @property
    def history(self):
        return [json.loads(line) for _, line in sorted(self.lines["wandb-history.jsonl"].items())]

    @property
    def summary(self):
        lines = self.lines["wandb-summary.json"]
        return json.loads(lines[max(lines)]) if lines else {}

    def graphql(self, query, variables):
        if "upsertView" in query:
            self.views.append(variables)
            return {"upsertView": {"view": {"id": "1", "name": variables["name"]}, "inserted": True}}
        if "upsertBucket" in query:
            name = variables.get("name") or variables["id"]
            run = self.runs.setdefault(name, {})
            run |= {key: value for key, value in variables.items() if value is not None}
            project = {"id": "1", "name": run["project"], "entity": {"id": "1", "name": ENTITY}}
            bucket = {"id": name, "name": name, "displayName": run["displayName"], "project": project}
            return {"upsertBucket": {"bucket": bucket | {"historyLineCount": len(self.history)}}}
        if "RunResumeStatus" in query:
            return {"model": {"id": "1", "name": "detlab", "bucket": self._resumed(variables["name"])}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/files/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}
        if re.search(r"\bviewer\b", query):
            return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "flags": "{}"}}
        return {}

    def _resumed(self, name):
        if name not in self.runs:
            return None
        return {
            "id": name,
            "name": name,
            "config": self.runs[name]["config"],
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": json.dumps(self.summary),
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
        }

    def stream(self, sent):
        for name, chunk in sent.get("files", {}).items():
            self.lines[name] |= dict(enumerate(chunk["content"], chunk["offset"]))
        if sent.get("complete"):
            self.exit_codes.append(sent["exitcode"])


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        server, reply = self.server, {}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        server.requests.append((self.command, self.path))
        if self.command == "PUT":
            server.upload_tried.set()
        if (status := server.status[self.command]) != 200:
            reply = {"errors": [{"message": f"status {status}"}]}
        elif self.path == "/graphql":
            sent = json.loads(body)
            reply = {"data": server.graphql(sent["query"], sent.get("variables"))}
        elif self.path.endswith("/file_stream"):
            server.stream(json.loads(body))
        elif self.command == "PUT":
            server.uploads[self.path.removeprefix("/files/")] = body
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@contextmanager
def wandb_server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
