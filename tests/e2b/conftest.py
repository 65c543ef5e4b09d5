"""Fixtures that point E2B's clients at our servers, and the check that every method was called."""

import contextlib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

pytest.register_assert_rewrite("harness")

from harness import coverage  # noqa: E402
from harness.node import PACKAGES  # noqa: E402
from harness.sdk import (  # noqa: E402
    HOME_NETWORK,
    URL_VARIABLES,
    VARIANTS,
    Sdk,
    client_environment,
    client_variables,
)
from support.relay import relay  # noqa: E402
from support.server import ON_CLUSTER  # noqa: E402

HERE = Path(__file__).parent
SHARED_SECONDS = 3600
# The variants that a run of this whole folder must cover, by its `-m`.
MUST_COVER = {"": VARIANTS, "slow or e2b": VARIANTS, "not slow": VARIANTS[:1]}


def pytest_generate_tests(metafunc):
    if "variant" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker
    names = marker("variants").args if marker("variants") else VARIANTS
    assert set(names) <= set(VARIANTS)
    if marker("newest"):
        names = [name for name in names if name.startswith("newest-")]
    if marker("once"):
        names = names[:1]
    marks = [pytest.mark.slow] if marker("slow_repeats") else []
    repeats = [pytest.param(name, marks=marks) for name in names[1:]]
    metafunc.parametrize("variant", [names[0], *repeats])


def pytest_itemcollected(item):
    item.add_marker("e2b")


def _variants_to_cover(config):
    start = config.rootpath if config.args_source.name == "TESTPATHS" else Path.cwd()
    whole = any(HERE.is_relative_to((start / argument).resolve()) for argument in config.args)
    narrowing = ("keyword", "deselect", "ignore", "ignore_glob", "collectonly", "setuponly")
    if ON_CLUSTER or not whole or any(config.getoption(name) for name in narrowing):
        return ()
    variants = MUST_COVER.get(config.getoption("markexpr"))
    return (*variants, coverage.JAVASCRIPT) if variants else ()


def _public_methods(variant, with_slow):
    if variant == coverage.JAVASCRIPT:
        declarations = (PACKAGES / "e2b/dist/index.d.ts").read_text()
        return coverage.javascript_methods(declarations, with_templates=with_slow)
    return coverage.python_methods(Sdk(variant))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    coverage.CALLED.update(map(tuple, getattr(node, "workeroutput", {}).get("sdk_calls", [])))


def pytest_sessionfinish(session, exitstatus):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["sdk_calls"] = list(coverage.CALLED)
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    with_slow = config.getoption("markexpr") != "not slow"
    for variant in _variants_to_cover(config):
        if missing := coverage.never_called(variant, _public_methods(variant, with_slow)):
            reporter.write_line(f"\nFAILED: no test called on {variant}: {', '.join(missing)}")
            session.exitstatus = exitstatus or pytest.ExitCode.TESTS_FAILED
        else:
            reporter.write_line(f"\nEvery public method of the SDK was called on {variant}.")


@pytest.fixture(autouse=True)
def use_server():
    """Points the clients at another server for the rest of the test. Before that, at none."""
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(client_environment({}))

        def use(server, **overrides):
            cleanup.enter_context(client_environment(client_variables(server) | overrides))

        yield use


@pytest.fixture
def sdk(variant, server, use_server):
    """Each variant of the Python SDK in turn, pointed at the shared server."""
    use_server(server)
    return Sdk(variant)


@pytest.fixture(scope="module")
def shared_box_id(server):
    plain = Sdk(VARIANTS[0])
    with client_environment(client_variables(server)):
        made = plain.call(
            plain.module.Sandbox.create, timeout=SHARED_SECONDS, allow_internet_access=False
        ).raw
    yield made.sandbox_id
    plain.call(made.kill)


@pytest.fixture
def box(sdk, shared_box_id):
    """A running sandbox with no way out, which all of a file's tests share. End what you start."""
    return sdk.call(sdk.Sandbox.raw.connect, shared_box_id)


@pytest.fixture
def new_box(sdk):
    """`Sandbox.create`, whose sandboxes are killed after the test."""
    with sdk.factory() as create:
        yield create


@pytest.fixture
def lab_sdk(variant, lab, use_server):
    """Like `sdk`, for the lab's server. The lab deletes the sandboxes that the test adds."""
    with contextlib.ExitStack() as cleanup:

        def relayed(name):
            port = cleanup.enter_context(
                relay(HOME_NETWORK, lab.network.fd, lambda: lab.server.env[name])
            )
            return urlsplit(lab.server.env[name])._replace(netloc=f"127.0.0.1:{port}").geturl()

        use_server(lab.server, **{name: relayed(name) for name in URL_VARIABLES})
        yield Sdk(variant)
