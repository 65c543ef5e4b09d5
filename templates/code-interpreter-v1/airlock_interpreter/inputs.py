"""What requests say, checked. No I/O."""

import base64
import json
import os
import re
from dataclasses import dataclass

from .errors import Refusal
from .languages import Language, Variables, language_named

VARIABLES_MAX = 256
# Linux starts no program that has a variable of 128 KiB.
VARIABLES_BYTES_MAX = 64 * 1024
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Cell:
    code: str
    context_id: str
    language: Language
    variables: Variables


def _fields(body: bytes) -> dict[str, object]:
    try:
        fields = json.loads(body.strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "the body must be a JSON object")
    return fields


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise Refusal(400, f"{what} must be a string")
    if SURROGATE.search(value):
        raise Refusal(400, f"{what} holds half of a surrogate pair")
    return value


def _optional_text(fields: dict[str, object], name: str) -> str:
    return "" if fields.get(name) is None else _text(fields[name], name)


def _variables(given: object) -> Variables:
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise Refusal(400, "env_vars must be an object")
    for name, value in given.items():
        if not _text(name, "a name in env_vars") or "=" in name or "\0" in name:
            raise Refusal(400, "a name in env_vars is empty, or holds '=' or NUL")
        if "\0" in _text(value, f"env_vars[{name[:64]!a}]"):
            raise Refusal(400, f"env_vars[{name[:64]!a}] holds NUL")
    size = sum(len((name + value).encode()) for name, value in given.items())
    if len(given) > VARIABLES_MAX or size > VARIABLES_BYTES_MAX:
        limits = f"{VARIABLES_MAX} variables, of {VARIABLES_BYTES_MAX} bytes in all"
        raise Refusal(400, f"env_vars has at most {limits}")
    return given


def parse_cell(body: bytes) -> Cell:
    fields = _fields(body)
    context_id, language = _optional_text(fields, "context_id"), _optional_text(fields, "language")
    if context_id and language:
        raise Refusal(400, "give context_id or language, not both")
    code = _text(fields.get("code"), "code").removeprefix("\ufeff").replace("\r\n", "\n")
    return Cell(code, context_id, language_named(language), _variables(fields.get("env_vars")))


def parse_context(body: bytes) -> tuple[Language, str]:
    """The language and the working folder, which may be empty."""
    fields = _fields(body)
    return language_named(_optional_text(fields, "language")), _optional_text(fields, "cwd")


def parse_environment(header: str) -> Variables:
    """The host's header: in base64, NAME=VALUE and a NUL for each variable. The last one wins."""
    try:
        assignments = os.fsdecode(base64.b64decode(header, validate=True)).split("\0")
    except ValueError:
        raise Refusal(400, "the sandbox's environment is not in base64") from None
    parts = (assignment.partition("=") for assignment in assignments)
    return {name: value for name, _, value in parts if name}
