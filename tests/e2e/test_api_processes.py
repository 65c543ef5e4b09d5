"""Processes, signals and exec."""

import base64
import http.client
import json
import signal
import time

import pytest

from support import output_of, wait_until
from support.shapes import seconds

EXEC_OUTPUT_LIMIT = 4 * 1024 * 1024


def start(sandbox, *argv, **fields):
    command = sandbox.command(*argv, **fields)
    with command.attach() as stream:
        stream.until("process_started")
    return command


@pytest.mark.core
def test_a_process_before_and_after_its_exit(sandbox):
    command = start(sandbox, "sleep", "999", cwd="/tmp", user="root")
    running = command.process()
    assert running == {
        "process_id": command.id,
        "pid": running["pid"],
        "command": ["sleep", "999"],
        "cwd": "/tmp",
        "user": "root",
        "tag": None,
    }
    assert sandbox.sh(f"cat /proc/{running['pid']}/comm") == "sleep"
    assert running in sandbox.processes()

    command.signal(signal.SIGTERM)
    ended = command.wait_for_exit()
    assert seconds(ended.pop("ended_at")) == pytest.approx(time.time(), abs=60)
    exit_ = {"state": "exited", "exit_code": 143, "exit_status": "signaled", "signal": 15}
    assert ended == running | exit_
    assert command.id not in [process["process_id"] for process in sandbox.processes()]
    exited = command.attach().rest()[-2]
    assert (exited["exit_code"], exited["status"]) == (143, "signaled")


def test_processes_are_paged_by_ascending_id(api, new_sandbox):
    sandbox = new_sandbox()
    commands = [sandbox.command("sleep", "999") for _ in range(5)]
    for command in reversed(commands):
        command.attach().close()
    pages = list(api.pages(f"{sandbox.path}/processes", limit=2))
    assert [len(page) for page in pages] == [2, 2, 1]
    listed = [process["process_id"] for page in pages for process in page]
    assert listed == sorted(command.id for command in commands)

    cursor = api.get(f"{sandbox.path}/processes?limit=1").expect(200)["next_cursor"]
    api.get(f"/v1/sandboxes?cursor={cursor}").expect_error(400, "invalid_request")


@pytest.mark.core
def test_a_signal_can_be_caught_and_a_kill_cannot(api, sandbox):
    script = "trap 'echo caught' USR1 TERM; echo ready; while :; do sleep 0.1; done"
    command = sandbox.command("sh", "-c", script)
    with command.attach() as stream:
        stream.until_output(b"ready")
        for number in (signal.SIGUSR1, signal.SIGTERM):
            # These routes ignore the key, so the second signal is sent too.
            api.post(f"{command.process_path}:signal", {"signal": number}, key="same").expect(200)
            stream.until_output(b"caught")
        command.kill()
        exited = stream.until("process_exited")[-1]
    assert (exited["exit_code"], exited["status"]) == (137, "signaled")
    assert "cause" not in exited


def test_bad_signals_and_process_ids(api, sandbox):
    command = start(sandbox, "sleep", "999")
    for body in ({}, {"signal": 0}, {"signal": 65}, {"signal": -9}):
        api.post(f"{command.process_path}:signal", body).expect_error(400, "invalid_request")
    api.post(f"{command.process_path}:explode").expect_error(400, "invalid_request")
    command.signal(64)
    assert command.wait_for_exit()["exit_code"] == 128 + 64

    processes = f"{sandbox.path}/processes"
    api.get(f"{processes}/{'p' * 128}").expect_error(404, "not_found")
    api.post(f"{processes}/1:kill").expect_error(404, "not_found")
    api.post(f"{processes}/1:signal", {"signal": 9}).expect_error(404, "not_found")
    for bad in ("p" * 129, "a%00b"):
        api.get(f"{processes}/{bad}").expect_error(400, "invalid_request")


