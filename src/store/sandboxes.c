#include "base/text.h"
#include "store/charges.h"
#include "store/query.h"
#include "store/secrets.h"

#include <ctype.h>

#define COLUMNS                                                                                    \
    "org_id, id, name, state, desired_state, template_reference, template_digest,"                 \
    " wanted_runtime, runtime, requested_vcpus, requested_memory_mib, requested_disk_mib,"         \
    " vcpus, memory_mib, disk_mib, node_id, machine_id, generation, failure,"                      \
    " created_at, updated_at, forget_at, env, metadata, network_policy,"                           \
    " idle_policy, lifetime_ms, parent_id, checkpoint_id, ingress, archive_id, archived, stranded"
#define SELECT                                                                                     \
    "SELECT " COLUMNS ", checkpoint_interval_ms, checkpoints_kept, accessed_at, commanded_at,"     \
    " busy_at, checkpointed_at, sampled_at, sampled_cpu_us, sampled_bytes, in_use, due_at,"        \
    " deadline_goal, deadline_at, next_run_ms, usual_run_ms, retention_ms, rested_at"              \
    " FROM sandboxes"

enum {
    SHORT_ID_DIGITS = 12,
    FILTERED_PAGE_ROWS = 256,
};

static void read_clocks(struct row *row, struct clocks *out)
{
    out->accessed_at = row_number(row);
    out->commanded_at = row_number(row);
    out->busy_at = row_number(row);
    out->checkpointed_at = row_number(row);
    out->sampled_at = row_number(row);
    out->sampled_cpu_us = row_number(row);
    out->sampled_bytes = row_number(row);
    out->in_use = row_number(row) != 0;
    out->due_at = row_number(row);
}

static void read_deadline(struct row *row, struct deadline *out)
{
    out->goal = ROW_CHOICE(row, sandbox_state_names);
    out->at = row_number(row);
    out->next_run_ms = row_number(row);
    out->usual_run_ms = row_number(row);
    out->retention_ms = row_number(row);
    out->rested_at = row_number(row);
}

static bool read_sandbox(struct row *row, void *context)
{
    struct sandbox *sandbox = context;
    ROW_TEXT(row, sandbox->org_id);
    ROW_TEXT(row, sandbox->id);
    ROW_TEXT(row, sandbox->name);
    sandbox->state = ROW_CHOICE(row, sandbox_state_names);
    sandbox->desired = ROW_CHOICE(row, sandbox_state_names);
    ROW_TEXT(row, sandbox->template_reference);
    ROW_TEXT(row, sandbox->template_digest);
    ROW_TEXT(row, sandbox->wanted_runtime);
    ROW_TEXT(row, sandbox->runtime);
    row_resources(row, &sandbox->requested);
    row_resources(row, &sandbox->allocated);
    ROW_TEXT(row, sandbox->node_id);
    ROW_TEXT(row, sandbox->machine_id);
    sandbox->generation = row_number(row);
    ROW_TEXT(row, sandbox->failure);
    sandbox->created_at = row_number(row);
    sandbox->updated_at = row_number(row);
    sandbox->forget_at = row_number(row);
    row_json(row, &sandbox->env);
    row_json(row, &sandbox->metadata);
    row_json(row, &sandbox->network_policy);
    row_json(row, &sandbox->idle_policy);
    sandbox->lifetime_ms = row_number(row);
    ROW_TEXT(row, sandbox->parent_id);
    ROW_TEXT(row, sandbox->checkpoint_id);
    row_json(row, &sandbox->ingress);
    ROW_TEXT(row, sandbox->archive_id);
    sandbox->archived = row_number(row) != 0;
    sandbox->stranded = row_number(row) != 0;
    sandbox->periodic.interval_ms = row_number(row);
    sandbox->periodic.keep = (uint32_t)row_number(row);
    read_clocks(row, &sandbox->clocks);
    read_deadline(row, &sandbox->deadline);
    return true;
}

