"""Booting a disk that its sandbox has filled or changed."""

import pytest

CERTIFICATES = (
    "cd /etc/ssl/certs; ls | wc -l; stat -c '%i %s %y' ca-certificates.crt /etc/airlock/*"
)
# Large files leave some blocks over, which small ones and folders then take. The tables of
# a file with many holes come last, and overdraw the disk: ext4 takes them from its own reserve.
FILL_BLOCKS = """
mkdir /fill && cd /fill && fallocate -l 8M holes || exit
for size in 1G 32M 1M 32K 4K; do
    while fallocate -l $size $((n += 1)); do :; done
done 2>/dev/null
sync
while mkdir $((n += 1)); do :; done 2>/dev/null
: >holes && sync
python3 -c 'import os
for block in range(0, 9999, 2): os.pwrite(1, b"x", block * 4096)' >holes 2>/dev/null
sync
"""
FILL_INODES = "mkdir /fill && cd /fill && ! seq 9000 | xargs touch 2>/dev/null"


def reboot(sandbox):
    sandbox.act("stop")
    sandbox.act("start")


def assert_boots_full_and_recovers(sandbox, fill):
    before = sandbox.sh(CERTIFICATES)
    sandbox.sh(fill, user="root")
    assert b"No space left" in sandbox.exec("mkdir", "/tmp/more").stderr
    reboot(sandbox)
    assert sandbox.sh(CERTIFICATES) == before
    assert sandbox.sh("cat /etc/resolv.conf") == "nameserver 10.11.0.1"
    assert sandbox.sh("echo $SSL_CERT_FILE") == "/etc/ssl/certs/ca-certificates.crt"
    assert sandbox.sh("hostname") == sandbox.sh("cat /etc/hostname") != "airlock"
    assert "fuse" in sandbox.sh("exec </dev/fuse; cat /proc/filesystems")
    # A root that came up read-only could never be cleared.
    sandbox.sh("rm -r /fill && sync && mkdir /tmp/more && mv /usr/games /usr/moved", user="root")


def test_a_disk_without_a_free_block_boots(new_sandbox):
    assert_boots_full_and_recovers(new_sandbox(), FILL_BLOCKS)


@pytest.mark.slow
def test_a_disk_without_a_free_inode_boots(new_sandbox):
    assert_boots_full_and_recovers(new_sandbox(resources={"disk_mib": 32}), FILL_INODES)


@pytest.mark.slow
def test_what_root_removed_comes_back_and_its_edits_stay(new_sandbox):
    sandbox = new_sandbox()
    mangle = """set -e
    echo 'search example.test' >>/etc/resolv.conf
    umount -l /etc/hosts /run /var/lib/docker
    rm -rf /etc/hosts /run /tmp /var/lib/docker /etc/airlock /etc/ssl /etc/sudoers.d
    mkfifo /etc/hosts
    touch /run /etc/sudoers.d
    """
    sandbox.sh(mangle, user="root")
    reboot(sandbox)
    assert "search example.test" in sandbox.sh("cat /etc/resolv.conf")
    sandbox.sh(
        "touch /tmp/x /run/lock/x && grep localhost /etc/hosts && mountpoint /var/lib/docker"
    )
    sandbox.sh("openssl verify -CAfile $SSL_CERT_FILE /etc/airlock/root.crt")


@pytest.mark.slow
def test_a_disk_with_everything_removed_boots(new_sandbox):
    sandbox = new_sandbox()
    sandbox.exec(
        "sh", "-c", "cd /; exec rm -rf bin sbin lib* etc home root tmp var usr/bin", user="root"
    )
    reboot(sandbox)
    assert sandbox.api.get(f"{sandbox.path}/stats").expect(200)["disk_used_bytes"] > 0
