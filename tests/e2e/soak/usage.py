"""What long-lived processes hold at rest, and whether that grows."""

import collections
import functools
import itertools
import re
import struct
import subprocess
import time
from dataclasses import dataclass

from support import AIRLOCK, wait_until

# As in heap_gauge.c.
GAUGE = struct.Struct(f"={3 + 4096}q")
QUIET_SECONDS = 1
# What libraries and lists set up at some first use.
HEAP_ALLOWANCE = 64 << 10
# SQLite's cache holds no more than the database has. The rest is for prepared statements.
SQLITE_ALLOWANCE = 1 << 20
# OpenSSL gives a thread random generators and an error queue when it first needs them.
OPENSSL_ALLOWANCE_PER_THREAD = 16 << 10
# Fewer new blocks than this may be a peak of threads, whose stacks glibc keeps.
LEAKED_BLOCKS_PER_ROUND = 0.25


@dataclass
class Usage:
    descriptors: collections.Counter  # by kind
    threads: int
    heap: int  # bytes, without those of the next two
    sqlite: int
    openssl: int
    blocks: collections.Counter  # of `heap`, by size


@functools.cache
def gauge_offset():
    symbols = subprocess.check_output(["nm", AIRLOCK], text=True)
    found = re.search(r"^(\w+) . heap_gauge$", symbols, re.MULTILINE)
    assert found, f"{AIRLOCK} is no sanitized test build"
    return int(found[1], 16)


def usage_of(process):
    maps = (process.path / "maps").read_text()
    start = re.search(rf"^(\w+)-.* {re.escape(str(AIRLOCK))}", maps, re.MULTILINE)[1]
    with (process.path / "mem").open("rb", buffering=0) as memory:
        memory.seek(int(start, 16) + gauge_offset())
        heap, sqlite, openssl, *blocks = GAUGE.unpack(memory.read(GAUGE.size))
    kinds = (re.sub(r":\[\d+\]", "", target) for target in process.descriptors.values())
    by_size = collections.Counter({size: count for size, count in enumerate(blocks) if count})
    return Usage(collections.Counter(kinds), len(process.threads), heap, sqlite, openssl, by_size)


class Meter:
    """Takes readings of named processes, which must be the same ones throughout."""

    def __init__(self, processes):
        self.processes = processes
        self.readings = {name: [] for name in processes}

    def _read_all(self):
        return {name: usage_of(process) for name, process in self.processes.items()}

    def _read_if_still(self):
        before = self._read_all()
        time.sleep(QUIET_SECONDS)
        return before if before == self._read_all() else None

    def read(self):
        for name, usage in wait_until(self._read_if_still, "the processes to rest").items():
            self.readings[name].append(usage)

    def table(self):
        columns = {
            "descriptors": lambda usage: usage.descriptors.total(),
            "threads": lambda usage: usage.threads,
            "heap bytes": lambda usage: usage.heap,
            "heap blocks": lambda usage: usage.blocks.total(),
            "SQLite's bytes": lambda usage: usage.sqlite,
            "OpenSSL's bytes": lambda usage: usage.openssl,
        }
        return "\n".join(
            f"{name:9}{title:16}" + "".join(f"{value(usage):10}" for usage in readings)
            for name, readings in self.readings.items()
            for title, value in columns.items()
            if any(map(value, readings))
        )

    def growth(self, rounds, database_size):
        """A line for each thing that grew in the rounds since the first reading."""
        for name, readings in self.readings.items():
            first, last = readings[0], readings[-1]
            if last.descriptors.total() > first.descriptors.total():
                yield f"{name}: more descriptors: {dict(last.descriptors - first.descriptors)}"
            if last.threads > first.threads:
                yield f"{name}: {last.threads - first.threads} more threads"
            counts = [usage.blocks.total() for usage in readings]
            steadily = all(old < new for old, new in itertools.pairwise(counts))
            often = counts[-1] - counts[0] >= rounds * LEAKED_BLOCKS_PER_ROUND
            if (steadily and often) or last.heap > first.heap + HEAP_ALLOWANCE:
                more = dict((last.blocks - first.blocks).most_common(12))
                yield f"{name}: {last.heap - first.heap} more bytes of heap; blocks by size: {more}"
            if last.sqlite > first.sqlite + database_size + SQLITE_ALLOWANCE:
                yield f"{name}: SQLite holds {last.sqlite} bytes for {database_size} on disk"
            if last.openssl > first.openssl + last.threads * OPENSSL_ALLOWANCE_PER_THREAD:
                yield f"{name}: OpenSSL holds {last.openssl - first.openssl} more bytes"
