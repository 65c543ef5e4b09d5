"""Completion, with the Tab key in real shells, and the manual page."""

import contextlib
import http.server
import json
import os
import pty
import re
import select
import socket
import subprocess
import threading

import pytest

from support import AIRLOCK, guard, wait_until

# Each starts with a character of its own, and would make a file if a shell evaluated it.
ODD_NAMES = [
    "a `touch ran` $(touch ran)",
    "b'; touch ran; '",
    'c"; touch ran; " !! \\',
    "d (touch ran) * {x,y} >ran",
    "e:f=g näme",
    '"; touch ran; "',
]
UNUSABLE_NAMES = ["--force", "line\ntouch ran", "\x1b]0;title\x07", None]
SETUP = {
    "bash": (["bash", "--norc"], "source <(airlock completion bash)"),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -uD; source <(airlock completion zsh)"),
    "fish": (["fish", "--no-config", "--private"], "airlock completion fish | source"),
}
# Stands in for the program, and records the command lines that the shell runs.
RECORDER = f"""#!/bin/sh
case $1 in complet*) exec "{AIRLOCK}" "$@" ;; esac
printf '%s\\0' "$@" >"$HOME/draft" && mv "$HOME/draft" "$HOME/arguments"
"""


def airlock(*arguments, **variables):
    env = os.environ | {"AIRLOCK_COMPLETION_WAIT": str(guard())} | variables
    done = subprocess.run(
        [AIRLOCK, *arguments], env=env, capture_output=True, text=True, timeout=guard(), check=True
    )
    assert done.stderr == ""
    return done.stdout


def offers(*words, **variables):
    lines = airlock("complete-words", "words", *words, **variables).splitlines()
    return [line.split("\t")[0] for line in lines[1:]]


def listed_commands(*group):
    _, found, listed = airlock(*group, "--help").partition("Commands:\n")
    return [line.split()[0] for line in listed.split("\n\n")[0].splitlines()] if found else []


