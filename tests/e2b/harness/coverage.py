"""Which public methods of the Python SDK the tests have called."""

import inspect
import sys

# Each is (variant, class, method).
CALLED = set()


def note_call(variant, class_name, method):
    CALLED.add((variant, class_name, method))


def _public_methods(sdk):
    """Of Sandbox, commands, files, pty and git, and of their handles and paginators."""
    package = f"{sdk.module.__name__}.sandbox_{'async' if sdk.is_async else 'sync'}."
    classes = {
        kind
        for name, module in list(sys.modules.items())
        if name.startswith(package)
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == name
    }
    bases = {base for kind in classes for base in kind.__mro__[1:]}
    return {
        (kind.__name__, name)
        for kind in classes - bases
        for name, _ in inspect.getmembers(kind, inspect.isroutine)
        if not name.startswith("_")
    }


def never_called(sdk):
    methods = _public_methods(sdk)
    assert ("Commands", "run") in methods, "the package is laid out in a new way"
    return sorted(".".join(method) for method in methods if (sdk.variant, *method) not in CALLED)
