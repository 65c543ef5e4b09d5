/*
 * The migrations, numbered from 1. One that has been released never changes: append another.
 * Text must compare bytewise. No column is ever NULL; 0 and '' stand for unset.
 */
#include "store/query.h"

static const char *const migrations[] = {
    "CREATE TABLE orgs ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, sandbox_count BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL);"

    "CREATE TABLE tokens ("
    "  hash TEXT PRIMARY KEY, org_id TEXT NOT NULL, created_at BIGINT NOT NULL);"

    "CREATE TABLE request_keys ("
    "  org_id TEXT NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, result_id TEXT NOT NULL,"
    "  expires_at BIGINT NOT NULL, PRIMARY KEY (org_id, key));"
    "CREATE INDEX request_keys_by_expiry ON request_keys (expires_at);"

    "CREATE TABLE releases ("
    "  org_id TEXT NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL, manifest TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, PRIMARY KEY (org_id, name, digest));"
    "CREATE INDEX releases_by_digest ON releases (org_id, digest);"

    "CREATE TABLE tags ("
    "  org_id TEXT NOT NULL, name TEXT NOT NULL, tag TEXT NOT NULL, digest TEXT NOT NULL,"
    "  PRIMARY KEY (org_id, name, tag));"

    "CREATE TABLE sandboxes ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, short_id TEXT NOT NULL, name TEXT NOT NULL,"
    "  state TEXT NOT NULL, desired_state TEXT NOT NULL,"
    "  template_reference TEXT NOT NULL, template_digest TEXT NOT NULL,"
    "  wanted_runtime TEXT NOT NULL, runtime TEXT NOT NULL,"
    "  requested_vcpus BIGINT NOT NULL, requested_memory_mib BIGINT NOT NULL,"
    "  requested_disk_mib BIGINT NOT NULL,"
    "  vcpus BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
    "  node_id TEXT NOT NULL, machine_id TEXT NOT NULL, generation BIGINT NOT NULL,"
    "  failure TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, forget_at BIGINT NOT NULL,"
    "  env TEXT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE INDEX sandboxes_by_name ON sandboxes (org_id, name, id) WHERE name <> '';"
    "CREATE INDEX sandboxes_by_short_id ON sandboxes (org_id, short_id);"
    "CREATE UNIQUE INDEX sandboxes_by_machine ON sandboxes (machine_id) WHERE machine_id <> '';"
    "CREATE INDEX sandboxes_by_expiry ON sandboxes (forget_at) WHERE forget_at > 0;"

    "CREATE TABLE operations ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, sandbox_id TEXT NOT NULL, verb TEXT NOT NULL,"
    "  state TEXT NOT NULL, position BIGINT NOT NULL, origin TEXT NOT NULL, outcome TEXT NOT NULL,"
    "  already_done BIGINT NOT NULL, error_kind BIGINT NOT NULL, error_text TEXT NOT NULL,"
    "  error_reason TEXT NOT NULL, error_state TEXT NOT NULL,"
    "  created_at BIGINT NOT NULL, started_at BIGINT NOT NULL, completed_at BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, id));"
    "CREATE INDEX operations_unfinished ON operations (sandbox_id, position)"
    "  WHERE completed_at = 0;"
    "CREATE INDEX operations_by_end ON operations (completed_at) WHERE completed_at > 0;"

    "CREATE TABLE sessions ("
    "  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, sandbox_id TEXT NOT NULL, state TEXT NOT NULL,"
    "  token_hash TEXT NOT NULL UNIQUE, token_expires_at BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, expires_at BIGINT NOT NULL,"
    "  command TEXT NOT NULL);"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, id);"
    "CREATE INDEX sessions_by_expiry ON sessions (expires_at);",

    "ALTER TABLE sandboxes ADD COLUMN network_policy TEXT NOT NULL DEFAULT 'null';"

    "CREATE TABLE secrets ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, hosts TEXT NOT NULL,"
    "  sealed TEXT NOT NULL, version BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE UNIQUE INDEX secrets_by_name ON secrets (org_id, name) WHERE name <> '';"

    "CREATE TABLE secret_uses ("
    "  org_id TEXT NOT NULL, secret_id TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
    "  PRIMARY KEY (org_id, secret_id, sandbox_id));"
    "CREATE INDEX secret_uses_by_sandbox ON secret_uses (sandbox_id);",

    "CREATE TABLE pools ("
    "  org_id TEXT NOT NULL, template_reference TEXT NOT NULL, vcpus BIGINT NOT NULL,"
    "  memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL, size BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, template_reference, vcpus, memory_mib, disk_mib));"

    "CREATE TABLE checkpoints ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, sandbox_id TEXT NOT NULL, name TEXT NOT NULL,"
    "  tier TEXT NOT NULL, state TEXT NOT NULL, has_memory BIGINT NOT NULL,"
    "  machine_id TEXT NOT NULL, size BIGINT NOT NULL,"
    "  template_reference TEXT NOT NULL, template_digest TEXT NOT NULL,"
    "  vcpus BIGINT NOT NULL, memory_mib BIGINT NOT NULL, disk_mib BIGINT NOT NULL,"
    "  env TEXT NOT NULL, heritage TEXT NOT NULL, created_at BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, id));"
    "CREATE INDEX checkpoints_by_sandbox ON checkpoints (sandbox_id, id);"
    "CREATE INDEX checkpoints_discarded ON checkpoints (id) WHERE state = 'discarded';"

    /* A sandbox from before there were idle policies keeps running as it did. */
    "ALTER TABLE sandboxes ADD COLUMN idle_policy TEXT NOT NULL DEFAULT '{}';"
    "ALTER TABLE sandboxes ADD COLUMN parent_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN checkpoint_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN lifetime_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN checkpoint_interval_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN checkpoints_kept BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN accessed_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN commanded_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN busy_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN checkpointed_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN sampled_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN sampled_cpu_us BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN sampled_bytes BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN in_use BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN due_at BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX sandboxes_by_due_time ON sandboxes (due_at) WHERE due_at > 0;"

    "ALTER TABLE operations ADD COLUMN triggered_by TEXT NOT NULL DEFAULT 'request';"
    "ALTER TABLE operations ADD COLUMN cause_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE operations ADD COLUMN checkpoint_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE operations ADD COLUMN requeues BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE operations ADD COLUMN requeued_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE operations ADD COLUMN with_memory BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE operations ADD COLUMN auto_restart BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE operations ADD COLUMN child_count BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX operations_by_cause ON operations (cause_id, id) WHERE cause_id <> '';",

    "ALTER TABLE sessions ADD COLUMN kind TEXT NOT NULL DEFAULT 'process';"
    "ALTER TABLE sessions ADD COLUMN attach_count BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN reconnect_reason TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX sessions_by_age ON sessions (sandbox_id, (substr(id, length(id) - 35)));"

    "CREATE TABLE exposures ("
    "  sandbox_id TEXT NOT NULL, port BIGINT NOT NULL, visibility TEXT NOT NULL,"
    "  is_open BIGINT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,"
    "  PRIMARY KEY (sandbox_id, port));"

    "CREATE TABLE samples ("
    "  sandbox_id TEXT NOT NULL, taken_at BIGINT NOT NULL, vcpus BIGINT NOT NULL,"
    "  cpu_permille BIGINT NOT NULL, memory_used BIGINT NOT NULL, memory_total BIGINT NOT NULL,"
    "  memory_cache BIGINT NOT NULL, disk_used BIGINT NOT NULL, disk_total BIGINT NOT NULL,"
    "  PRIMARY KEY (sandbox_id, taken_at));"

    "ALTER TABLE secrets ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}';"
    "CREATE INDEX operations_by_sandbox ON operations (sandbox_id, completed_at)"
    "  WHERE completed_at > 0;"
    "CREATE INDEX checkpoints_by_name ON checkpoints (org_id, name, id);"

    "ALTER TABLE sandboxes ADD COLUMN deadline_goal TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN deadline_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN next_run_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN usual_run_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN retention_ms BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN rested_at BIGINT NOT NULL DEFAULT 0;"
    "CREATE UNIQUE INDEX sandboxes_by_id ON sandboxes (id);"
    "ALTER TABLE sandboxes ADD COLUMN ingress TEXT NOT NULL DEFAULT 'null';",

    "ALTER TABLE releases ADD COLUMN provenance TEXT NOT NULL DEFAULT 'null';"
    "CREATE INDEX sandboxes_by_template ON sandboxes (template_digest);"
    "CREATE INDEX checkpoints_by_template ON checkpoints (template_digest);"

    "CREATE TABLE builds ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL,"
    "  digest TEXT NOT NULL, error TEXT NOT NULL, failed_step BIGINT NOT NULL,"
    "  steps_run BIGINT NOT NULL, steps_cached BIGINT NOT NULL,"
    "  created_at BIGINT NOT NULL, started_at BIGINT NOT NULL, completed_at BIGINT NOT NULL,"
    "  tags TEXT NOT NULL, options TEXT NOT NULL, plan TEXT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE INDEX builds_by_name ON builds (org_id, name, id);"
    "CREATE INDEX builds_by_end ON builds (completed_at, org_id);"

    "CREATE TABLE build_lines ("
    "  build_id TEXT NOT NULL, seq BIGINT NOT NULL, written_at BIGINT NOT NULL,"
    "  step BIGINT NOT NULL, kind TEXT NOT NULL, line TEXT NOT NULL, PRIMARY KEY (build_id, seq));"

    "CREATE TABLE cache_entries ("
    "  org_id TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL,"
    "  detail TEXT NOT NULL, expires_at BIGINT NOT NULL, PRIMARY KEY (org_id, kind, key));"
    "CREATE INDEX cache_entries_by_digest ON cache_entries (digest);"
    "CREATE INDEX cache_entries_by_expiry ON cache_entries (expires_at);"

    "CREATE TABLE blobs (digest TEXT PRIMARY KEY, was_template BIGINT NOT NULL);",

    /* Workers. */
    "CREATE TABLE workers ("
    "  id TEXT PRIMARY KEY, name TEXT NOT NULL, address TEXT NOT NULL, state TEXT NOT NULL,"
    "  drain TEXT NOT NULL, generation BIGINT NOT NULL, renewals BIGINT NOT NULL,"
    "  lease_ms BIGINT NOT NULL, joined_at BIGINT NOT NULL, renewed_at BIGINT NOT NULL,"
    "  report TEXT NOT NULL);"
    "ALTER TABLE operations ADD COLUMN node_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE operations ADD COLUMN request_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE operations ADD COLUMN traceparent TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX operations_by_node ON operations (node_id) WHERE completed_at = 0;"
    "ALTER TABLE sandboxes ADD COLUMN archive_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN archived BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN stranded BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX sandboxes_by_node ON sandboxes (node_id) WHERE node_id <> '';"
    "ALTER TABLE checkpoints ADD COLUMN archive_id TEXT NOT NULL DEFAULT '';"

    /* Partial, or PostgreSQL may walk it for any statement that names an organisation. */
    "DROP INDEX sandboxes_by_short_id;"
    "CREATE INDEX sandboxes_by_short_id ON sandboxes (org_id, short_id) WHERE short_id <> '';"

    /* The import of a single machine. */
    "CREATE TABLE imports (started_at BIGINT PRIMARY KEY, completed_at BIGINT NOT NULL);"

    /* Backups. */
    "CREATE TABLE cleanup_pauses (ends_at BIGINT PRIMARY KEY);"

    /* Builds on workers. */
    "ALTER TABLE builds ADD COLUMN node_id TEXT NOT NULL DEFAULT '';"
    "CREATE INDEX builds_by_start ON builds (org_id, started_at);"

    /* The cluster's keys. */
    "CREATE TABLE cluster_keys (id BIGINT PRIMARY KEY, sealed TEXT NOT NULL);"

    /* The file routes' keys. */
    "CREATE TABLE file_turns ("
    "  org_id TEXT NOT NULL, key TEXT NOT NULL, request TEXT NOT NULL, taken_until BIGINT NOT NULL,"
    "  replay_until BIGINT NOT NULL, expires_at BIGINT NOT NULL, PRIMARY KEY (org_id, key));"
    "CREATE INDEX file_turns_by_expiry ON file_turns (expires_at);"

    /* Archives, and the bucket's objects. */
    "CREATE TABLE archives ("
    "  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, base_id TEXT NOT NULL, needs TEXT NOT NULL,"
    "  size BIGINT NOT NULL, created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL);"
    "CREATE INDEX archives_by_expiry ON archives (expires_at) WHERE expires_at > 0;"
    "CREATE TABLE objects ("
    "  name TEXT PRIMARY KEY, subject TEXT NOT NULL, state TEXT NOT NULL, size BIGINT NOT NULL,"
    "  linger_ms BIGINT NOT NULL, due_at BIGINT NOT NULL);"
    "CREATE INDEX objects_by_subject ON objects (subject);"
    "CREATE INDEX objects_by_due_time ON objects (due_at) WHERE due_at > 0;"
    "CREATE TABLE holds ("
    "  holder TEXT NOT NULL, subject TEXT NOT NULL, expires_at BIGINT NOT NULL,"
    "  PRIMARY KEY (holder, subject));"
    "CREATE INDEX holds_by_subject ON holds (subject);"
    "CREATE INDEX holds_by_expiry ON holds (expires_at) WHERE expires_at > 0;"
    "CREATE TABLE stock_digests (digest TEXT PRIMARY KEY);"

    /* Users, keys and the audit log. */
    "ALTER TABLE orgs ADD COLUMN rate_limit BIGINT NOT NULL DEFAULT 0;"
    "CREATE TABLE users ("
    "  id TEXT PRIMARY KEY, org_id TEXT NOT NULL, email TEXT NOT NULL UNIQUE, role TEXT NOT NULL,"
    "  password_hash TEXT NOT NULL, created_at BIGINT NOT NULL);"
    "CREATE INDEX users_by_org ON users (org_id, id);"
    "ALTER TABLE tokens ADD COLUMN id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN kind TEXT NOT NULL DEFAULT 'local';"
    "ALTER TABLE tokens ADD COLUMN role TEXT NOT NULL DEFAULT 'operator';"
    "ALTER TABLE tokens ADD COLUMN user_id TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN name TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN hint TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN created_by TEXT NOT NULL DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN trusted BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE tokens ADD COLUMN revoked_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE tokens ADD COLUMN used_at BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE tokens ADD COLUMN forget_at BIGINT NOT NULL DEFAULT 0;"
    "CREATE INDEX tokens_by_org ON tokens (org_id, kind, id);"
    "CREATE INDEX tokens_by_expiry ON tokens (forget_at) WHERE forget_at > 0;"
    "CREATE TABLE audit ("
    "  org_id TEXT NOT NULL, id TEXT NOT NULL, shelf TEXT NOT NULL, seq BIGINT NOT NULL,"
    "  happened_at BIGINT NOT NULL, actor_kind TEXT NOT NULL, actor_id TEXT NOT NULL,"
    "  actor_name TEXT NOT NULL, token_id TEXT NOT NULL, action TEXT NOT NULL,"
    "  target TEXT NOT NULL, detail TEXT NOT NULL, status BIGINT NOT NULL,"
    "  request_id TEXT NOT NULL, address TEXT NOT NULL, PRIMARY KEY (org_id, id));"
    "CREATE INDEX audit_by_shelf ON audit (org_id, shelf, seq);"
    "CREATE INDEX audit_by_time ON audit (happened_at);"
    "CREATE TABLE audit_counts ("
    "  org_id TEXT NOT NULL, shelf TEXT NOT NULL, written BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, shelf));"

    /* The limits of organisations. Blobs are charged at the start, when their sizes are known. */
    "ALTER TABLE orgs ADD COLUMN bounds TEXT NOT NULL DEFAULT 'null';"
    "ALTER TABLE orgs ADD COLUMN quota_sandboxes BIGINT NOT NULL DEFAULT -1;"
    "ALTER TABLE orgs ADD COLUMN quota_vcpus BIGINT NOT NULL DEFAULT -1;"
    "ALTER TABLE orgs ADD COLUMN quota_memory_mib BIGINT NOT NULL DEFAULT -1;"
    "ALTER TABLE orgs ADD COLUMN quota_storage BIGINT NOT NULL DEFAULT -1;"
    "ALTER TABLE orgs ADD COLUMN active_count BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE orgs ADD COLUMN used_vcpus BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE orgs ADD COLUMN used_memory_mib BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE orgs ADD COLUMN used_storage BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN charged_count BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN charged_vcpus BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN charged_memory_mib BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE sandboxes ADD COLUMN charged_storage BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE checkpoints ADD COLUMN charged_storage BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE builds ADD COLUMN charged_vcpus BIGINT NOT NULL DEFAULT 0;"
    "ALTER TABLE builds ADD COLUMN charged_memory_mib BIGINT NOT NULL DEFAULT 0;"
    "CREATE TABLE blob_charges ("
    "  org_id TEXT NOT NULL, digest TEXT NOT NULL, size BIGINT NOT NULL,"
    "  PRIMARY KEY (org_id, digest));"
    "UPDATE sandboxes SET charged_count = 1, charged_storage = disk_mib * 1048576"
    "  WHERE forget_at = 0;"
    "UPDATE sandboxes SET"
    "  charged_vcpus = CASE WHEN vcpus > requested_vcpus THEN vcpus ELSE requested_vcpus END,"
    "  charged_memory_mib = CASE WHEN memory_mib > requested_memory_mib THEN memory_mib"
    "   ELSE requested_memory_mib END"
    "  WHERE forget_at = 0"
    "  AND (desired_state = 'running' OR state NOT IN ('suspended', 'stopped', 'failed'));"
    "UPDATE checkpoints SET charged_storage = CASE WHEN state = 'ready' THEN size"
    "  ELSE (disk_mib + has_memory * memory_mib) * 1048576 END"
    "  WHERE tier <> 'fork' AND state <> 'discarded';"
    "CREATE INDEX sandboxes_active ON sandboxes (org_id, id) WHERE charged_vcpus > 0;"
    "UPDATE orgs SET (sandbox_count, active_count, used_vcpus, used_memory_mib, used_storage) ="
    "  (SELECT coalesce(sum(charged_count), 0), count(nullif(charged_vcpus, 0)),"
    "   coalesce(sum(charged_vcpus), 0), coalesce(sum(charged_memory_mib), 0),"
    "   coalesce(sum(charged_storage), 0) FROM sandboxes WHERE org_id = orgs.id);"
    "UPDATE orgs SET used_storage = used_storage +"
    "  (SELECT coalesce(sum(charged_storage), 0) FROM checkpoints WHERE org_id = orgs.id);",

    /* Login links. */
    "CREATE TABLE passes ("
    "  hash TEXT PRIMARY KEY, id TEXT NOT NULL, maker_hash TEXT NOT NULL, traded BIGINT NOT NULL,"
    "  expires_at BIGINT NOT NULL);"
    "CREATE INDEX passes_by_maker ON passes (maker_hash);"
    "CREATE INDEX passes_by_expiry ON passes (expires_at);"

    /* The list of all builds. */
    "CREATE INDEX builds_by_org ON builds (org_id, id);",
};

bool schema_migrate(struct transaction *tx, struct error *err)
{
    const int64_t newest = COUNT_OF(migrations);
    int64_t version = 0;
    if (!query_script(tx, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)",
                      err) ||
        !query_rows(tx, "SELECT coalesce(max(version), 0) FROM migrations", SQL_NO_VALUES,
                    read_number, &version, err))
        return false;
    if (version < 0 || version > newest)
        return fail(err, ERR_PRECONDITION,
                    "its schema has version %lld, which needs a newer Airlock (this one has %lld)",
                    (long long)version, (long long)newest);
    for (; version < newest; version++)
        if (!query_script(tx, migrations[version], err) ||
            !query_run(tx, "INSERT INTO migrations (version) VALUES ($1)",
                       SQL_VALUES(SQL_NUMBER(version + 1)), err))
            return fail_wrap(err, "migration %lld", (long long)version + 1);
    return true;
}
