"""The routes of every router, read from their tables in the source."""

import re
from dataclasses import dataclass

from .server import ROOT

API = ROOT / "src" / "api"
TEXT = r'(?:"[^"]*"|\b[A-Z][A-Z0-9_]*\b)(?:\s*(?:"[^"]*"|\b[A-Z][A-Z0-9_]*\b))*'
DEFINITION = re.compile(rf"^#define (\w+) ({TEXT})$", re.M)
TABLE = re.compile(r"struct (?:e2b_)?route \w+(?:\[\])? = (\{.*?\});", re.S)
ROW = re.compile(rf'\{{"([A-Z]+)",\s*({TEXT}),\s*(?:"(\w+)",)?')


@dataclass(frozen=True)
class Route:
    api: str
    method: str
    path: str

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def placeholders(self):
        return re.findall(r"\{(\w+)\}", self.path)


def _expand(text, macros):
    words = re.findall(r'"[^"]*"|\w+', text)
    return "".join(
        word[1:-1] if word[0] == '"' else _expand(macros[word], macros) for word in words
    )


def management_routes(api):
    """Of "native" or "e2b"."""
    headers = "".join(path.read_text() for path in (API / api).rglob("*.h"))
    routes = []
    for path in sorted((API / api).rglob("*.c")):
        source = path.read_text()
        macros = dict(DEFINITION.findall(headers + source))
        for table in TABLE.findall(source):
            rows = ROW.findall(table)
            assert len(rows) == len(re.findall(r"\{\s*[^{0\s]", re.sub(r'"[^"]*"', "x", table)))
            for method, text, action in rows:
                spelt = _expand(text, macros) + (f":{action}" if action else "")
                routes.append(Route(api, method, spelt))
    return routes


def session_routes():
    patterns = re.findall(r'"(/[^" ]*)"', (API / "data" / "data.c").read_text())
    return [Route("data", "GET", pattern) for pattern in sorted(set(patterns))]


def envd_routes():
    """`api` is "envd-stream" for the methods that stream."""
    router = (API / "envd" / "router.c").read_text()
    sources = "".join(path.read_text() for path in (API / "envd").glob("*.c"))
    plain = sorted(set(re.findall(r'path_is\(exchange, "([^"]+)"\)', router)))
    routes = [Route("envd", method, path) for path in plain for method in ("GET", "POST")]
    for service, table in re.findall(r'\{"([\w.]+)", (\w+_methods)\}', router):
        (rows,) = re.findall(rf"{table}\[\] = \{{(.*?)\}};", sources, re.S)
        for name, streams in re.findall(r'\{"(\w+)", \w+(, true)?\}', rows):
            routes.append(Route("envd-stream" if streams else "envd", "POST", f"/{service}/{name}"))
    return routes
