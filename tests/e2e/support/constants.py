"""The numbers that the C source names, so that a test or a page need not repeat them unchecked."""

import ast
import functools
import operator
import re
from collections import defaultdict

from .server import ROOT

SOURCE = ROOT / "src"
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
ENUM = re.compile(r"\benum\s*\w*\s*\{(.*?)\}", re.DOTALL)
MEMBER = re.compile(r"\b([A-Z][A-Z0-9_]*) =([^,]+)")
DEFINE = re.compile(r"^#define ([A-Z][A-Z0-9_]*) +([^\"\n]+)$", re.MULTILINE)
STATIC = re.compile(r"^static const \w+ ([A-Z][A-Z0-9_]*) = ([^;{]+);", re.MULTILINE)
CAST = re.compile(r"\((?:size_t|u?int\d+_t)\)|U?INT64_C")
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: operator.lshift,
}
FROM_LIBC = {"INT32_MAX": 2**31 - 1}


@functools.cache
def definitions():
    """For each name, its expression in each file that defines it. Paths start below src."""
    found = defaultdict(dict)
    for path in SOURCE.rglob("*.[ch]"):
        text = COMMENT.sub("", path.read_text())
        members = [member for body in ENUM.findall(text) for member in MEMBER.findall(body)]
        for name, expression in members + DEFINE.findall(text) + STATIC.findall(text):
            found[name][str(path.relative_to(SOURCE))] = " ".join(expression.split())
    return dict(found)


def locate(reference):
    """The file and name of "NAME", or of "end/of/path.c:NAME" where several files have one."""
    place, _, name = reference.rpartition(":")
    files = [f for f in definitions().get(name, ()) if not place or f"/{f}".endswith(f"/{place}")]
    assert len(files) == 1, f"{reference} is defined in {files or 'no file'}"
    return files[0], name


def _value_of(name, user):
    if name in FROM_LIBC:
        return FROM_LIBC[name]
    files = definitions()[name]
    (file,) = [user] if user in files else [each for each in files if each.endswith(".h")]
    return _evaluate(ast.parse(CAST.sub("", files[file]), mode="eval").body, file)


def _evaluate(node, file):
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](_evaluate(node.left, file), _evaluate(node.right, file))
    return _value_of(node.id, file) if isinstance(node, ast.Name) else node.value


def constant(reference):
    file, name = locate(reference)
    return _value_of(name, file)
