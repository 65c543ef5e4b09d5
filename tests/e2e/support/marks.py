"""Words written to a guest's disk, its memory and a process, which show whose state it has."""

KEEPER = """
mkfifo /dev/shm/ask /dev/shm/answer && touch marks /dev/shm/marks && echo ready
while read -r word </dev/shm/ask; do held="$held $word"; echo $held >/dev/shm/answer; done
"""
# The page cache is memory, and would hide a wrong disk.
READ_DISK = "echo $(dd if=marks iflag=direct bs=4096 status=none)"
ASK_KEEPER = "test -p /dev/shm/ask && echo {} >/dev/shm/ask && cat /dev/shm/answer"


def start_marks(sandbox, *words):
    """Returns the Command of the process that holds them."""
    keeper = sandbox.command("sh", "-c", KEEPER)
    with keeper.attach() as stream:
        stream.until_output(b"ready")
    for word in words:
        mark(sandbox, word)
    return keeper


def mark(sandbox, word):
    """Syncs nothing."""
    sandbox.sh(f"echo {word} >>marks; echo {word} >>/dev/shm/marks; {ASK_KEEPER.format(word)}")


def assert_marks(sandbox, *words):
    script = f"{READ_DISK}; echo $(cat /dev/shm/marks); {ASK_KEEPER.format('')}"
    assert sandbox.sh(script).splitlines() == [" ".join(words)] * 3


def assert_only_disk_marks(sandbox, *words):
    """As after a boot."""
    assert sandbox.sh(f"{READ_DISK}; ls /dev/shm") == " ".join(words)
    assert sandbox.processes() == []