static bool put_record(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    autobuf struct buf env = {0};
    autobuf struct buf metadata = {0};
    autobuf struct buf policy = {0};
    autobuf struct buf idle_policy = {0};
    autobuf struct buf ingress = {0};
    const struct resources *requested = &sandbox->requested;
    const struct resources *allocated = &sandbox->allocated;
    return query_run(
        tx,
        "INSERT INTO sandboxes (" COLUMNS ", short_id) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9,"
        " $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26,"
        " $27, $28, $29, $30, $31, $32, $33, $34)"
        " ON CONFLICT (org_id, id) DO UPDATE SET state = $4, desired_state = $5,"
        " template_digest = $7, runtime = $9, vcpus = $13, memory_mib = $14, disk_mib = $15,"
        " node_id = $16, machine_id = $17, generation = $18,"
        " failure = $19, updated_at = $21, forget_at = $22, archive_id = $31, archived = $32,"
        " stranded = $33",
        SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id), SQL_TEXT(sandbox->name),
                   SQL_TEXT(sandbox_state_names[sandbox->state]),
                   SQL_TEXT(sandbox_state_names[sandbox->desired]),
                   SQL_TEXT(sandbox->template_reference), SQL_TEXT(sandbox->template_digest),
                   SQL_TEXT(sandbox->wanted_runtime), SQL_TEXT(sandbox->runtime),
                   SQL_NUMBER(requested->vcpus), SQL_NUMBER(requested->memory_mib),
                   SQL_NUMBER(requested->disk_mib), SQL_NUMBER(allocated->vcpus),
                   SQL_NUMBER(allocated->memory_mib), SQL_NUMBER(allocated->disk_mib),
                   SQL_TEXT(sandbox->node_id), SQL_TEXT(sandbox->machine_id),
                   SQL_NUMBER(sandbox->generation), SQL_TEXT(sandbox->failure),
                   SQL_NUMBER(sandbox->created_at), SQL_NUMBER(sandbox->updated_at),
                   SQL_NUMBER(sandbox->forget_at), sql_json(&env, sandbox->env),
                   sql_json(&metadata, sandbox->metadata),
                   sql_json(&policy, sandbox->network_policy),
                   sql_json(&idle_policy, sandbox->idle_policy), SQL_NUMBER(sandbox->lifetime_ms),
                   SQL_TEXT(sandbox->parent_id), SQL_TEXT(sandbox->checkpoint_id),
                   sql_json(&ingress, sandbox->ingress), SQL_TEXT(sandbox->archive_id),
                   SQL_NUMBER(sandbox->archived), SQL_NUMBER(sandbox->stranded),
                   SQL_TEXT(sandbox->id + strlen(sandbox->id) - SHORT_ID_DIGITS)),
        err);
}

bool store_put_sandbox(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    return put_record(tx, sandbox, err) && store_put_clocks(tx, sandbox, err) &&
           charge_sandbox(tx, sandbox, err);
}

bool store_revise_sandbox(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    autobuf struct buf metadata = {0};
    autobuf struct buf policy = {0};
    autobuf struct buf idle_policy = {0};
    return query_run(
        tx,
        "UPDATE sandboxes SET metadata = $3, network_policy = $4, idle_policy = $5,"
        " lifetime_ms = $6, checkpoint_interval_ms = $7, checkpoints_kept = $8,"
        " requested_vcpus = $9, requested_memory_mib = $10 WHERE org_id = $1 AND id = $2",
        SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id),
                   sql_json(&metadata, sandbox->metadata),
                   sql_json(&policy, sandbox->network_policy),
                   sql_json(&idle_policy, sandbox->idle_policy), SQL_NUMBER(sandbox->lifetime_ms),
                   SQL_NUMBER(sandbox->periodic.interval_ms), SQL_NUMBER(sandbox->periodic.keep),
                   SQL_NUMBER(sandbox->requested.vcpus), SQL_NUMBER(sandbox->requested.memory_mib)),
        err);
}

