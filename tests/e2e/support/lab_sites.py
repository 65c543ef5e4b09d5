"""A git host, a pip index and an npm registry. Each is a function from a Request to a Reply."""

import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile
from urllib.parse import unquote

from .lab_http import Reply

# The sibling's path starts with the other's, so that only matching by segment tells them apart.
REPOSITORY = "team/app"
SIBLING = "team/app-docs"
GREETING = "hello from the lab"
NOT_FOUND = Reply(b"{}", 404)


class GitHost:
    """`git http-backend` behind Basic authentication. One token opens both repositories."""

    def __init__(self, folder):
        self.folder = folder
        self.token = None
        self.env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        for name in (REPOSITORY, SIBLING):
            (folder / f"{name}.git").mkdir(parents=True)
            self.git(name, "init", "--bare", "--initial-branch=main")
            history = "commit refs/heads/main\ncommitter Lab <lab@example.com> 0 +0000\n"
            history += f"data 5\nStart\nM 644 inline README\ndata {len(name)}\n{name}\n"
            self.git(name, "fast-import", "--quiet", input=history)

    def git(self, repository, *arguments, **options):
        command = ["git", "-C", self.folder / f"{repository}.git", *arguments]
        return subprocess.check_output(command, env=self.env, text=True, **options).strip()

    def _admits(self, request):
        scheme, _, encoded = (request.header("authorization") or "").partition(" ")
        user, _, password = base64.b64decode(encoded if scheme == "Basic" else "").partition(b":")
        return bool(user) and password.decode() == self.token

    def __call__(self, request):
        if not self._admits(request):
            return Reply(b"who are you?\n", 401, {"www-authenticate": 'Basic realm="git"'})
        variables = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.header("git-protocol") or "",
            "REMOTE_USER": "lab",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.header("content-type") or "",
            "CONTENT_LENGTH": str(len(request.body)),
            "HTTP_CONTENT_ENCODING": request.header("content-encoding") or "",
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=bytes(request.body), env=self.env | variables
        )
        head, _, body = output.partition(b"\r\n\r\n")
        fields = (line.split(": ", 1) for line in head.decode().split("\r\n"))
        headers = {name.lower(): value for name, value in fields}
        return Reply(body, int(headers.pop("status", "200")[:3]), headers)


def _wheel():
    files = {
        "greeter.py": f"GREETING = {GREETING!r}\n",
        "greeter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
        "greeter-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    record = "greeter-1.0.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return packed.getvalue()


def pip_index():
    """Serves `greeter` under /simple."""
    wheel, name = _wheel(), "greeter-1.0-py3-none-any.whl"
    link = f'<a href="/files/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    page = Reply(f"<!DOCTYPE html>{link}".encode(), headers={"content-type": "text/html"})
    pages = {"/simple/greeter/": page, f"/files/{name}": Reply(wheel)}
    return lambda request: pages.get(request.path, NOT_FOUND)


def npm_registry(url):
    """Serves `@lab/greeter`, which npm asks for with an encoded slash."""
    manifest = {"name": "@lab/greeter", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": f"module.exports = {GREETING!r}"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    tarball, path = packed.getvalue(), "/@lab/greeter/-/greeter-1.0.0.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    release = manifest | {"dist": {"tarball": url + path, "integrity": f"sha512-{digest}"}}
    package = {
        "name": manifest["name"],
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": release},
    }
    page = Reply(json.dumps(package).encode(), headers={"content-type": "application/json"})
    pages = {"/@lab/greeter": page, path: Reply(tarball)}
    return lambda request: pages.get(unquote(request.path), NOT_FOUND)