def test_a_sandbox_knows_only_its_own_processes(api, sandbox, new_sandbox):
    command = start(sandbox, "sleep", "999")
    elsewhere = f"{new_sandbox().path}/processes/{command.id}"
    api.get(elsewhere).expect_error(404, "not_found")
    api.post(f"{elsewhere}:kill").expect_error(404, "not_found")
    assert "state" not in command.process()
    command.kill()


@pytest.mark.smoke
@pytest.mark.core
def test_exec_returns_plain_json(api, sandbox):
    body = {"command": ["sh", "-c", r"cat; printf 'a\377b' >&2; exit 7"], "input": "é\0€\n"}
    result = api.post(f"{sandbox.path}/exec", body).expect(200)
    process = api.get(f"{sandbox.path}/processes/{result.pop('process_id')}").expect(200)
    assert (process["exit_code"], process["exit_status"]) == (7, "exited")
    assert "signal" not in process
    assert result == {
        "exit_code": 7,
        "status": "exited",
        "stdout": "é\0€\n",
        "stderr": "a\ufffdb",
        "output_truncated": False,
    }


@pytest.mark.core
def test_exec_carries_more_input_than_a_pipe_holds(sandbox):
    data = bytes(range(256)) * 4096
    encoded = base64.b64encode(data).decode()
    assert sandbox.exec("cat", input_base64=encoded).stdout == data
    unread = sandbox.exec("true", input_base64=encoded)
    assert (unread.exit_code, unread.status) == (0, "exited")


def test_exec_bounds_its_output(sandbox):
    result = sandbox.exec("sh", "-c", f"head -c {EXEC_OUTPUT_LIMIT + 1} /dev/zero; echo end >&2")
    assert (len(result.stdout), result.stderr) == (EXEC_OUTPUT_LIMIT, b"end\n")
    assert (result.exit_code, result.json["output_truncated"]) == (0, True)


@pytest.mark.parametrize(
    "fields",
    [
        {"input": "a", "input_base64": "YQ=="},
        {"input_base64": "not base64"},
        {"input": 7},
        {"encoding": "latin1"},
        {"pty": {"cols": 80, "rows": 24}},
    ],
    ids=repr,
)
def test_bad_exec_fields(api, sandbox, fields):
    response = api.post(f"{sandbox.path}/exec", {"command": ["true"]} | fields)
    assert response.status in {400, 422}
    assert (
        next(iter(fields)) in response.expect_error(response.status, "invalid_request")["message"]
    )


@pytest.mark.core
def test_an_abandoned_exec_is_killed(api, sandbox):
    argv = ["sleep", "998"]

    def is_running():
        return argv in [process["command"] for process in sandbox.processes()]

    connection = http.client.HTTPConnection(api.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    connection.request("POST", f"{sandbox.path}/exec", json.dumps({"command": argv}), headers)
    wait_until(is_running, "the command to start")
    connection.close()
    wait_until(lambda: not is_running(), "the command to be killed")


def test_environment_folder_and_user(new_sandbox):
    sandbox = new_sandbox(env={"A": "sandbox", "B": "sandbox"})
    odd = "two words, 'quotes', $HOME, é and\na line"
    command = sandbox.command("printenv", "A", "B", "C", env={"B": "command", "C": odd})
    assert output_of(command.attach().rest()).decode() == f"sandbox\ncommand\n{odd}\n"
    assert sandbox.exec("printf", "[%s]", odd, "", "*").stdout.decode() == f"[{odd}][][*]"

    whoami = "echo $(id -un) $USER $HOME $PWD"
    assert sandbox.sh(f"mkdir sub; {whoami}") == "user user /home/user /home/user"
    assert sandbox.sh(whoami, user="root") == "root root /root /root"
    assert sandbox.sh("pwd", cwd="sub") == "/home/user/sub"
    assert sandbox.sh("pwd", cwd="/usr/lib") == "/usr/lib"
