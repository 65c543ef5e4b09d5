"""What ./package and `cmake --install` make of the release build, away from the checkout."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from support import ROOT, Server
from support.debian_root import debian_root, run

pytestmark = pytest.mark.release

BUILD = ROOT / "build"
DEB = BUILD / "airlock.deb"
SAMPLE = ROOT / "deploy" / "airlock.conf"
FALLBACK_UID = 1879048192
# Stands in for systemd, with the service running.
SYSTEMCTL = '#!/bin/sh\necho "$@" >>/run/systemctl.log\n'


def dependencies():
    field = run("dpkg-deb", "--field", DEB, "Depends")
    return [each.split()[0] for each in field.split(",")]


def install(prefix, destdir=""):
    """Returns the manifest. That of a component, so as to leave that of a real installation."""
    command = ("cmake", "--install", BUILD, "--prefix", prefix, "--component", "Unspecified")
    run(*command, env=os.environ | {"DESTDIR": str(destdir)}, umask=0o022)
    manifest = BUILD / "install_manifest_Unspecified.txt"
    listed = manifest.read_text().splitlines()
    manifest.unlink()
    return listed


def files_below(folder):
    return {path for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


@pytest.mark.smoke
def test_the_package_has_all_its_parts(tmp_path):
    run("dpkg-deb", "--raw-extract", DEB, tmp_path)
    usr, documents = tmp_path / "usr", tmp_path / "usr/share/doc/airlock"
    assert run(usr / "bin/airlock", "manual") == run("zcat", usr / "share/man/man1/airlock.1.gz")
    for shell, path in [
        ("bash", "bash-completion/completions/airlock"),
        ("zsh", "zsh/vendor-completions/_airlock"),
        ("fish", "fish/vendor_completions.d/airlock.fish"),
    ]:
        assert run(BUILD / "airlock", "completion", shell) == (usr / "share" / path).read_text()
    unit = (usr / "lib/systemd/system/airlock.service").read_text()
    assert "\nExecStart=/usr/bin/airlock serve $AIRLOCK_FLAGS\n" in unit
    assert (tmp_path / "DEBIAN/conffiles").read_text() == "/etc/airlock/airlock.conf\n"
    assert (tmp_path / "etc/airlock/airlock.conf").read_text() == SAMPLE.read_text()
    run("md5sum", "--check", "--quiet", "DEBIAN/md5sums", cwd=tmp_path)
    for line in run("dpkg-deb", "--contents", DEB).splitlines():
        assert re.match(r"(-rw-r--r--|[-d]rwxr-xr-x|lrwxrwxrwx) root/root ", line)

    notices = (documents / "copyright").read_text()
    assert "The notices of node-xterm" in notices
    shares_llhttp = any(name.startswith("libllhttp") for name in dependencies())
    assert ("The notices of node-llhttp" in notices) != shares_llhttp
    assert (documents / "templates/code-interpreter-v1/.dockerignore").is_file()
    assert (documents / "examples/first_sandbox.py").is_file()
    assert (documents / "docs/install.md").is_file()


@pytest.mark.smoke
def test_the_package_depends_on_its_libraries_and_programs():
    programs = re.findall(r"^run +(\S+)", (ROOT / "scripts/packages.txt").read_text(), re.MULTILINE)
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "--private-headers", BUILD / "airlock"))
    provided = run("dpkg-query", "--listfiles", *(set(dependencies()) - {"adduser"}))
    assert programs and set(programs) <= set(dependencies())
    assert needed and [name for name in needed if f"/{name}\n" not in provided] == []


@pytest.mark.smoke
def test_an_installation_keeps_an_edited_configuration(tmp_path):
    listed = install("/usr/local", tmp_path)
    configuration = tmp_path / "etc/airlock/airlock.conf"
    assert configuration.read_text() == SAMPLE.read_text()
    assert files_below(tmp_path) == {configuration, *(tmp_path / path[1:] for path in listed)}
    configuration.write_text("pool = 7\n")
    os.utime(configuration, (0, 0))
    assert install("/usr/local", tmp_path) == listed
    assert configuration.read_text() == "pool = 7\n"

    staged = tmp_path / "other"
    install("/opt/my 100%", staged)
    assert [path.name for path in staged.iterdir()] == ["opt"]
    unit = (staged / "opt/my 100%/lib/systemd/system/airlock.service").read_text()
    assert '\nExecStart="/opt/my 100%%/bin/airlock" serve ' in unit


@pytest.mark.smoke
def test_a_program_in_a_prefix_runs_a_sandbox():
    with contextlib.closing(Server()) as server:
        install(server.folder / "prefix")
        configuration = server.folder / "airlock.conf"
        configuration.write_text("pool 0\nlisten 127.0.0.1:0\ndata-listen 127.0.0.1:0\n")
        configuration.chmod(0o644)
        env = os.environ | {"AIRLOCK_CONFIG": configuration, "AIRLOCK_STATE": server.state}
        try:
            program = server.folder / "prefix/bin/airlock"
            assert "-cloud-amd64 " in run(program, "run", "--", "uname", "-a", env=env, cwd="/")
        finally:
            server.run("serve", "--stop")


@pytest.fixture(scope="module")
def shared_root():
    """It has what the package depends on, and sudo for the user alice."""
    with debian_root([*dependencies(), "sudo"]) as root:
        root.sh("useradd -m alice; echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice")
        yield root


@pytest.fixture
def root(shared_root):
    shared_root.borrow_cache()
    return shared_root


@pytest.mark.slow
def test_a_clone_installs_and_runs_without_its_source(root):
    with tempfile.TemporaryDirectory(prefix="airlock-test-", dir="/var/tmp") as folder:
        source = Path(folder) / "airlock"
        trust = Path(folder) / "gitconfig"
        trust.write_text("[safe]\ndirectory = *\n")
        env = os.environ | {"GIT_CONFIG_GLOBAL": trust, "DESTDIR": root.path}
        run("git", "clone", ROOT.as_uri(), source, env=env)
        build = "source scripts/common.sh; build_release"
        run("bash", "-euc", build, cwd=source, seconds=1800)
        run("cmake", "--install", "build", cwd=source, env=env, umask=0o022)
        shutil.copy(source / "build/install_manifest.txt", root.path / "manifest")
    try:
        assert "-cloud-amd64 " in root.sh("airlock run -- uname -a", "alice")
    finally:
        root.sh("airlock serve --stop --purge; xargs rm </manifest")
        root.sh("rm -r /etc/airlock /var/lib/airlock")
    assert root.sh("find /usr/local -ipath '*airlock*' ! -type d") == ""


@pytest.mark.parametrize(
    ("step", "service", "restarts"),
    [
        (["configure", ""], "is-enabled", False),
        (["configure", "1"], "is-active", True),
        (["configure", "1"], "is-enabled", True),
        (["configure", "1"], "neither", False),
        (["abort-remove"], "is-enabled", True),
    ],
)
def test_the_service_returns_if_it_ran_or_is_enabled(tmp_path, step, service, restarts):
    stubs = {"getent": ":", "systemctl": f'[ "$2" = {service} ]', "deb-systemd-invoke": 'echo "$@"'}
    for name, script in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    booted = 'mount -t tmpfs none /run; mkdir -p /run/systemd/system; exec sh "$0" "$@"'
    command = ("unshare", "--mount", "sh", "-ec", booted, ROOT / "deploy/deb/postinst", *step)
    said = run(*command, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert ("restart airlock.service" in said) == restarts


@pytest.mark.slow
def test_the_package_from_installation_to_purge(root):
    def apt(words):
        return root.sh(f"cd /; apt-get --yes {words}")

    def as_alice(words):
        return root.sh(f"airlock {words}", "alice")

    shutil.copy(DEB, root.path / "airlock.deb")
    # A state folder from before the package, and so from before its account.
    root.sh("dpkg-deb --extract /airlock.deb /opt/old")
    root.sh("/opt/old/usr/bin/airlock serve --detach --pool 0")
    root.sh("echo kept | /opt/old/usr/bin/airlock secret set OLD")
    root.sh("/opt/old/usr/bin/airlock serve --stop; rm -r /opt/old")

    apt("install ./airlock.deb")
    assert "-cloud-amd64 " in as_alice("run -- uname -a")
    assert "OLD" in as_alice("secret ls")
    assert root.sh("stat -c %u /var/lib/airlock/data") == f"{FALLBACK_UID}\n"

    # A state folder that only a file tells of which alice cannot read.
    root.sh("airlock serve --stop --purge; cd /etc/airlock; chmod 600 airlock.conf")
    root.sh("printf 'state = /srv/airlock\npool = 0\n' >>/etc/airlock/airlock.conf")
    as_alice("create --name stays")
    assert root.sh("stat -c %U /srv/airlock/data") == "airlock\n"
    boot = as_alice("exec stays -- sh -c 'echo mark >/dev/shm/mark; cat /dev/shm/mark'")
    assert boot == "mark\n"

    root.sh("mkdir -p /run/systemd/system")
    (root.path / "usr/bin/systemctl").write_text(SYSTEMCTL)
    (root.path / "usr/bin/systemctl").chmod(0o755)
    apt("install --reinstall ./airlock.deb")
    assert re.search(r"restart airlock.service$", root.sh("cat /run/systemctl.log"), re.MULTILINE)
    assert "-cloud-amd64 " in as_alice("run -- uname -a")
    root.sh("airlock serve --stop; airlock serve --detach --owner alice")
    assert as_alice("exec stays -- cat /dev/shm/mark") == "mark\n"

    removal = apt("remove airlock")
    assert "/srv/airlock is kept" in removal and "VMs may still run" in removal
    assert "state = /srv/airlock" in root.sh("cat /etc/airlock/airlock.conf")
    apt("install ./airlock.deb")
    assert "no server is running" in root.sh("airlock ls", status=1)
    root.sh("airlock serve --detach")
    assert root.sh("airlock exec stays -- cat /dev/shm/mark") == "mark\n"
    root.sh("airlock suspend stays")

    assert "/srv/airlock is kept" in apt("purge airlock")
    left = root.sh("find /etc /usr /var/cache /run -ipath '*airlock*' ! -path '/usr/local/*'")
    assert left == ""
    assert root.sh("stat -c %U /srv/airlock/data/airlock.db") == "airlock\n"
