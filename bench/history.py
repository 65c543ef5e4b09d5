"""Fills a database with copies of one suspended sandbox's records, as a month would leave them."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Sql = Callable[[str], list[tuple[str, ...]]]
Row = dict[str, Any]

HOUR_MS = 3600 * 1000
HISTORY_MS = 30 * 24 * HOUR_MS
# So that the copies come due evenly over a month, and none while it is measured.
LIFETIME = f"{31 * 24}h"
# Of every so many sandboxes, each organisation but the first has one.
SHARES = 100
SIDE_BY_SIDE = 2

# The rows that belong to a sandbox, the largest table first.
BELONGINGS = {
    "sandboxes": "id = {sandbox}",
    "holds": "holder = {archive}",
    "archives": "id = {archive}",
    "objects": "subject = {archive}",
    "operations": "sandbox_id = {sandbox}",
    "request_keys": "result_id IN (SELECT id FROM operations WHERE sandbox_id = {sandbox})",
}
# The sweeper has taken what is older.
KEPT_MS = {"operations": 48 * HOUR_MS, "request_keys": 24 * HOUR_MS}
RANDOM_COLUMNS = {("objects", "name"), ("request_keys", "key")}
MD5_SIZE = 32
UUID_SIZE = 36
SHORT_ID_SIZE = 12

# A stem is a UUID of version 7 without its last digit, which tells a sandbox's records apart.
COPIES = """
CREATE UNLOGGED TABLE copies AS
SELECT coalesce((ARRAY[{orgs}])[n % {shares} + 1], {first_org}) COLLATE "C" AS org_id, age,
    (substr(stamp, 1, 8) || '-' || substr(stamp, 9) || '-7' || substr(noise, 1, 3) || '-8'
        || substr(noise, 4, 3) || '-' || substr(noise, 7, 11)) COLLATE "C" AS stem
FROM (
    SELECT n, age, md5(n::text) AS noise, lpad(to_hex({born} - age), 12, '0') AS stamp
    FROM (SELECT n, {span}::bigint * ({count} + 1 - n) / {count} AS age
          FROM generate_series(1, {count}) AS n) AS ages
    OFFSET 0
) AS parts;
"""

RECOUNT = """
UPDATE orgs SET sandbox_count = sandbox_count + added * {count},
    used_storage = used_storage + added * {storage}
FROM (SELECT org_id, count(*) AS added FROM copies GROUP BY org_id) AS sums WHERE id = org_id;
DROP TABLE copies;
"""


def literal(value: str | int) -> str:
    return str(value) if isinstance(value, int) else "'" + value.replace("'", "''") + "'"


def read_rows(sql: Sql, table: str, condition: str) -> list[Row]:
    found = sql(f"SELECT to_json({table}) FROM {table} WHERE {condition}")
    if not found:
        raise RuntimeError(f"the suspended sandbox has no row in {table}")
    return [json.loads(text) for (text,) in found]


class Original:
    def __init__(self, sql: Sql, sandbox_id: str) -> None:
        [self.sandbox] = read_rows(sql, "sandboxes", f"id = {literal(sandbox_id)}")
        ids = {"sandbox": literal(sandbox_id), "archive": literal(self.sandbox["archive_id"])}
        self.rows = {
            table: read_rows(sql, table, condition.format(**ids))
            for table, condition in BELONGINGS.items()
        }
        own = [sandbox_id, self.sandbox["archive_id"]]
        own += [row["id"] for row in self.rows["operations"]]
        self.uuids = [name[-UUID_SIZE:] for name in own]

    def copy_of(self, table: str, column: str, value: str | int) -> str:
        """An expression over `copies`."""
        if column == "org_id":
            return column
        if column == "short_id":
            return f"right(stem || '0', {SHORT_ID_SIZE})"
        if isinstance(value, int):
            return f"{value} - age" if value and column.endswith("_at") else str(value)
        if (table, column) in RANDOM_COLUMNS:
            folder, slash, digits = value.rpartition("/")
            noise = f"repeat(md5(stem || {literal(digits)}), {len(digits) // MD5_SIZE})"
            return f"{literal(folder + slash)} || {noise}"
        text = literal(value)
        for digit, uuid in enumerate(self.uuids):
            text = text.replace(uuid, f"' || stem || '{digit:x}")
        return text

    def insertion(self, table: str) -> str:
        """Each copy's rows lie together, the oldest copy's first."""
        rows = self.rows[table]
        values = ", ".join(
            "(" + ", ".join(self.copy_of(table, *field) for field in row.items()) + ")"
            for row in rows
        )
        return (
            f"INSERT INTO {table} ({', '.join(rows[0])})"
            f" SELECT made.* FROM copies, LATERAL (VALUES {values}) AS made"
            f" WHERE age <= {KEPT_MS.get(table, HISTORY_MS)};"
        )


def load(sql: Sql, table: str, insertion: str) -> None:
    """Building an index at the end is several times quicker than growing it."""
    indexes = sql(
        "SELECT indexrelid::regclass, indisprimary, pg_get_indexdef(indexrelid)"
        f" FROM pg_index WHERE indrelid = '{table}'::regclass"
    )
    drops, builds = [], []
    for name, primary, definition in indexes:
        builds.append(f"{definition};")
        if primary == "t":
            drops.append(f"ALTER TABLE {table} DROP CONSTRAINT {name};")
            builds.append(f"ALTER TABLE {table} ADD PRIMARY KEY USING INDEX {name};")
        else:
            drops.append(f"DROP INDEX {name};")
    # A table that is emptied and filled in one transaction needs no write-ahead log.
    refill = [
        f"BEGIN; CREATE TEMPORARY TABLE kept AS TABLE {table}; TRUNCATE {table};",
        insertion,
        f"INSERT INTO {table} TABLE kept; COMMIT;",
    ]
    sql("\n".join([*drops, *refill, f"VACUUM ANALYZE {table};", *builds]))


def fill(sql: Sql, sandbox_id: str, org_ids: list[str], total: int) -> None:
    """Brings the sandboxes to `total`. No member may be running."""
    original = Original(sql, sandbox_id)
    sandbox = original.sandbox
    sql(
        COPIES.format(
            orgs=", ".join(map(literal, org_ids)),
            first_org=literal(org_ids[0]),
            shares=SHARES,
            born=sandbox["created_at"],
            span=HISTORY_MS,
            count=total - 1,
        )
    )
    with ThreadPoolExecutor(SIDE_BY_SIDE) as threads:
        list(threads.map(lambda table: load(sql, table, original.insertion(table)), BELONGINGS))
    sql(RECOUNT.format(count=sandbox["charged_count"], storage=sandbox["charged_storage"]))


def bytes_by_table(sql: Sql) -> dict[str, int]:
    """With their indexes."""
    return {
        table: int(sql(f"SELECT pg_total_relation_size('{table}')")[0][0]) for table in BELONGINGS
    }
