"""
Which public methods of the SDKs the tests have called: those of Sandbox, commands, files, pty and
git, of their handles and paginators, and those of Template that reach the server.
"""

import inspect
import re
import sys

JAVASCRIPT = "javascript"
JAVASCRIPT_CLASSES = r"Sandbox|Commands|Filesystem|Pty|Git|\w+Handle|(?!Secret)\w+Paginator"

# Each is (variant, class, method).
CALLED = set()


def note_call(variant, class_name, method):
    CALLED.add((variant, class_name, method))


def python_methods(sdk):
    package = f"{sdk.module.__name__}.sandbox_{'async' if sdk.is_async else 'sync'}."
    classes = {
        kind
        for name, module in list(sys.modules.items())
        if name.startswith(package)
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == name
    }
    bases = {base for kind in classes for base in kind.__mro__[1:]}
    methods = {
        (kind.__name__, name)
        for kind in classes - bases
        for name, _ in inspect.getmembers(kind, inspect.isroutine)
    }
    # What it inherits only writes a template's steps down.
    template = sdk.Template.raw
    methods |= {(template.__name__, name) for name in vars(template)}
    return {(kind, name) for kind, name in methods if not name.startswith("_")}


def javascript_methods(declarations, with_templates):
    """Only the package's TypeScript declarations tell what is private."""
    code = re.sub(r"/\*\*.*?\*/", "", declarations, flags=re.DOTALL)
    pattern = r"^declare (?:abstract )?class (\w+)(?:<.*?>)?(?: extends (\w+))?(.*?)^}"
    found = re.findall(pattern, code, re.MULTILINE | re.DOTALL)
    classes = {name: (base, body) for name, base, body in found}

    def methods(name):
        base, body = classes[name]
        own = re.findall(r"^  (?!constructor)((?:static )?\w+)[<(]", body, re.MULTILINE)
        return own + methods(base) if base else own

    wanted = [name for name in classes if re.fullmatch(JAVASCRIPT_CLASSES, name)]
    calls = {(name, method) for name in wanted for method in methods(name)}
    remote = [name for name in methods("TemplateBase") if re.match("static (?!to[A-Z])", name)]
    return calls | {("TemplateBase", name) for name in remote if with_templates}


def never_called(variant, methods):
    assert ("Commands", "run") in methods, "the package is laid out in a new way"
    return sorted(".".join(method) for method in methods if (variant, *method) not in CALLED)
