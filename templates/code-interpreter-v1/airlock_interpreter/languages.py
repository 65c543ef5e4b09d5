"""Each language's kernel: how it starts, and how the server speaks to it between cells."""

import json
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .errors import Refusal

Variables = Mapping[str, str]
# adopt: set these for good. lend: set these until the next restore.
Verb = Literal["adopt", "lend", "restore"]

KERNELS = f"{__package__}.kernels"
DENO_SETUP = Path(__file__).with_name("kernels") / "deno.js"


@dataclass(frozen=True)
class Language:
    name: str
    argv: tuple[str, ...]  # the connection file's path follows
    has_unix_sockets: bool
    interrupted_by_signal: bool
    setup: str  # code that runs once
    call: Callable[[Verb, Variables], str]


def python_call(function: str, *arguments: object) -> str:
    """Leaves no name behind in the user's namespace."""
    module = f"__import__('sys').modules['{KERNELS}.extension']"
    return f"{module}.{function}(*{arguments!a})"


def _launcher(module: str) -> tuple[str, ...]:
    # Without -P, a user's random.py in the working folder would keep the kernel from starting.
    return (sys.executable, "-P", "-m", f"{KERNELS}.{module}", "-f")


def _deno(name: str) -> Language:
    return Language(
        name,
        argv=(shutil.which("deno") or "deno", "jupyter", "--kernel", "--conn"),
        has_unix_sockets=False,
        interrupted_by_signal=False,
        setup=DENO_SETUP.read_text(),
        call=lambda verb, variables: (
            f"globalThis[Symbol.for('airlock')].{verb}({json.dumps(list(variables.items()))})"
        ),
    )


PYTHON = Language(
    "python",
    argv=_launcher("python"),
    has_unix_sockets=True,
    interrupted_by_signal=True,
    setup="",
    call=lambda verb, variables: python_call(verb, dict(variables)),
)
BASH = Language(
    "bash",
    argv=_launcher("bash"),
    has_unix_sockets=True,
    interrupted_by_signal=True,
    setup="",
    call=lambda verb, variables: json.dumps([verb, dict(variables)]),
)
LANGUAGES = {each.name: each for each in (PYTHON, _deno("javascript"), _deno("typescript"), BASH)}
ALIASES = {"": "python", "js": "javascript", "ts": "typescript"}


def language_named(given: str) -> Language:
    name = given.strip().lower()
    if language := LANGUAGES.get(ALIASES.get(name, name)):
        return language
    known = ", ".join(LANGUAGES)
    raise Refusal(400, f"there is no kernel for the language {given[:64]!a}; there are: {known}")
