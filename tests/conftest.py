"""Fixtures. A new server must boot the template, so tests share one where they can."""

import contextlib
import os
import signal

import pytest

pytest.register_assert_rewrite("support")

from support import AIRLOCK, ROOT, RUNTIME, Sandbox, Server  # noqa: E402
from support.cluster import Cluster  # noqa: E402
from support.server import ON_CLUSTER  # noqa: E402

LOG_SECTION_SIZE = 3000
CLUSTER_TESTS = ROOT / "tests" / "cluster"
OTHER_SERVERS = {"new_server", "lab"}


def pytest_sessionstart():
    # Under nohup or in a background job these are ignored, which the CLI would inherit.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    if os.geteuid() != 0:
        pytest.exit("the end-to-end tests start real servers, which needs root: use ./check e2e")
    if not AIRLOCK.exists():
        pytest.exit(f"{AIRLOCK} is missing: use ./check e2e, or set AIRLOCK_BUILD")


def _fits_runtime(item):
    """A test that is about certain runtimes belongs to their passes alone."""
    mark = item.get_closest_marker("runtime")
    return not mark or RUNTIME in mark.args


def _choose_for_cluster(items):
    """
    All of tests/cluster, and the core tests. The others in their files count as slow, unless they
    would not use the cluster or cannot. Each group has one process, and so at most one cluster.
    """
    core_files = {item.path for item in items if item.get_closest_marker("core")}
    for item in items:
        marks, fixtures = {mark.name for mark in item.iter_markers()}, set(item.fixturenames)
        if item.path.is_relative_to(CLUSTER_TESTS):
            group = "cluster" if "shared_cluster" in fixtures else item.path.stem
        elif item.path not in core_files or marks & {"slow", "one_machine"}:
            continue
        elif "server" in fixtures and not fixtures & OTHER_SERVERS:
            variant = item.callspec.params.get("variant") if hasattr(item, "callspec") else None
            is_core = "core" in marks and variant in (None, "newest-sync")
            group = "core" if is_core else item.path.stem
            if not is_core:
                item.add_marker("slow")
        else:
            continue
        item.add_marker(pytest.mark.xdist_group(group))
        yield item


# Before `-m` and xdist read the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    chosen = set(filter(_fits_runtime, _choose_for_cluster(items) if ON_CLUSTER else items))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Shows the end of the servers' logs beside a failure."""
    report = yield
    if report.failed and report.when != "teardown":
        fixtures = item.funcargs.values()
        servers = [value for value in fixtures if isinstance(value, Server)]
        servers += getattr(item.funcargs.get("new_server"), "servers", [])
        servers += [item.funcargs["lab"].server] if "lab" in item.funcargs else []
        for cluster in {value for value in fixtures if isinstance(value, Cluster)}:
            servers += cluster.members
        for annex in getattr(item.funcargs.get("new_annex"), "annexes", []):
            servers += annex.members
        for server in servers:
            if server.log_path.exists():
                report.sections.append((f"{server.name} log", server.log[-LOG_SECTION_SIZE:]))
    return report


@pytest.fixture(scope="session")
def server():
    """The shared server. Never stop it."""
    kind = Cluster if ON_CLUSTER else Server
    with contextlib.closing(kind("--pool", 1, "--min-memory", 256)) as shared:
        shared.start()
        yield shared


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def sandbox(api):
    """A shared, running sandbox. Leave it running, and end the processes that you start in it."""
    return api.create(name="shared")


@pytest.fixture
def new_sandbox(api):
    """Makes running sandboxes on the shared server from create fields, and deletes them after."""
    ids = []

    def create(**fields):
        accepted = api.begin_create(**fields)
        ids.append(accepted["sandbox_id"])
        api.succeed(accepted)
        return Sandbox(api, accepted["sandbox_id"])

    yield create
    api.delete_sandboxes(ids)


@pytest.fixture
def sweep(api, sandbox):
    """Deletes whatever sandboxes and checkpoints the test adds to the shared server."""
    with api.sweeping():
        yield


@pytest.fixture
def new_server():
    """Starts private servers from `serve` flags, and removes them and their sandboxes after."""
    with contextlib.ExitStack() as cleanup:

        def start(*flags, shares_boots=True):
            private = cleanup.enter_context(contextlib.closing(Server(*flags)))
            private.shares_boots = shares_boots
            start.servers.append(private)
            private.start()
            return private

        start.servers = []
        yield start


@pytest.fixture(scope="session")
def shared_lab():
    # Imported late: only the lab needs more than pytest and the standard library.
    from support.lab import Lab

    with contextlib.ExitStack() as cleanup:
        yield Lab(cleanup)


@pytest.fixture
def lab(shared_lab):
    """Moves the test into the lab's network, and deletes the sandboxes that it adds there."""
    with shared_lab.network.entered():
        shared_lab.world.reset()
        yield shared_lab
        shared_lab.sweep()
        assert shared_lab.world.faults == []


@pytest.fixture
def world(lab):
    """The lab's hosts, with nothing recorded yet."""
    return lab.world


@pytest.fixture
def guest(lab):
    """The lab's shared sandbox. Set the policy that you need, and leave it running."""
    return lab.shared


@pytest.fixture(scope="session")
def shared_browser(shared_lab):
    from support.browser import Browser

    with shared_lab.network.entered():
        browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def console(shared_browser, lab):
    """The lab's console. A violation of its policy, an uncaught error or a stray request fails."""
    from support.browser import Console

    with shared_browser.driven(), contextlib.closing(Console(shared_browser, lab.api)) as opened:
        yield opened
