"""A Hugging Face hub on loopback. Like the real one, it hands large files over to another origin.

It serves plain files under /assets too, and its repositories as ModelScope does.
"""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

COMMIT = "c" * 40


@dataclass
class Request:
    method: str
    path: str
    headers: dict


class Server(ThreadingHTTPServer):
    # With the default, a client that opens several connections at once waits a second for some.
    request_queue_size = 64


class Hub:
    def __init__(self, tls=None):
        self.repositories = {}
        # Plain files by path, as AI Hub has them.
        self.assets = {}
        self.requests = []
        self.token = None
        self.lists_digests = True
        # Sizes that the listing gives for these files, in place of their true ones.
        self.listed_sizes = {}
        self.honours_ranges = True
        # How often the CDN redirects to itself.
        self.cdn_hops = 0
        # Each download takes the next of these, which is given the bytes and a function that sends.
        self.faults = []
        # Each request takes the next of these: a status and headers to answer with, or None.
        self.refusals = []
        self.servers = [Server(("127.0.0.1", 0), Handler) for _ in ("hub", "cdn")]
        for server in self.servers:
            server.hub = self
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.url, self.cdn = (f"http{'s' * bool(tls)}://127.0.0.1:{s.server_port}" for s in self.servers)

    def add(self, name, files):
        self.repositories[name.lower()] = (name, files)

    def add_folder(self, name, folder):
        self.add(
            name,
            {
                str(path.relative_to(folder)): path.read_bytes()
                for path in folder.rglob("*")
                if path.is_file()
            },
        )

    def downloads(self):
        """The requests for large files."""
        return [request for request in self.requests if request.path.startswith("/cdn/")]

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()


def is_large(name):
    return name.lower().endswith((".gguf", ".safetensors"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        # A proxy is asked for a whole URL, so this serves as one too.
        path = unquote(urlsplit(self.path).path)
        hub.requests.append(Request(self.command, path, {k.lower(): v for k, v in self.headers.items()}))
        if hub.refusals and (refusal := hub.refusals.pop(0)):
            return self.answer(*refusal)
        if path.startswith("/assets/"):
            return self.download(hub.assets[path]) if path in hub.assets else self.answer(403)
        if path.startswith("/api/v1/models/"):
            return self.as_modelscope(*path.removeprefix("/api/v1/models/").split("/", 2))
        route = "cdn" if path.startswith("/cdn/") else "api/models" if path.startswith("/api/") else ""
        org, repo, *rest = path.removeprefix(f"/{route}").strip("/").split("/")
        if route != "cdn" and hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401)
        name, files = hub.repositories.get(f"{org}/{repo}".lower(), (None, {}))
        if name is None:
            return self.answer(404)
        if name != f"{org}/{repo}":
            return self.answer(307, {"Location": self.path.replace(f"{org}/{repo}", name)})
        if route == "api/models":
            return self.answer(200, body=json.dumps(self.listing(name, files)).encode())
        assert rest[:2] == ["resolve", COMMIT]
        file = "/".join(rest[2:])
        # A URL cannot hold every name that a listing can.
        data = (
            files[file]
            if file in files
            else next(data for name, data in files.items() if name.endswith(rest[-1]))
        )
        if route == "cdn" and hub.cdn_hops:
            hub.cdn_hops -= 1
            return self.answer(302, {"Location": self.path})
        if route == "cdn":
            return self.download(data)
        if not is_large(file):
            return self.answer(200, {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'}, data)
        linked = {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
        return self.answer(302, {"Location": f"{hub.cdn}/cdn{quote(path)}"} | linked)

    do_HEAD = do_GET

    def as_modelscope(self, org, repo, route=""):
        hub = self.server.hub
        name, files = hub.repositories.get(f"{org}/{repo}".lower(), (None, {}))
        query = {key: values[0] for key, values in parse_qs(urlsplit(self.path).query).items()}
        if name is None or query.get("Revision") != "master":
            return self.answer(404)
        if route == "repo":
            file = quote(query["FilePath"])
            return self.answer(302, {"Location": f"{hub.cdn}/cdn/{name}/resolve/{COMMIT}/{file}"})
        assert (route, query["Recursive"].lower()) == ("repo/files", "true")
        listed = [{"Path": "images", "Type": "tree", "Size": 0, "Sha256": ""}] + [
            {"Path": file, "Type": "blob", "Size": len(data), "Sha256": hashlib.sha256(data).hexdigest()}
            for file, data in files.items()
        ]
        body = {"Code": 200, "Success": True, "Message": "success", "Data": {"Files": listed}}
        return self.answer(200, body=json.dumps(body).encode())

    def listing(self, name, files):
        def entry(file, data):
            digest = {"lfs": {"sha256": hashlib.sha256(data).hexdigest()}} if is_large(file) else {}
            size = {"size": self.server.hub.listed_sizes.get(file, len(data))}
            return {"rfilename": file} | (size | digest if self.server.hub.lists_digests else {})

        return {"id": name, "sha": COMMIT, "siblings": [entry(*file) for file in files.items()]}

    def download(self, data):
        hub = self.server.hub
        # The CDN's ETag has a digest's shape, and is not the file's.
        status, headers = 200, {"ETag": f'"{"e" * 64}"'}
        if self.headers["Range"] and hub.honours_ranges:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, end = int(first), min(int(last or len(data)) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            status, data = 206, data[start:end]
        self.answer(
            status, headers, data, hub.faults.pop(0) if hub.faults and self.command == "GET" else None
        )

    def answer(self, status, headers=None, body=b"", fault=None):
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(key, value)
        self.end_headers()
        if fault:
            fault(body, self.wfile.write)
        elif self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
