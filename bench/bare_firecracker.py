"""The floor under Firecracker, with the devices of src/node/vmm/firecracker.c."""

import contextlib
import http.client
import json
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import agent
from bare_vmm import AGENT_LINK_SETUP, TAPS, BareVmm, Clone, Gate, configure_links, running, warm_up

SOCKET = "api"
CONNECT_RETRY_S = 0.0005


class Api:
    def __init__(self, link: socket.socket, path: Path) -> None:
        deadline = time.monotonic() + agent.PATIENCE_S
        while link.connect_ex(str(path)):
            if time.monotonic() > deadline:
                raise TimeoutError("Firecracker did not open its socket")
            time.sleep(CONNECT_RETRY_S)
        link.settimeout(agent.PATIENCE_S)
        self._connection = http.client.HTTPConnection("localhost")
        self._connection.sock = link

    def call(self, method: str, path: str, **body: object) -> None:
        self._connection.request(method, path, json.dumps(body).encode())
        with self._connection.getresponse() as response:
            if response.status != http.HTTPStatus.NO_CONTENT:
                raise RuntimeError(f"{path}: {response.read().decode()}")


@contextlib.contextmanager
def firecracker(folder: Path, gate: Gate) -> Iterator[tuple[Clone, Api]]:
    program = os.environ.get("AIRLOCK_FIRECRACKER") or "firecracker"
    configure_links("".join(f"tuntap add {tap} mode tap\n" for tap in TAPS) + AGENT_LINK_SETUP)
    try:
        gate()
        with (
            running([program, "--api-sock", SOCKET, "--level", "Error"], folder, []) as clone,
            socket.socket(socket.AF_UNIX) as link,
        ):
            yield clone, Api(link, folder / SOCKET)
    finally:
        configure_links("".join(f"link delete {tap}\n" for tap in TAPS))


class BareFirecracker(BareVmm):
    def _add_devices(self, api: Api) -> None:
        for disk in ("rootfs", "disk", "modules"):
            writable = disk == "disk"
            drive = {"drive_id": disk, "path_on_host": disk, "is_root_device": False}
            cache = "Writeback" if writable else "Unsafe"
            api.call("PUT", f"/drives/{disk}", **drive, is_read_only=not writable, cache_type=cache)
        for tap, mac in TAPS.items():
            path = f"/network-interfaces/{tap}"
            api.call("PUT", path, iface_id=tap, host_dev_name=tap, guest_mac=mac)
        api.call("PUT", "/entropy")
        api.call("PUT", "/balloon", amount_mib=0, deflate_on_oom=False, free_page_reporting=True)

    def save_template(self, kernel_options: str) -> None:
        # Firecracker adds these by itself.
        options = [word for word in kernel_options.split() if not word.startswith("virtio_mmio.")]
        shape = {"vcpu_count": self.shape["vcpu"], "mem_size_mib": self.shape["memory_mib"]}
        files = {"kernel_image_path": "kernel", "initrd_path": "initramfs"}
        with firecracker(self.folder, lambda: None) as (_, api):
            api.call("PUT", "/machine-config", **shape, track_dirty_pages=True)
            api.call("PUT", "/boot-source", **files, boot_args=" ".join(options))
            self._add_devices(api)
            api.call("PUT", "/actions", action_type="InstanceStart")
            warm_up()
            api.call("PATCH", "/vm", state="Paused")
            saved = {"snapshot_path": "state", "mem_file_path": "memory"}
            api.call("PUT", "/snapshot/create", **saved, snapshot_type="Diff")

    @contextlib.contextmanager
    def restore(self, folder: Path, gate: Gate) -> Iterator[Clone]:
        with firecracker(folder, gate) as (clone, api):
            api.call(
                "PUT",
                "/snapshot/load",
                snapshot_path=str(self.folder / "state"),
                mem_backend={"backend_type": "File", "backend_path": str(self.folder / "memory")},
                track_dirty_pages=True,
                resume_vm=True,
            )
            yield clone
