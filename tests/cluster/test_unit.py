"""The systemd unit, as systemd itself reads it."""

import re
import subprocess

from support import AIRLOCK, ROOT, guard

FOLDER = ROOT / "deploy" / "systemd"
INSTALLED_PROGRAM = "/usr/local/bin/airlock"


def complaints(text, folder):
    """A setting that systemd does not know is only a warning, with no bearing on its status."""
    unit = folder / "airlock.service"
    unit.write_text(text.replace(INSTALLED_PROGRAM, str(AIRLOCK)))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", "--man=no", unit]
    done = subprocess.run(command, capture_output=True, text=True, timeout=guard(), check=False)
    return done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]


def test_systemd_accepts_every_setting(tmp_path):
    text = (FOLDER / "airlock.service").read_text()
    assert complaints(text, tmp_path) == (0, [])
    _, lines = complaints(text.replace("KillMode=", "KilMode="), tmp_path)
    assert "KilMode" in "".join(lines)


def test_wrong_flags_end_the_restarts():
    status = subprocess.run([AIRLOCK, "serve", "--no-such"], capture_output=True, check=False)
    lines = (FOLDER / "airlock.service").read_text().splitlines()
    assert f"RestartPreventExitStatus={status.returncode}" in lines


def test_the_example_has_only_flags_that_exist():
    flags = re.findall(r"--[a-z-]+", (FOLDER / "airlock.env").read_text())
    usage = subprocess.check_output([AIRLOCK, "serve", "--help"], text=True)
    assert flags
    assert set(flags) <= set(re.findall(r"--[a-z-]+", usage))
