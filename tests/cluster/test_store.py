"""The store on PostgreSQL: the unit tests that use a database, and those of what only it does."""

import os
import re
import subprocess

import pytest

from support.engines import Postgres, running
from support.server import AIRLOCK, ROOT
from support.waiting import guard

ON_ANY_DATABASE = [
    f"unit_{path.stem}"
    for path in sorted(ROOT.glob("tests/unit/*.c"))
    if re.search(r'#include "(database|fake_node)\.h"', path.read_text())
]
PROGRAMS = [
    pytest.param(name, marks=[pytest.mark.slow] if name.startswith("unit_control") else [])
    for name in ["cluster_store_transactions", "cluster_store_sharing", *ON_ANY_DATABASE]
]
LITERAL = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(
    rf"(?:{LITERAL}\s*)+|" r"'(?:[^'\\]|\\.)'|{\.text\b|{\.number\b|\bsql_json\b|[();]"
)
STATEMENT = re.compile(r"(SELECT|INSERT|UPDATE|DELETE|WITH) .*\b(FROM|INTO|SET)\b|INSERT INTO \w")
# Statements for SQLite alone, and scripts.
UNSHARED = {"sqlite.c", "copy.c", "schema.c"}


@pytest.fixture(scope="module")
def postgres():
    with running(Postgres()) as engine:
        engine.sql(f"ALTER ROLE {engine.login} CREATEDB")
        yield engine


def run_program(postgres, name, *arguments):
    with postgres.network.entered():
        done = subprocess.run(
            [AIRLOCK.parent / "tests" / name, *arguments],
            env={**os.environ, "AIRLOCK_TEST_DATABASE": postgres.url("postgres")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=5 * guard(),
            check=False,
        )
    assert done.returncode == 0, done.stdout.decode(errors="replace")


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(postgres, name):
    run_program(postgres, name)


def statements_in(path):
    """Each with the types of the values that follow it in its call; none if they are elsewhere."""
    command = ["cc", "-E", "-P", "-D_GNU_SOURCE", f"-I{ROOT}/src", "-I/usr/include/postgresql"]
    source = subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout
    found, open_calls, depth = [], [], 0
    for token in TOKEN.findall(source):
        if token.startswith('"'):
            text = "".join(part[1:-1] for part in re.findall(LITERAL, token))
            if STATEMENT.match(text):
                found.append((text, []))
                open_calls.append((depth, found[-1][1]))
        elif token in ("{.text", "{.number", "sql_json"):
            for _, types in open_calls:
                types.append("int8" if token == "{.number" else "text")
        elif token in "();":
            depth += {"(": 1, ")": -1, ";": 0}[token]
            open_calls = [call for call in open_calls if token != ";" and call[0] <= depth]
    # SQL_VALUES spells its values three times, to count them.
    return [(text, types[: len(types) // 3]) for text, types in found]


def preparation(number, text, types):
    count = max(map(int, re.findall(r"\$(\d+)", text)), default=0)
    if len(types) < count:
        types = ["unknown" if re.search(rf"\${n + 1}\b", text) else "text" for n in range(count)]
    listed = f"({', '.join(types[:count])})" if count else ""
    return f"PREPARE s{number}{listed} AS {text};"


def test_every_statement_prepares(postgres):
    database = postgres.new_database()
    run_program(postgres, "cluster_store_open", postgres.url(database))
    paths = [path for path in sorted(ROOT.glob("src/store/**/*.c")) if path.name not in UNSHARED]
    statements = [each for path in paths for each in statements_in(path)]
    assert len(statements) > 100
    assert sum(bool(types) for _, types in statements) > 90
    script = [preparation(number, *each) for number, each in enumerate(statements)]
    postgres.sql("\n".join(script), database)
