"""A server that can reach nothing but the test's own hosts."""

import contextlib
import secrets
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .client import new_key
from .lab_guest import Guest
from .lab_network import SERVICE_ADDRESS, Namespace, join
from .lab_world import ADDRESSES, World
from .server import AIRLOCK, Server
from .waiting import guard


@dataclass
class Secret:
    id: str
    name: str
    value: str


def new_secret_value():
    """Its percent, JSON and two base64 forms all differ from it and from each other."""
    return f'{secrets.token_hex(10)}/+"?>?>?>{secrets.token_hex(10)}'


class Lab:
    """Use it only from a thread that is in `network`, as the `lab` fixture arranges."""

    def __init__(self, cleanup):
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        self.network = cleanup.enter_context(contextlib.closing(Namespace()))
        self.outside = cleanup.enter_context(contextlib.closing(Namespace()))
        join(self.network, self.outside, ADDRESSES.values())
        self.world = World(folder)
        cleanup.enter_context(self.world.running(self.outside))

        self.server = Server()
        self.api = self.server.api
        cleanup.callback(self._close_server)
        self.world.authority.cert_pem.write_to_path(folder / "ca.pem")
        (folder / "mirror.json").write_text('{"egress": {"allow": [{"domain": "pip.test"}]}}')
        self.flags = ["--pool", 1, "--dns", SERVICE_ADDRESS, "--upstream-ca", folder / "ca.pem"]
        self.flags += ["--egress-profile", f"mirror={folder / 'mirror.json'}"]
        with self.network.entered():
            self.server.start(*self.flags)
            self.shared = self.create()

    def _close_server(self):
        with self.network.entered():
            self.server.close()

    def create(self, **fields):
        guest = Guest(self.api, self.api.create(**fields).id)
        guest.install_roots(self.world.authority.cert_pem.bytes())
        return guest

    def sweep(self):
        """Deletes all sandboxes but the shared one."""
        self.api.delete_sandboxes({item["id"] for item in self.api.sandboxes()} - {self.shared.id})

    @contextlib.contextmanager
    def restarted(self, *more_flags):
        self.server.restart(*self.flags, *more_flags)
        try:
            yield
        finally:
            self.server.restart(*self.flags)

    def secret(self, **fields):
        name, value = f"TOKEN_{secrets.token_hex(4).upper()}", new_secret_value()
        body = {"provider": "local", "request_id": new_key(), "name": name, "value": value}
        stored = self.api.post("/v1/credential-references", body | fields).expect(201)
        return Secret(stored["credential_reference_id"], name, value)

    def rotate(self, secret):
        secret.value = new_secret_value()
        path = f"/v1/credential-references/{secret.id}"
        self.api.request("PUT", path, {"value": secret.value}).expect(200)

    def start_cli(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = {"AIRLOCK_STATE": str(self.server.state)}
        return subprocess.Popen([AIRLOCK, *arguments], env=env, text=True, **pipes)

    def cli(self, *arguments, data="", status=0, seconds=120):
        """The standard output of `airlock ARGUMENTS`."""
        with self.start_cli(*arguments) as process:
            try:
                out, err = process.communicate(data, timeout=guard(seconds))
            finally:
                process.kill()
        assert "Sanitizer" not in err, err
        assert process.returncode == status, out + err
        return out
