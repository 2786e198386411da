"""A Hub and its storage on two ports of this machine, with faults on request."""

import hashlib
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote, urlsplit

from harness import Case

REPO = "owner/tiny"
COMMIT = "a1" * 20


def entry_of(name, data):
    blob = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
    entry = {"type": "file", "oid": blob, "size": len(data), "path": name}
    if name.endswith(".safetensors"):
        entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    return entry


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None, sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None

    def do_GET(self):
        hub = self.server.hub
        url = urlsplit(self.path)
        hub.log.append((self.server.role, self.path, self.headers["Authorization"], time.time()))
        if self.server.role == "storage":
            _, _, key, name = url.path.split("/", 3)
            signature, _, only_range = url.query.partition("&range=")
            if signature != f"signature={hub.signature}":
                return self.answer(403)
            if only_range not in ("", self.headers["Range"]):
                return self.answer(403)
            return self.send_file(unquote(name), hub.repos[key.replace("--", "/")])
        if not url.path.startswith(hub.prefix):
            return self.answer(404)
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if hub.refusals:
            return self.answer(*hub.refusals.pop(0))
        url = url._replace(path=url.path.removeprefix(hub.prefix))
        found = re.fullmatch(r"(?:/api/\w+)?/([^/]+/[^/]+)/(\w+)/([^/]+)/?(.*)", url.path)
        repo, verb, revision, name = found.groups()
        if repo in hub.renamed:
            return self.answer(
                307, headers={"Location": self.path.replace(repo, hub.renamed[repo])}
            )
        if repo not in hub.repos:
            return self.answer(401, headers={"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", COMMIT):
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            return self.answer(200, json.dumps({"sha": hub.main}).encode())
        assert revision == COMMIT
        if verb == "tree":
            return self.send_list(repo, url)
        if verb == "cached" or hub.serves_files_itself:
            return self.send_file(unquote(name), hub.repos[repo])
        link = f"{hub.prefix}/api/resolve/{repo}/cached/{COMMIT}/{name}"
        if name.endswith(".safetensors"):
            link = f"{hub.storage}/s/{repo.replace('/', '--')}/{name}?signature={hub.signature}"
            if self.headers["Range"]:  # The Hub then signs the link for that range alone.
                link += f"&range={self.headers['Range']}"
        return self.answer(302, headers={"Location": hub.redirect or link})

    def send_list(self, repo, url):
        hub = self.server.hub
        entries = [entry_of(*each) for each in hub.repos[repo].items()] + hub.further_entries
        if url.query == "cursor=3":
            return self.answer(200, json.dumps(entries[3:]).encode())
        link = {"Link": f'<{hub.named_in_links}{url.path}?cursor=3>; rel="next"'}
        return self.answer(200, json.dumps(entries[:3]).encode(), link)

    def send_file(self, name, files):
        hub, data = self.server.hub, files[name]
        if not self.headers["Range"]:
            return self.answer(200, data)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        fault = hub.fault(name, first)
        if isinstance(fault, int):
            return self.answer(fault)
        if fault == "whole":
            return self.answer(200, data)
        first = 0 if fault == "shifted" else first
        body = data[first : last + 1]
        if fault == "wrong":
            body = body[:-1] + bytes([body[-1] ^ 1])
        sent = (len(body) + 1) // 2 if fault == "drop" else None
        hub.ranges.append((name, first, sent or len(body)))
        headers = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return self.answer(206, body, headers, sent)


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Clients hang up, and are killed."""


class StandIn:
    def __init__(self, files):
        self.repos = {REPO: files}
        self.main, self.token, self.signature, self.redirect = COMMIT, None, 0, None
        self.further_entries, self.refusals, self.log, self.ranges = [], [], [], []
        self.fault = lambda name, first: None
        self.servers = []
        self.url, self.storage = self.start("hub"), self.start("storage")
        self.prefix, self.named_in_links = "", self.url
        self.renamed, self.serves_files_itself = {}, False

    def start(self, role):
        server = Server(("127.0.0.1", 0), Handler)
        server.hub, server.role = self, role
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def stop(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def sent_bytes(self):
        return sum(size for _, _, size in self.ranges)


class HubCase(Case):
    """The hub has the tiny checkpoint, and `to` is where it goes."""

    def setUp(self):
        super().setUp()
        self.files = {
            path.name: path.read_bytes()
            for path in self.model.iterdir()
            if path.suffix in (".json", ".safetensors", ".model") and "expected" not in path.name
        }
        self.hub = StandIn(self.files)
        self.addCleanup(self.hub.stop)
        self.to = self.folder / "pulled"
        others = [key for key in os.environ if key.lower().endswith("_proxy") or "HF_" in key]
        environment = mock.patch.dict(os.environ)
        environment.start()
        self.addCleanup(environment.stop)
        for key in [*others, "HUGGING_FACE_HUB_TOKEN"]:
            os.environ.pop(key, None)
        os.environ["HF_ENDPOINT"] = self.hub.url

    def pull(self, *flags):
        return json.loads(self.sluice("pull", REPO, self.to, *flags, "--json").stdout)

    def assert_whole(self, *folders):
        found = [path for folder in folders or [self.to] for path in folder.iterdir()]
        found = [path for path in found if not path.name.startswith(("sluice-", "SHA256"))]
        self.assertEqual(sorted(path.name for path in found), sorted(self.files))
        for path in found:
            self.assertTrue(path.read_bytes() == self.files[path.name], path)