bool store_get_sandbox(struct transaction *tx, const char *org_id, const char *id,
                       struct sandbox *out, struct error *err)
{
    return query_one(tx, SELECT " WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_sandbox, out, "sandbox", err);
}

bool store_find_sandbox(struct transaction *tx, const char *id, struct sandbox *out,
                        struct error *err)
{
    return query_one(tx, SELECT " WHERE id = $1", SQL_VALUES(SQL_TEXT(id)), read_sandbox, out,
                     "sandbox", err);
}

bool store_get_sandbox_on(struct transaction *tx, const char *machine_id, struct sandbox *out,
                          struct error *err)
{
    return query_one(tx, SELECT " WHERE machine_id = $1 AND machine_id <> ''",
                     SQL_VALUES(SQL_TEXT(machine_id)), read_sandbox, out, "sandbox", err);
}

bool store_delete_sandbox(struct transaction *tx, const struct sandbox *sandbox, struct error *err)
{
    return query_run(tx, "DELETE FROM sessions WHERE sandbox_id = $1",
                     SQL_VALUES(SQL_TEXT(sandbox->id)), err) &&
           query_run(tx, "DELETE FROM exposures WHERE sandbox_id = $1",
                     SQL_VALUES(SQL_TEXT(sandbox->id)), err) &&
           query_run(tx, "DELETE FROM samples WHERE sandbox_id = $1",
                     SQL_VALUES(SQL_TEXT(sandbox->id)), err) &&
           store_clear_secret_uses(tx, sandbox, err) &&
           store_set_sandbox_charge(tx, sandbox, &(struct amounts){0}, err) &&
           query_run(tx, "DELETE FROM sandboxes WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(sandbox->org_id), SQL_TEXT(sandbox->id)), err);
}

struct listing {
    sandbox_visitor *visit;
    void *context;
    struct sandbox_filter filter; /* its limit counts down */
    int64_t rows_passed;          /* without ending the listing */
    char last_id[ID_SIZE];
};

static bool read_listed(struct row *row, void *context)
{
    struct listing *listing = context;
    autosandbox struct sandbox sandbox = {0};
    read_sandbox(row, &sandbox);
    if (row->bad || (filter_fits(&listing->filter, &sandbox) &&
                     !(listing->visit(listing->context, &sandbox) && --listing->filter.limit)))
        return false;
    text_copy(listing->last_id, ID_SIZE, sandbox.id);
    listing->rows_passed++;
    return true;
}

static struct sql_value rows_to_read(const struct sandbox_filter *filter)
{
    return SQL_NUMBER(filter_narrows(filter) ? FILTERED_PAGE_ROWS : (int64_t)filter->limit);
}

/*
 * Each way of matching has its own index; `id || ''` and the range of names keep them from walking
 * the ids instead. '~' sorts after every character of an id.
 */
static bool list_by_ref(struct transaction *tx, const char *org_id, const char *before_id,
                        const struct sandbox_filter *filter, struct listing *listing,
                        struct error *err)
{
    if (!filter->ref[0] || !utf8_valid(text_slice(filter->ref)))
        return true;
    autofree char *lower = must_strdup(filter->ref);
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    autofree char *id =
        must_format("%s%s", text_starts(lower, SANDBOX_ID_PREFIX) ? "" : SANDBOX_ID_PREFIX, lower);
    autofree char *id_end = must_format("%s~", id);
    return query_rows(
        tx,
        SELECT " WHERE org_id = $1 AND id IN ("
               " SELECT id FROM (SELECT id FROM sandboxes WHERE org_id = $1 AND name <> ''"
               "  AND name >= $4 AND (name, id) < ($4, $2) ORDER BY name DESC, id DESC LIMIT $3)"
               "  AS by_name"
               " UNION SELECT id FROM (SELECT id FROM sandboxes WHERE org_id = $1"
               "  AND id >= $5 AND id < $6 ORDER BY id DESC LIMIT $3) AS by_id"
               " UNION SELECT id FROM sandboxes WHERE org_id = $1 AND short_id <> ''"
               "  AND short_id >= $7 AND short_id < $7 || '~' AND id || '' < $2"
               ") ORDER BY id || '' DESC LIMIT $3",
        SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(before_id), rows_to_read(filter),
                   SQL_TEXT(filter->ref), SQL_TEXT(id),
                   SQL_TEXT(strcmp(id_end, before_id) < 0 ? id_end : before_id), SQL_TEXT(lower)),
        read_listed, listing, err);
}

/* As ranges: given `org_id = $1`, PostgreSQL may walk the ids of every organisation instead. */
static bool list_page(struct transaction *tx, const char *org_id,
                      const struct sandbox_filter *filter, struct listing *listing,
                      struct error *err)
{
    const char *before_id = filter->before_id ? filter->before_id : "~";
    if (filter->ref)
        return list_by_ref(tx, org_id, before_id, filter, listing, err);
    if (filter->after_id)
        return query_rows(
            tx,
            SELECT " WHERE org_id <= $1 AND (org_id, id) > ($1, $2) ORDER BY org_id, id LIMIT $3",
            SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(filter->after_id), rows_to_read(filter)),
            read_listed, listing, err);
    return query_rows(tx,
                      SELECT " WHERE org_id >= $1 AND (org_id, id) < ($1, $2)"
                             " ORDER BY org_id DESC, id DESC LIMIT $3",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(before_id), rows_to_read(filter)),
                      read_listed, listing, err);
}

/* In pages, since PostgreSQL sends every row that is asked for and a filter may pass over many. */
bool store_list_sandboxes(struct transaction *tx, const char *org_id,
                          const struct sandbox_filter *filter, sandbox_visitor *visit,
                          void *context, struct error *err)
{
    struct listing listing = {visit, context, *filter};
    struct sandbox_filter page = *filter;
    char from_id[ID_SIZE];
    do {
        listing.rows_passed = 0;
        if (!list_page(tx, org_id, &page, &listing, err))
            return false;
        text_copy(from_id, ID_SIZE, listing.last_id);
        page.before_id = from_id;
        page.after_id = filter->after_id ? from_id : NULL;
    } while (listing.rows_passed == rows_to_read(filter).number);
    return true;
}

bool store_list_placed_sandboxes(struct transaction *tx, const char *node_id,
                                 sandbox_visitor *visit, void *context, struct error *err)
{
    struct listing listing = {visit, context, {.limit = SIZE_MAX}};
    if (node_id)
        return query_rows(tx, SELECT " WHERE node_id = $1 AND node_id <> ''",
                          SQL_VALUES(SQL_TEXT(node_id)), read_listed, &listing, err);
    return query_rows(tx, SELECT " WHERE machine_id <> ''", SQL_NO_VALUES, read_listed, &listing,
                      err);
}
