"""A small Hub on the loopback interface, with just the routes that the real client uses."""

import base64
import hashlib
import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN, READ_TOKEN = "hf_write", "hf_read"
PREFIXES = {"model": "", "dataset": "datasets/", "space": "spaces/"}
REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"


def digest(files):
    return hashlib.sha1(
        repr(sorted((n, hashlib.sha1(data).hexdigest()) for n, data in files.items())).encode()
    ).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.empty()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def empty(self):
        self.repos, self.private, self.lfs, self.commits = {}, set(), {}, []
        self.requests = []
        self.fault = None  # (a part of a path, a status or "drop")
        self.faults_left = math.inf

    def files(self, name, revision="main", kind="model"):
        branches = self.repos[kind, name]
        return (
            branches[revision] if revision in branches else next(f for f in branches.values() if digest(f) == revision)
        )


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body=b"{}", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        hub, path = self.server, urlsplit(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(f"{self.command} {path}")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if hub.fault and hub.fault[0] in path and hub.faults_left:
            hub.faults_left -= 1
            return None if hub.fault[1] == "drop" else self.reply(hub.fault[1])
        if self.command == "POST" and token != TOKEN:
            return self.reply(403 if token == READ_TOKEN else 401)
        for pattern, action in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                found = {key: unquote(value) for key, value in match.groupdict().items() if value}
                if "name" in found:
                    key = (found.setdefault("kind", "model"), found["name"])
                    if key not in hub.repos or (key in hub.private and token not in (TOKEN, READ_TOKEN)):
                        return self.reply(401, X_Error_Code="RepoNotFound")
                return action(self, hub, **found)
        return self.reply(404)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def create(self, hub):
        asked = json.loads(self.body)
        kind, name = asked.get("type") or "model", f"{asked.get('organization') or 'me'}/{asked['name']}"
        exists = (kind, name) in hub.repos
        hub.repos.setdefault((kind, name), {"main": {}})
        if not exists and (asked.get("private") or asked.get("visibility") == "private"):
            hub.private.add((kind, name))
        self.reply(409 if exists else 200, {"url": f"{hub.url}/{PREFIXES[kind]}{name}"})

    def branch(self, hub, kind, name, revision):
        exists = revision in hub.repos[kind, name]
        hub.repos[kind, name].setdefault(revision, dict(hub.files(name, kind=kind)))
        self.reply(409 if exists else 200)

    def preupload(self, hub, **_):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if path.endswith((".safetensors", ".parquet")) else "regular" for path in paths]
        self.reply(
            200,
            {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes, strict=True)]},
        )

    def batch(self, hub, **_):
        objects = json.loads(self.body)["objects"]
        self.reply(
            200, {"objects": [o | {"actions": {"upload": {"href": f"{hub.url}/lfs/{o['oid']}"}}} for o in objects]}
        )

    def store(self, hub, oid):
        hub.lfs[oid] = self.body
        self.reply(200 if hashlib.sha256(self.body).hexdigest() == oid else 400)

    def commit(self, hub, kind, name, revision):
        files = hub.files(name, revision, kind)
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "deletedFile":
                del files[line["value"]["path"]]
            if line["key"] in ("file", "lfsFile"):
                value = line["value"]
                files[value["path"]] = (
                    base64.b64decode(value["content"]) if line["key"] == "file" else hub.lfs[value["oid"]]
                )
        hub.commits.append(name)
        self.reply(
            200, {"commitUrl": f"{hub.url}/{PREFIXES[kind]}{name}/commit/{digest(files)}", "commitOid": digest(files)}
        )

    def info(self, hub, kind, name, revision="main"):
        files = hub.files(name, revision, kind)
        siblings = [{"rfilename": file} for file in files]
        self.reply(
            200, {"id": name, "sha": digest(files), "private": (kind, name) in hub.private, "siblings": siblings}
        )

    def tree(self, hub, kind, name, revision, folder=None):
        if folder:
            return self.reply(404, X_Error_Code="EntryNotFound")
        files = hub.files(name, revision, kind).items()
        return self.reply(
            200, [{"type": "file", "path": n, "size": len(d), "oid": hashlib.sha1(d).hexdigest()} for n, d in files]
        )

    def download(self, hub, kind, name, revision, file):
        branches = hub.repos[kind, name]
        if revision not in {*branches, *map(digest, branches.values())}:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        files = hub.files(name, revision, kind)
        if file not in files:
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=digest(files))
        return self.reply(
            200, files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=digest(files)
        )


API, SITE, REVISION = rf"/api/(?P<kind>\w+)s/{REPO}", rf"/(?:(?P<kind>dataset|space)s/)?{REPO}", r"(?P<revision>[^/]+)"
ROUTES = {
    r"/api/repos/create": Handler.create,
    r"/api/validate-yaml": lambda handler, hub: handler.reply(200),
    r"/lfs/(?P<oid>\w+)": Handler.store,
    rf"{API}/branch/{REVISION}": Handler.branch,
    rf"{API}/preupload/{REVISION}": Handler.preupload,
    rf"{API}/commit/{REVISION}": Handler.commit,
    rf"{API}/tree/{REVISION}(?:/(?P<folder>.+))?": Handler.tree,
    rf"{API}(?:/revision/{REVISION})?": Handler.info,
    rf"{SITE}\.git/info/lfs/objects/batch": Handler.batch,
    rf"{SITE}/resolve/{REVISION}/(?P<file>.+)": Handler.download,
}
