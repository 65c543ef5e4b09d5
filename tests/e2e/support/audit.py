"""Holding what is on the host against a server's records."""

import contextlib
import glob
import os
from pathlib import Path

from .contents import SMALL
from .jails import all_processes, kill_and_wait, query
from .waiting import wait_until

LIVE_STATES = ("running", "paused")
RESTING_STATES = ("suspended", "stopped", "failed")
# What a machine without a VM may keep.
RESTING_FILES = {"manifest.json", "disk", "memory", "snapshot", "decisions", "exit"}


def processes_of(server, name):
    """
    Its wardens or gateways as (machine, Process), also those that no record knows: each has a
    file of its machine as standard error.
    """
    found = []
    for process in all_processes():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            notes = Path(os.readlink(process.path / "fd/2"))
            if notes.is_relative_to(server.state) and process.status["Name"] == f"airlock-{name}":
                found.append((notes.parent.name, process))
    return found


def kill_jails(server):
    """With the server dead, nobody notes why they ended: the next one sees a rebooted host."""
    assert not server.process
    names = ("warden", "gateway", "dialler")
    kill_and_wait(*(process for name in names for _, process in processes_of(server, name)))


def findings(server):
    """Each difference between the host and the records, as {what: (found, wanted)}."""
    sandboxes = query(server, "SELECT state, machine_id, memory_mib, forget_at FROM sandboxes")
    checkpoints = query(server, "SELECT state, machine_id FROM checkpoints")
    live = sorted(machine for state, machine, *_ in sandboxes if state in LIVE_STATES)
    named = {row[1] for row in sandboxes + checkpoints} - {""}
    info = server.api.info()
    pool_size = info["pool"]["target"]
    pooled = set(os.listdir(server.state / "jails")) - named if pool_size else set()
    live, named = sorted([*live, *pooled]), named | pooled
    machines = server.state / "data" / "machines"
    folders = set(os.listdir(machines))
    # Unlike Path.glob, this one passes over a folder that is being removed.
    entries = glob.glob("*/*", root_dir=machines, include_hidden=True)
    files = {name for name in entries if not (machines / name).is_dir()}
    wardens = processes_of(server, "warden")
    pairs = {
        "unfinished operations": (
            query(server, "SELECT verb, state FROM operations WHERE completed_at = 0"),
            [],
        ),
        "sandboxes between states": (
            [state for state, *_ in sandboxes if state not in LIVE_STATES + RESTING_STATES],
            [],
        ),
        "unready checkpoints": ([state for state, _ in checkpoints if state != "ready"], []),
        "pooled VMs, and ready ones": ((len(pooled), info["pool"]["ready"]), (pool_size,) * 2),
        "machine folders": (folders, named),
        "files left over": (
            [
                file
                for file in files
                if file.split("/")[1] not in RESTING_FILES
                and (file.split("/")[0] not in live or file.endswith((".new", ".spent")))
            ],
            [],
        ),
        "sandboxes with a snapshot": (
            {row[1] for row in sandboxes if f"{row[1]}/snapshot" in files and row[0] != "failed"},
            {machine for state, machine, *_ in sandboxes if state == "suspended"},
        ),
        "jail records": (sorted(os.listdir(server.state / "jails")), live),
        "wardens": (sorted(machine for machine, _ in wardens), live),
        "VMMs": (sorted(machine for machine, warden in wardens for _ in warden.children), live),
        "gateways": (sorted(machine for machine, _ in processes_of(server, "gateway")), live),
        "quota": (
            query(server, "SELECT sum(sandbox_count) FROM orgs")[0][0],
            sum(not forget_at for *_, forget_at in sandboxes),
        ),
    }
    found = {what: pair for what, pair in pairs.items() if pair[0] != pair[1]}
    reserved = info["memory"]["reserved_mib"]
    promised = sum(mib for state, _, mib, _ in sandboxes if state in LIVE_STATES)
    if reserved < promised:
        found["reserved memory"] = (reserved, f"at least {promised}")
    # The copy of a template's memory that was used last stays.
    if not live and reserved not in [0, SMALL["memory_mib"], *shapes_of(server)]:
        found["reserved memory"] = (reserved, "none, or one template's")
    return found


def shapes_of(server):
    """The memory of each booted template, in MiB."""
    return [path.stat().st_size >> 20 for path in server.state.glob("data/bases/*/memory")]


def audit(server):
    """Waits for the server to come to rest. Nothing may then be missing, doubled or left over."""
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not findings(server), "the host to match the records")
        return
    found = findings(server)
    assert not found, "\n".join(f"{what}: {a}, not {b}" for what, (a, b) in found.items())


def checkpoints_of(api):
    return [item for page in api.pages("/v1/snapshots") for item in page]


def delete_all(api, but=()):
    """All checkpoints, and all sandboxes but those with these ids."""
    api.delete_sandboxes([item["id"] for item in api.sandboxes() if item["id"] not in but])
    for item in checkpoints_of(api):
        api.delete_snapshot(item["id"])


def empty_and_audit(server):
    """For a server without pools."""
    api = server.api
    delete_all(api)
    audit(server)
    assert api.sandboxes() == checkpoints_of(api) == []
    assert os.listdir(server.state / "data" / "machines") == []