@pytest.fixture(scope="module")
def mock():
    """The variables for a server that lists sandboxes with those names."""
    names = enumerate(ODD_NAMES + UNUSABLE_NAMES)
    body = json.dumps({"data": [{"id": f"sbx_{i:020}", "name": name} for i, name in names]})

    class Mock(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield {"AIRLOCK_URL": f"http://127.0.0.1:{server.server_port}", "AIRLOCK_TOKEN": "unused"}
        server.shutdown()


@contextlib.contextmanager
def shell_on_terminal(name, home, variables):
    """Gives a function that types a line, and returns the arguments that the program got."""
    (home / "programs").mkdir()
    (home / "programs" / "airlock").write_text(RECORDER)
    (home / "programs" / "airlock").chmod(0o755)
    # Or fish would start to read every manual page, in the background.
    for folder in (".local/share", ".cache"):
        (home / folder / "fish" / "generated_completions").mkdir(parents=True)
    env = {
        "PATH": f"{home}/programs:{os.defpath}",
        "HOME": home,
        "TERM": "xterm",
        "LANG": "C.UTF-8",
    }
    env |= {"AIRLOCK_COMPLETION_WAIT": str(guard())} | variables
    command, setup = SETUP[name]
    outer, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    screen, record = bytearray(), home / "arguments"

    def recorded():
        while select.select([outer], [], [], 0)[0]:
            screen.extend(os.read(outer, 65536))
        return record.exists()

    def enter(keys):
        os.write(outer, keys.encode() + b"\n")
        try:
            wait_until(recorded, f"{name} to run {keys!r}")
        finally:
            print(screen.decode(errors="replace"))
            screen.clear()
        arguments = record.read_text().split("\0")[:-1]
        record.unlink()
        return arguments

    with subprocess.Popen(["setsid", "--ctty", *command], env=env, cwd=home, **streams) as shell:
        try:
            assert enter(f"{setup}; airlock ready") == ["ready"]
            yield enter
        finally:
            shell.kill()
            os.close(outer)
            os.close(inner)


@pytest.mark.parametrize("name", SETUP)
def test_tab_completes_in_a_real_shell(name, mock, tmp_path):
    (tmp_path / "my policy.json").touch()
    with shell_on_terminal(name, tmp_path, mock) as enter:
        assert enter("airlock checkp\tev\t--ke\t") == ["checkpoint", "every", "--keep"]
        assert enter("airlock run --policy my\t") == ["run", "--policy", "my policy.json"]
        assert enter("airlock run --policy=my\t") == ["run", "--policy=my policy.json"]
        assert enter("airlock cp my\t") == ["cp", "my policy.json"]
        assert enter("airlock cp x b\tpath") == ["cp", "x", f"{ODD_NAMES[1]}:path"]
        typed = "".join(f"{each[0]}\t" for each in ODD_NAMES[:5])
        assert enter(f"airlock rm {typed}") == ["rm", *ODD_NAMES[:5]]
        assert enter('airlock rm "\\"\t') == ["rm", ODD_NAMES[5]]
        assert enter("airlock rm 'b\t\"c\te:f=\ta\\ \t") == [
            "rm",
            *(ODD_NAMES[i] for i in (1, 2, 4, 0)),
        ]
        assert enter("airlock checkpoint rm --sandbox=d\t")[2:] == [f"--sandbox={ODD_NAMES[3]}"]
    assert not (tmp_path / "ran").exists()


def test_a_name_that_is_no_safe_word_gives_way_to_the_id(mock):
    ids = [f"{len(ODD_NAMES) + i:012}" for i in range(len(UNUSABLE_NAMES))]
    assert offers("stop", "", **mock) == ODD_NAMES + ids


def test_offers_follow_the_position_on_the_line(mock):
    assert offers("") == listed_commands()
    assert offers("orgs", "users", "") == listed_commands("org", "users")
    assert offers("help", "templ") == ["template"]
    assert offers("completion", "") == ["bash", "zsh", "fish"]
    usage = airlock("serve", "--help").split("Options:")[1].split("Examples:")[0]
    assert offers("serve", "--") == re.findall(r"^ +(?:-\w, )?(--[\w-]+)", usage, re.MULTILINE)
    assert offers("exec", "-qu", "root", "--json", "e", **mock) == [ODD_NAMES[4]]
    for words in (["exec", "-u", "e"], ["exec", "box", "e"], ["exec", "box", "ls", "--"]):
        assert offers(*words, **mock) == []


def test_names_come_from_a_real_server(server, sandbox):
    state = str(server.state)
    assert offers("shell", "--state", state, "share") == ["shared"]
    assert offers("shell", f"--state={state}", sandbox.id[:-1]) == [sandbox.id]
    assert offers("run", "-t", "see", AIRLOCK_STATE=state) == ["seed"]
    assert offers("pool", "set", "seed:", AIRLOCK_STATE=state) == ["seed:latest"]


def test_completion_starts_no_server_and_waits_for_none(tmp_path):
    state = tmp_path / "state"
    assert offers("run", "-t", "", AIRLOCK_STATE=str(state)) == []
    assert not state.exists()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(tmp_path / "local.sock"))
        silent.listen()
        variables = {"AIRLOCK_STATE": str(tmp_path), "AIRLOCK_COMPLETION_WAIT": "100ms"}
        assert airlock("complete-words", "words", "cp", "", **variables) == "files\n"


def test_the_manual_has_every_command_and_no_warning():
    shown = subprocess.run(
        ["man", "--warnings=w", "--local-file", "-"],
        input=airlock("manual"),
        env={"PATH": os.defpath, "LANG": "C.UTF-8", "MANWIDTH": "80"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    text = " ".join(shown.stdout.split())
    for command in set(listed_commands()) - {"help"}:
        assert f"\n   airlock {command}" in shown.stdout
    for command in (["serve"], ["run"], ["org", "users", "add"]):
        # Every line of the help, so examples too, with their quotes and dashes as a shell wants.
        for line in airlock(*command, "--help").replace("Usage: ", "").splitlines():
            if not line.endswith(":") and "--help" not in line:
                assert " ".join(line.split()) in text
