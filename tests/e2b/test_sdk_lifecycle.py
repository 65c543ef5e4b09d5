"""Creating, connecting to, pausing and ending sandboxes, by E2B's Python SDK."""

from datetime import UTC, datetime, timedelta

import pytest

from support import new_key, wait_until

HOUR = 3600
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
UNKNOWN_ID = "0" * 32


def state(box):
    return box.get_info().state.value


def hours_left(box):
    return round((box.get_info().end_at - datetime.now(UTC)) / timedelta(hours=1))


def output(box, command):
    return box.commands.run(command).stdout.strip()


def is_listed(sdk, box):
    return box.sandbox_id in [item.sandbox_id for item in sdk.Sandbox.list().next_items()]


@pytest.mark.core
def test_a_sandbox_from_its_create_to_its_kill(sdk, new_box):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    with new_box(timeout=2 * HOUR, metadata={"job": "é 1"}, envs={"COLOUR": "red"}) as box:
        info = sdk.Sandbox.get_info(box.sandbox_id)
        assert (info.sandbox_id, info.template_id, info.name) == (box.sandbox_id, "base", "base")
        assert (info.state.value, info.metadata) == ("running", {"job": "é 1"})
        assert (info.cpu_count, info.memory_mb, info.volume_mounts) == (1, 512, [])
        assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("kill", False)
        assert before <= info.started_at <= datetime.now(UTC)
        assert box.get_host(3000) == f"3000-{box.sandbox_id}.{info.sandbox_domain}"
        assert box.is_running()
        assert output(sdk.Sandbox.connect(box.sandbox_id), "echo $COLOUR") == "red"

        assert hours_left(box) == 2
        box.connect(timeout=3 * HOUR)
        assert hours_left(box) == 3
        box.set_timeout(HOUR)
        assert hours_left(box) == 1
        sdk.Sandbox.set_timeout(box.sandbox_id, 4 * HOUR)
        assert hours_left(box) == 4
    assert not box.is_running()
    assert not box.kill()


@pytest.mark.parametrize("sandbox_id", [UNKNOWN_ID, "nonsense"])
def test_an_unknown_sandbox_is_not_found(sdk, sandbox_id):
    assert not sdk.Sandbox.kill(sandbox_id)
    calls = ["connect", "get_info", "pause", "beta_pause", "create_snapshot"]
    for name in calls + ["fork"] * sdk.is_newest:
        with pytest.raises(sdk.SandboxNotFoundException):
            getattr(sdk.Sandbox, name)(sandbox_id)
    with pytest.raises(sdk.SandboxNotFoundException):
        sdk.Sandbox.set_timeout(sandbox_id, 1)
    with pytest.raises(sdk.SandboxException, match="not found"):
        sdk.Sandbox.get_metrics(sandbox_id)


def test_a_refused_create_says_why(sdk, new_box):
    with pytest.raises(sdk.AuthenticationException, match="airlock env"):
        new_box(api_key="e2b_" + "0" * 40)
    for options, message in [
        ({"template": "no-such"}, "404: template 'no-such' not found"),
        ({"template": "base:v9"}, "404: template base has no tag v9"),
        ({"timeout": -1}, "400: timeout must be whole seconds"),
        ({"envs": {"A=B": "c"}}, "400: a key of envVars"),
        ({"volume_mounts": {"/data": "mine"}}, "501: a volume .* is not supported"),
        ({"mcp": {"example": {}}}, "501: the MCP gateway .* is not supported"),
    ]:
        with pytest.raises(sdk.SandboxException, match=message):
            new_box(**options)


def test_there_is_no_mcp_gateway(sdk, box):
    assert box.get_mcp_url() == f"https://{box.get_host(50005)}/mcp"
    with pytest.raises(sdk.NotFoundException):
        box.get_mcp_token()


@pytest.mark.slow_repeats
@pytest.mark.core
def test_a_pause_lifts_the_timeout_and_connect_sets_it_anew(sdk, new_box):
    box = new_box(timeout=3 * HOUR)
    first, second = box.pause(), box.beta_pause()
    assert not sdk.is_newest or (first, second) == (True, False)
    assert (state(box), box.is_running(), hours_left(box)) == ("paused", False, 0)
    with pytest.raises(sdk.SandboxNotFoundException):
        box.set_timeout(HOUR)
    with pytest.raises(sdk.SandboxException):
        box.commands.run("true")

    sdk.Sandbox.connect(box.sandbox_id, timeout=HOUR)
    assert (state(box), box.is_running(), hours_left(box)) == ("running", True, 1)
    sdk.Sandbox.pause(box.sandbox_id)
    assert box.kill()
    assert not is_listed(sdk, box)


