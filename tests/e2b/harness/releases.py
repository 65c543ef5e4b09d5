"""Two releases of the `e2b` package in one process, both exactly as published."""

import builtins
import functools
import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path

OLD_FOLDER = Path(sys.prefix) / "e2b-old"
OLD_NAME = "e2b_old"


def _renamed(name, old, new):
    top, dot, rest = name.partition(".")
    return new + dot + rest if top == old else name


def _import_within_old(name, module_globals=None, module_locals=None, fromlist=(), level=0):
    name = name if level else _renamed(name, "e2b", OLD_NAME)
    return builtins.__import__(name, module_globals, module_locals, fromlist, level)


class _OldLoader(importlib.machinery.SourceFileLoader):
    """In its modules, `import e2b` means the old release."""

    def exec_module(self, module):
        module.__builtins__ = vars(builtins) | {"__import__": _import_within_old}
        super().exec_module(module)


class _OldFinder:
    @staticmethod
    def find_spec(name, _path, _target=None):
        if name.partition(".")[0] != OLD_NAME:
            return None
        path = OLD_FOLDER.joinpath(*_renamed(name, OLD_NAME, "e2b").split("."))
        source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if source.exists():
            loader = _OldLoader(name, str(source))
            return importlib.util.spec_from_file_location(name, source, loader=loader)
        return None  # a folder without __init__.py is left to the usual finder


@functools.cache
def newest():
    return importlib.import_module("e2b")


@functools.cache
def old():
    assert OLD_FOLDER.is_dir(), f"{OLD_FOLDER} is missing: use ./check e2e"
    sys.meta_path.insert(0, _OldFinder)
    # While it loads, it looks up its own version, and imports `e2b_connect` from beside it.
    sys.path.insert(0, str(OLD_FOLDER))
    try:
        return importlib.import_module(OLD_NAME)
    finally:
        sys.path.remove(str(OLD_FOLDER))
