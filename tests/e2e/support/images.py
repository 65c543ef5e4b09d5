"""Container images made by umoci and skopeo, and templates made from them."""

import functools
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .client import REQUEST_GUARD
from .server import ROOT
from .waiting import guard, wait_until

MUSL_LOADER = "lib/ld-musl-x86_64.so.1"
REF_NAME = "org.opencontainers.image.ref.name"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"


def tool(*argv):
    """Its standard output."""
    done = subprocess.run([*map(str, argv)], capture_output=True, timeout=guard(), check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Layer:
    """A tar. Each method takes `mode`, `owner` and `xattrs`, and returns the layer."""

    def __init__(self):
        self.entries = []

    def add(self, name, kind, data=b"", target="", mode=0o644, owner=0, xattrs=None):
        entry = tarfile.TarInfo(name)
        entry.type, entry.size, entry.linkname, entry.mode = kind, len(data), target, mode
        entry.uid = entry.gid = owner
        entry.pax_headers = {
            f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape")
            for key, value in (xattrs or {}).items()
        }
        self.entries.append((entry, data))
        return self

    def file(self, name, data=b"", **options):
        data = data.encode() if isinstance(data, str) else data
        return self.add(name, tarfile.REGTYPE, data, **options)

    def folder(self, name, mode=0o755, **options):
        return self.add(name, tarfile.DIRTYPE, mode=mode, **options)

    def symlink(self, name, target):
        return self.add(name, tarfile.SYMTYPE, target=target, mode=0o777)

    def hardlink(self, name, target):
        return self.add(name, tarfile.LNKTYPE, target=target)

    def __bytes__(self):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w") as tar:
            for entry, data in self.entries:
                tar.addfile(entry, io.BytesIO(data))
        return out.getvalue()


def musl_root_file(name):
    """Debian 13 has these below /usr alone."""
    root = ROOT / "build/musl-root"
    return root / name if (root / name).exists() else root / "usr" / name


@functools.cache
def busybox():
    """The bytes of a static BusyBox."""
    return musl_root_file("bin/busybox").read_bytes()


def busybox_layer():
    """A root like Alpine's, with musl's loader and the accounts root and user (1000)."""
    layer = Layer().folder("bin").folder("etc").folder("lib").folder("home")
    layer.folder("root", 0o700).folder("tmp", 0o1777).folder("home/user", owner=1000)
    layer.file("bin/busybox", busybox(), mode=0o755)
    layer.file(
        MUSL_LOADER, musl_root_file("lib/x86_64-linux-musl/libc.so").read_bytes(), mode=0o755
    )
    for applet in tool(musl_root_file("bin/busybox"), "--list").decode().split():
        if applet != "busybox":
            layer.symlink(f"bin/{applet}", "busybox")
    layer.file("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n")
    return layer.file("etc/group", "root:x:0:\nuser:x:1000:\n")


@dataclass(frozen=True)
class Image:
    layout: "Layout"
    tag: str

    @property
    def descriptor(self):
        entries = self.layout.index["manifests"]
        (entry,) = (entry for entry in entries if entry["annotations"][REF_NAME] == self.tag)
        return {key: entry[key] for key in ("mediaType", "digest", "size")}

    @property
    def manifest(self):
        return json.loads(self.layout.blob(self.descriptor).read_bytes())

    def copy(self, destination, *flags):
        """To anywhere that skopeo can write."""
        source = f"oci:{self.layout.path}:{self.tag}"
        tool("skopeo", "--insecure-policy", "copy", "--quiet", *flags, source, destination)

    def with_zstd(self):
        """Made in a new layout, or skopeo would reuse the layers that are there."""
        packed = Image(Layout(tempfile.mkdtemp(dir=self.layout.path.parent)), self.tag)
        self.copy(f"oci:{packed.layout.path}:{self.tag}", "--dest-compress-format", "zstd")
        assert all(layer["mediaType"].endswith("+zstd") for layer in packed.manifest["layers"])
        return packed

    def archive(self, transport="oci-archive", *flags):
        """The path of a tar; with "docker-archive", as from `docker save`."""
        path = self.layout.path.parent / f"{self.tag}.{transport}.tar"
        path.unlink(missing_ok=True)
        name = self.tag if transport == "oci-archive" else f"example.com/app:{self.tag}"
        self.copy(f"{transport}:{path}:{name}", *flags)
        return path


class Layout:
    """An OCI layout in `folder`, which also gets the archives."""

    def __init__(self, folder):
        self.path = Path(folder) / "layout"
        tool("umoci", "init", "--layout", self.path)

    @property
    def index(self):
        return json.loads((self.path / "index.json").read_text())

    def blob(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def image(self, tag, *layers, architecture="amd64", **config):
        """`config` is umoci's: env, entrypoint and cmd (lists), user and workingdir."""
        name = f"{self.path}:{tag}"
        tool("umoci", "new", "--image", name)
        for layer in layers:
            tar = self.path.parent / "layer.tar"
            tar.write_bytes(bytes(layer))
            tool("umoci", "raw", "add-layer", "--image", name, tar)
        flags = [
            f"--config.{key}={value}"
            for key, values in config.items()
            for value in ([values] if isinstance(values, str) else values)
        ]
        tool("umoci", "config", "--image", name, "--architecture", architecture, *flags)
        return Image(self, tag)

    def multi_platform(self, tag, images):
        """An index of {"OS/ARCHITECTURE[/VARIANT]": Image}, which umoci cannot make."""
        keys = ("os", "architecture", "variant")
        entries = [
            image.descriptor | {"platform": dict(zip(keys, platform.split("/"), strict=False))}
            for platform, image in images.items()
        ]
        text = json.dumps({"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": entries})
        entry = {"mediaType": INDEX_TYPE, "digest": digest_of(text.encode()), "size": len(text)}
        self.blob(entry).write_text(text)
        index = self.index
        index["manifests"].append(entry | {"annotations": {REF_NAME: tag}})
        (self.path / "index.json").write_text(json.dumps(index))
        return Image(self, tag)

    def archive(self, form="tar"):
        """The path of a tar of all its images, whose names start with "./"."""
        return Path(shutil.make_archive(self.path.parent / "whole", form, self.path))


def busybox_archive(folder, *layers, **config):
    """The path of an OCI archive of busybox_layer() and `layers`."""
    return Layout(folder).image("busybox", busybox_layer(), *layers, **config).archive()


class Build:
    """Of a template that is an origin and nothing more. It starts at once."""

    def __init__(self, server, name, origin, **fields):
        self.server, self.api, self.name = server, server.api, name
        plan = {"source": "test", "steps": [{"do": "from"} | origin]}
        path = f"/admin/api/v1/templates/{name}/builds"
        self.path = f"{path}/{self.api.post(path, {'plan': plan} | fields).expect(202)['job_id']}"

    def finish(self):
        def finished():
            build = self.api.get(self.path, headers={"Prefer": "wait=10"}).expect(200)
            return build if build["state"] in ("succeeded", "failed") else None

        return wait_until(finished, f"the build of {self.name}", REQUEST_GUARD)

    def succeed(self):
        """The path of the template's filesystem, which must pass e2fsck."""
        build = self.finish()
        assert build["state"] == "succeeded", build
        rootfs = rootfs_of(self.server, self.name)
        tool("e2fsck", "-fn", rootfs)
        return rootfs

    def fail(self):
        """The error."""
        build = self.finish()
        assert build["state"] == "failed", build
        return build["error"]

    @property
    def log(self):
        lines = self.api.get(f"{self.path}/logs?limit=1000").expect(200)["data"]
        return "\n".join(line["text"] for line in lines)


def start_import(server, name, archive, **origin):
    """`archive` is a path, or the bytes of one."""
    data = archive if isinstance(archive, bytes) else archive.read_bytes()
    raw = {"Content-Type": "application/octet-stream"}
    blob = server.api.post("/admin/api/v1/blobs", data, headers=raw).expect(201)
    return Build(server, name, {"archive": blob["sha256"]} | origin)


def release_of(server, reference):
    return server.api.get(f"/v1/templates/{reference}/release").expect(200)


def rootfs_of(server, reference):
    """In a cluster, a worker's copy."""
    digest = release_of(server, reference)["rootfs"]
    paths = [host.state / "data/blobs" / digest for host in getattr(server, "workers", [server])]
    return next((path for path in paths if path.exists()), paths[0])


def read_in(rootfs, path):
    """A file of an ext4 image, as text; "" if it is missing."""
    return tool("debugfs", "-R", f"cat {path}", rootfs).decode()
