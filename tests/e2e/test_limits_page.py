"""docs/limits.md gives the source's values, and lacks none of its limits."""

import re

import pytest

from support import ROOT
from support.constants import constant, definitions, locate

SECOND, DAY, MIB = 1_000_000, 86_400_000_000, 1 << 20
# To microseconds and bytes.
UNITS = {"ms": 1000, "s": SECOND, "minute": 60 * SECOND, "hour": 3600 * SECOND, "day": DAY}
UNITS |= {"year": 365 * DAY, "KiB": 1 << 10, "MiB": MIB, "GiB": 1 << 30}
UNITS_IN_NAMES = {
    r"_MS$": 1000,
    r"(?<!PER)_S$|SECONDS": SECOND,
    r"_DAYS$": DAY,
    r"_MIB$": MIB,
}
QUANTITY = re.compile(rf"(\d+(?:,\d{{3}})*)(?: ({'|'.join(UNITS)})s?\b)?")
REFERENCE = re.compile(r"`(1 << )?([\w./:]+)( - 1)?`")

LIKE_A_LIMIT = re.compile(r"(^|_)(MAX|MIN|LIMIT|WORKERS|TRIES|ATTEMPTS)(_|$)|_(MS|S|SECONDS|DAYS)$")
# Why something that looks like a limit is none that anybody meets. Each is for "path:NAME".
NOT_LIMITS = {
    "a unit, a default or a field's tag": r"_PER_MS|:HOUR_MS|NEVER_MS|_DEFAULT|_TAG_|CPU_WEIGHT",
    "a pace": r"RETRY|POLL|PAUSE_|_GAP_|EVERY|INTERVAL|CHECK_MS|LOOK_MS|AGAIN|BACK_OFF|:REST_|RENEW"
    r"|KEEP_?ALIVE|PING|HEARTBEAT|TICK|REDRAW|REDIAL|DELAY|SAMPLE_M|SLEEP|GATHER|STEP_MS|SETTLE"
    r"|STABLE|HOLD_MS|CPU_WINDOW|NEXT_ADDRESS|RETRANSMIT|listener.c:QUIET|_TRIES|_ATTEMPTS",
    "a courtesy at an end": r"GRACE|FAREWELL|LAST_WORDS|LAST_BYTES|CLOSE_|PARTING|SLACK|EARLY|ABORT"
    r"|(EXPLANATION|DEATH|KILL|NOTE|CANCEL)_WAIT|LINGER|BACKDATED|DISCARD_MAX",
    "a cache, whose misses only cost time": r"KEPT|UNUSED|LEA(F|VES)|_IDLE_MAX|STILL_THERE|LOAN"
    r"|SAME_LOOKUP|NAME_MEMORY|LATE_END|REPORTED|SCOUTED|TREE_UPLOADS",
    "the size of a step, or of a buffer that holds its writer back": r"CHUNK_MAX|RUNS?_MAX|SPARSE"
    r"|SENDFILE|UNSENT|BACKLOG_MAX|HELD_MAX|PART_MIN|WIDE_STREAMS|HEAPS|EVICTED",
    "how much a message shows": r"SHOWN|LISTED$|TOLD|QUOTED|COMPLAINT|REFUSAL_SIZE|MAX_LINE"
    r"|decisions.c:|SPAN_ATTR|FILE_OWNER",
    "the range of a format or of the kernel": r"SEQ|RESUMED|PID_MAX|:ID_MAX|EXIT_CODE|SIGNAL_MAX"
    r"|DEVICE_MAX|MODE_MAX|XATTRS|MIN_BLOCKS|CHARACTER|FRAME_MAX|RECORD_MAX|QUESTION|LAX_|CARRIED"
    r"|mask.c:|metrics.c:|MACHINE_TASKS|command.c:TIMEOUT|INTERFACE_INDEX|SAME_HASH|NESTING",
    "follows from a limit on the page": r"BUILD_TAGS|:POOLS_MAX|:APPS_MAX|COPY_SOURCES|DESCRIPTION"
    r"|DECISIONS_(READ_)?MAX|process.c:LISTED|ANSWERS_MAX_SIZE|SEALED|SENT_HEAD|http2.c:MAX_CALLS"
    r"|OVERFLOW_EVENT|ROOTS_MAX_SIZE|MAX_ROOTS|XZ_MAX|STARTUP_MAX|startup.c:ANSWER",
    "between our own parts, or on what the host says": r"^(base|node/(jail|warden))/|PACKET"
    r"|^store/(s3/|postgres|sql|notices|blobs|bucket)|tunnel.c:REPLY|PROCESS_INPUT|COPY_ROUNDS"
    r"|^node/(host|dialling|snapshot|vmm/vmm)\.|^image/(disk|initramfs)\.|PATIENCE|SHED_MAX"
    r"|(REQUEST|COUNT)_TIMEOUT|(EGRESS|RESTORE)_WAIT|OWNER_WRITE|CAPTURES|PART_MAX|MEMBER_THREADS"
    r"|SCRYPT|TOKEN_MAX_BYTES",
    "the command line's copies of the server's limits, and its own manners": r"^cli/(?!serve\.)",
    "the lab of `airlock verify`": r"^verify/",
}


def rows():
    """The limits and the references of each row that has a source."""
    for line in (ROOT / "docs/limits.md").read_text().splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) > 2 and cells[-1].startswith("`"):
            yield cells[1].split("; "), [REFERENCE.fullmatch(r) for r in cells[-1].split("; ")]


def stated(limit):
    number, unit = QUANTITY.search(limit).groups()
    return int(number.replace(",", "")) * UNITS.get(unit, 1)


def actual(reference):
    as_power, name, less_one = reference.groups()
    value = (1 << constant(name) if as_power else constant(name)) - bool(less_one)
    return value * next((n for unit, n in UNITS_IN_NAMES.items() if re.search(unit, name)), 1)


def test_each_value_is_the_sources():
    pairs = [pair for row in rows() for pair in zip(*row, strict=True)]
    assert pairs
    assert [(limit, name[0]) for limit, name in pairs if stated(limit) != actual(name)] == []


def unlisted():
    listed = {locate(reference[2]) for _, references in rows() for reference in references}
    return sorted(
        f"{file}:{name}"
        for name, files in definitions().items()
        for file in files
        if LIKE_A_LIMIT.search(name) and (file, name) not in listed
    )


def test_each_limit_is_on_the_page():
    excused = re.compile("|".join(NOT_LIMITS.values()))
    assert [each for each in unlisted() if not excused.search(each)] == []


@pytest.mark.parametrize(
    ("limit", "value"),
    [("9500 ms", 9_500_000), ("2 hours", 7200 * SECOND), ("none, or up to 16,384 MiB", 1 << 34)],
)
def test_quantities_are_read_with_their_units(limit, value):
    assert stated(limit) == value