@pytest.mark.once
@pytest.mark.slow
def test_ten_pauses_keep_unsynced_lines_and_a_process(new_box):
    box = new_box()
    sandbox_id = box.sandbox_id
    writer = box.commands.run("exec cat >> lines", background=True, stdin=True, timeout=0)
    wait_until(lambda: box.files.exists("lines"), "the writer's start")
    lines = ""
    for number in range(10):
        lines += f"{number}\n"
        box.commands.send_stdin(writer.pid, f"{number}\n")
        wait_until(lambda lines=lines: box.files.read("lines") == lines, f"line {number}")
        assert box.pause()
        box.connect()
        assert box.files.read("lines") == lines
    assert box.sandbox_id == sandbox_id
    assert [process.pid for process in box.commands.list()] == [writer.pid]


def test_the_timeout_kills(sdk, new_box):
    box = new_box(timeout=1)
    wait_until(lambda: not box.is_running(), "the timeout")
    with pytest.raises(sdk.SandboxNotFoundException):
        box.get_info()
    assert not is_listed(sdk, box)


@pytest.mark.slow_repeats
def test_the_timeout_pauses_and_traffic_resumes(new_box):
    box = new_box(timeout=2 * HOUR, lifecycle={"on_timeout": "pause", "auto_resume": True})
    box.files.write("late", "just in time")
    box.set_timeout(0)
    wait_until(lambda: state(box) == "paused", "the timeout")
    lifecycle = box.get_info().lifecycle
    assert (lifecycle["on_timeout"], lifecycle["auto_resume"]) == ("pause", True)
    assert box.files.read("late") == "just in time"
    assert (state(box), hours_left(box)) == ("running", 2)


@pytest.mark.variants("old-sync", "old-async")
def test_beta_create_pauses_on_timeout(sdk):
    with sdk.Sandbox.beta_create(timeout=1, auto_pause=True) as box:
        wait_until(lambda: state(box) == "paused", "the timeout")
        assert not box.is_running()


@pytest.mark.once
@pytest.mark.slow
def test_a_timeout_without_memory_keeps_a_file_written_just_before(new_box):
    box = new_box(lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}})
    boot_id = output(box, f"{BOOT_ID} | tee late")
    box.set_timeout(0)
    wait_until(lambda: state(box) == "paused", "the timeout")
    box.connect()
    kept, present = output(box, f"cat late; {BOOT_ID}").split()
    assert kept == boot_id != present


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize("dropped_by", ["pause", "connect"])
def test_a_reboot_keeps_the_disk_and_may_change_the_size(sdk, new_box, dropped_by):
    box = new_box()
    boot_id = output(box, f"{BOOT_ID} | tee late")
    box.pause(mode="filesystem" if dropped_by == "pause" else "full", strict=True)
    if dropped_by == "connect":
        with pytest.raises(sdk.SandboxException, match=r"501: .* without a reboot"):
            box.connect(on_resume={"memory_mb": 384})
    action = "reboot" if dropped_by == "connect" else "restore"
    box.connect(on_resume={"action": action, "memory_mb": 384})
    kept, present = output(box, f"cat late; {BOOT_ID}").split()
    assert kept == boot_id != present
    assert box.get_info().memory_mb == 384


@pytest.mark.newest
@pytest.mark.slow_repeats
def test_paused_retention(sdk, new_box):
    box = new_box(lifecycle={"paused_retention": 2 * HOUR})
    assert box.get_info().lifecycle["paused_retention"] == 2 * HOUR
    assert box.get_info().paused_expires_at is None
    box.pause()
    info = box.get_info()
    assert info.paused_expires_at - info.end_at == timedelta(hours=2)
    with pytest.raises(sdk.SandboxException, match="at least 3600"):
        box.set_paused_retention(60)
    box.set_paused_retention(None)
    assert box.get_info().paused_expires_at is None


@pytest.mark.newest
def test_a_create_with_a_key_is_made_once(sdk, new_box):
    key = new_key()
    box = new_box(idempotency_key=key)
    assert new_box(idempotency_key=key).sandbox_id == box.sandbox_id
    with pytest.raises(sdk.SandboxException, match=r"409: .* different request"):
        new_box(idempotency_key=key, timeout=5)
    with pytest.raises(sdk.SandboxException, match="400: cpuCount must be from 1"):
        new_box(cpu_count=1000)


def test_metrics_show_a_busy_guest(sdk, box):
    box.commands.run("head -c 100000 /dev/zero > cached")
    start = datetime.now(UTC)
    busy = box.commands.run("while :; do :; done", background=True)
    try:
        wait_until(lambda: box.get_metrics(start=start)[-1].cpu_used_pct > 20, "a busy sample")
    finally:
        busy.kill()
    series = sdk.Sandbox.get_metrics(box.sandbox_id, start=start, end=datetime.now(UTC))
    assert [item.timestamp for item in series] == sorted({item.timestamp for item in series})
    for item in series:
        assert item.cpu_count == 1
        assert item.cpu_used_pct <= 100
        assert 0 < item.mem_used < item.mem_total <= 512 << 20
        assert not sdk.is_newest or 0 < item.mem_cache < item.mem_total
        assert 0 < item.disk_used < item.disk_total
    long_ago = start - timedelta(days=1)
    assert box.get_metrics(start=long_ago, end=long_ago) == []
