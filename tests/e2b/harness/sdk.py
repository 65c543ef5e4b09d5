"""One blocking face for the sync and async APIs of both releases, which notes what was called."""

import asyncio
import contextlib
import functools
import inspect
import os
import threading

import pytest

from support.lab_network import inside

from . import releases
from .coverage import note_call

VARIANTS = ("newest-sync", "newest-async", "old-sync", "old-async")
URL_VARIABLES = ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL")
# The URLs take precedence. Were a client to ignore one, it would otherwise call E2B's own service.
NO_DOMAIN = {"E2B_DOMAIN": "airlock.invalid"}

# The clients keep threads of their own, which stay in the network where they began. So clients
# always work from this one, also while the test's thread is in the lab.
HOME_NETWORK = os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def client_variables(server):
    """What `airlock env` printed for E2B's clients."""
    variables = {name: value for name, value in server.env.items() if name.startswith("E2B_")}
    assert all(variables.get(name) for name in URL_VARIABLES), variables.keys()
    return variables


@contextlib.contextmanager
def client_environment(variables):
    """Meanwhile, clients in this process see these settings and none of the user's."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in (NO_DOMAIN | variables).items():
            patch.setenv(name, value)
        yield


@functools.cache
def _event_loop():
    """It keeps running between calls, as an application's would, so callbacks arrive any time."""
    loop = asyncio.new_event_loop()
    with inside(HOME_NETWORK):
        threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _is_client(value):
    """Whether it is an object or class of the SDK that does things, rather than holds data."""
    kind = value if inspect.isclass(value) else type(value)
    top, _, rest = kind.__module__.partition(".")
    return (
        top in ("e2b", releases.OLD_NAME)
        and not issubclass(kind, BaseException)
        and any(part.endswith(("_sync", "_async")) for part in rest.split("."))
    )


class Face:
    """Stands for one of the SDK's classes or objects, which is `raw`."""

    def __init__(self, sdk, raw):
        self._sdk = sdk
        self.raw = raw

    def __repr__(self):
        return f"Face({self.raw!r})"

    def __getattr__(self, name):
        value = getattr(self.raw, name)
        if not inspect.isroutine(value):
            return self._sdk.face(value)

        def method(*arguments, **options):
            kind = self.raw if inspect.isclass(self.raw) else type(self.raw)
            note_call(self._sdk.variant, kind.__name__, name)
            return self._sdk.call(value, *arguments, **options)

        return method

    def __enter__(self):
        return self._sdk.call(self.raw.__aenter__ if self._sdk.is_async else self.raw.__enter__)

    def __exit__(self, *failure):
        leave = self.raw.__aexit__ if self._sdk.is_async else self.raw.__exit__
        return self._sdk.call(leave, *failure)

    def __iter__(self):
        if not self._sdk.is_async:
            yield from self.raw
            return
        items, end = aiter(self.raw), object()
        while (item := self._sdk.call(anext, items, end)) is not end:
            yield item


class Sdk:
    """
    The package's names, for one variant: `sdk.Sandbox` is its Sandbox or its AsyncSandbox, and
    `sdk.NotFoundException` its exception. Every call blocks until it has its result.
    """

    def __init__(self, variant):
        self.variant = variant
        self.is_newest = variant.startswith("newest-")
        self.is_async = variant.endswith("-async")
        self.module = releases.newest() if self.is_newest else releases.old()

    def __getattr__(self, name):
        twin = getattr(self.module, f"Async{name}", None) if self.is_async else None
        return self.face(twin or getattr(self.module, name))

    def face(self, value):
        if isinstance(value, list):
            return [self.face(item) for item in value]
        return Face(self, value) if _is_client(value) or hasattr(value, "__anext__") else value

    def call(self, function, /, *arguments, **options):
        """Calls it where the variant's code must run, and awaits its result if that is needed."""
        arguments = [item.raw if isinstance(item, Face) else item for item in arguments]
        if not self.is_async:
            with inside(HOME_NETWORK):
                return self.face(function(*arguments, **options))

        async def run():
            result = function(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return self.face(asyncio.run_coroutine_threadsafe(run(), _event_loop()).result())

    @contextlib.contextmanager
    def factory(self):
        """Gives `Sandbox.create`, and kills afterwards what that made."""
        with contextlib.ExitStack() as cleanup:

            def create(*arguments, **options):
                made = self.Sandbox.create(*arguments, **options)
                cleanup.callback(self.call, made.raw.kill)
                return made

            yield create
