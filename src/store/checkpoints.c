#include "store/checkpoints.h"

#include "store/archives.h"
#include "store/charges.h"
#include "store/query.h"

#define COLUMNS                                                                                    \
    "org_id, id, sandbox_id, name, tier, state, has_memory, machine_id, size,"                     \
    " template_reference, template_digest, vcpus, memory_mib, disk_mib, env, heritage, "           \
    "created_at, archive_id"
#define SELECT "SELECT " COLUMNS " FROM checkpoints WHERE org_id = $1"
#define VISIBLE " AND tier <> 'fork' AND state <> 'discarded'"
#define PAGE VISIBLE " AND id < $2 AND ($3 = '' OR name = $3) ORDER BY id DESC LIMIT $4"

const char *const checkpoint_tier_names[TIER_COUNT] = {
    [TIER_MANUAL] = "manual", [TIER_PERIODIC] = "periodic", [TIER_FORK] = "fork"};

const char *const checkpoint_state_names[CHECKPOINT_STATE_COUNT] = {
    [CHECKPOINT_CREATING] = "creating",
    [CHECKPOINT_READY] = "ready",
    [CHECKPOINT_DISCARDED] = "discarded",
};

void checkpoint_free(struct checkpoint *checkpoint)
{
    json_decref(checkpoint->env);
    json_decref(checkpoint->heritage);
    checkpoint->env = checkpoint->heritage = NULL;
}

static bool read_checkpoint(struct row *row, void *context)
{
    struct checkpoint *checkpoint = context;
    ROW_TEXT(row, checkpoint->org_id);
    ROW_TEXT(row, checkpoint->id);
    ROW_TEXT(row, checkpoint->sandbox_id);
    ROW_TEXT(row, checkpoint->name);
    checkpoint->tier = ROW_CHOICE(row, checkpoint_tier_names);
    checkpoint->state = ROW_CHOICE(row, checkpoint_state_names);
    checkpoint->has_memory = row_number(row) != 0;
    ROW_TEXT(row, checkpoint->machine_id);
    checkpoint->size = row_number(row);
    ROW_TEXT(row, checkpoint->template_reference);
    ROW_TEXT(row, checkpoint->template_digest);
    row_resources(row, &checkpoint->resources);
    row_json(row, &checkpoint->env);
    row_json(row, &checkpoint->heritage);
    checkpoint->created_at = row_number(row);
    ROW_TEXT(row, checkpoint->archive_id);
    return true;
}

static bool put_record(struct transaction *tx, const struct checkpoint *checkpoint,
                       struct error *err)
{
    autobuf struct buf env = {0};
    autobuf struct buf heritage = {0};
    const struct resources *resources = &checkpoint->resources;
    return query_run(
        tx,
        "INSERT INTO checkpoints (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,"
        " $11, $12, $13, $14, $15, $16, $17, $18) ON CONFLICT (org_id, id) DO UPDATE"
        " SET state = $6, has_memory = $7, machine_id = $8, size = $9, template_digest = $11,"
        " vcpus = $12, memory_mib = $13, archive_id = $18",
        SQL_VALUES(SQL_TEXT(checkpoint->org_id), SQL_TEXT(checkpoint->id),
                   SQL_TEXT(checkpoint->sandbox_id), SQL_TEXT(checkpoint->name),
                   SQL_TEXT(checkpoint_tier_names[checkpoint->tier]),
                   SQL_TEXT(checkpoint_state_names[checkpoint->state]),
                   SQL_NUMBER(checkpoint->has_memory), SQL_TEXT(checkpoint->machine_id),
                   SQL_NUMBER(checkpoint->size), SQL_TEXT(checkpoint->template_reference),
                   SQL_TEXT(checkpoint->template_digest), SQL_NUMBER(resources->vcpus),
                   SQL_NUMBER(resources->memory_mib), SQL_NUMBER(resources->disk_mib),
                   sql_json(&env, checkpoint->env), sql_json(&heritage, checkpoint->heritage),
                   SQL_NUMBER(checkpoint->created_at), SQL_TEXT(checkpoint->archive_id)),
        err);
}

bool store_put_checkpoint(struct transaction *tx, const struct checkpoint *checkpoint,
                          struct error *err)
{
    return put_record(tx, checkpoint, err) && charge_checkpoint(tx, checkpoint, err);
}

bool store_get_checkpoint(struct transaction *tx, const char *org_id, const char *id,
                          struct checkpoint *out, struct error *err)
{
    return query_one(tx, SELECT " AND id = $2", SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)),
                     read_checkpoint, out, "snapshot", err);
}

bool store_find_checkpoint(struct transaction *tx, const char *org_id, const char *sandbox_id,
                           const char *reference, struct checkpoint *out, struct error *err)
{
    if (!sandbox_id[0])
        return query_one(tx, SELECT VISIBLE " AND id = $2",
                         SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(reference)), read_checkpoint, out,
                         "snapshot", err);
    return query_one(tx,
                     SELECT VISIBLE " AND sandbox_id = $2 AND $3 <> '' AND (id = $3 OR name = $3)",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(sandbox_id), SQL_TEXT(reference)),
                     read_checkpoint, out, "snapshot of this sandbox", err);
}

struct listing {
    checkpoint_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct listing *listing = context;
    autocheckpoint struct checkpoint checkpoint = {0};
    read_checkpoint(row, &checkpoint);
    return !row->bad && listing->visit(listing->context, &checkpoint);
}

bool store_list_checkpoints(struct transaction *tx, const char *org_id,
                            const struct checkpoint_filter *filter, checkpoint_visitor *visit,
                            void *context, struct error *err)
{
    struct listing listing = {visit, context};
    struct sql_values values =
        SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(filter->before_id ? filter->before_id : "~"),
                   SQL_TEXT(filter->name ? filter->name : ""), SQL_NUMBER((int64_t)filter->limit),
                   SQL_TEXT(filter->sandbox_id));
    if (filter->sandbox_id)
        return query_rows(tx, SELECT " AND sandbox_id = $5" PAGE, values, read_listed, &listing,
                          err);
    values.count--;
    /* Spelt out, so that the index of names is used. */
    if (filter->name && filter->name[0])
        return query_rows(tx, SELECT " AND name = $3" PAGE, values, read_listed, &listing, err);
    return query_rows(tx, SELECT PAGE, values, read_listed, &listing, err);
}

bool store_count_manual_checkpoints(struct transaction *tx, const char *sandbox_id, int64_t *count,
                                    struct error *err)
{
    return query_rows(tx,
                      "SELECT count(*) FROM checkpoints WHERE sandbox_id = $1 AND tier = 'manual'"
                      " AND state <> 'discarded'",
                      SQL_VALUES(SQL_TEXT(sandbox_id)), read_number, count, err);
}

bool store_list_captures(struct transaction *tx, struct names *machine_ids, struct error *err)
{
    return query_rows(tx, "SELECT machine_id FROM checkpoints WHERE archive_id = ''", SQL_NO_VALUES,
                      collect_name, machine_ids, err);
}

bool store_thin_checkpoints(struct transaction *tx, const char *sandbox_id, uint32_t keep,
                            struct error *err)
{
    return query_run(tx,
                     "UPDATE checkpoints SET state = 'discarded' WHERE sandbox_id = $1"
                     " AND tier = 'periodic' AND id NOT IN (SELECT id FROM checkpoints"
                     "  WHERE sandbox_id = $1 AND tier = 'periodic' AND state = 'ready'"
                     "  ORDER BY id DESC LIMIT $2)",
                     SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(keep)), err) &&
           refund_checkpoints(tx, err);
}

bool store_discard_namesakes(struct transaction *tx, const struct checkpoint *checkpoint,
                             struct error *err)
{
    return query_run(tx,
                     "UPDATE checkpoints SET state = 'discarded' WHERE org_id = $1 AND name = $2 "
                     "AND id < $3",
                     SQL_VALUES(SQL_TEXT(checkpoint->org_id), SQL_TEXT(checkpoint->name),
                                SQL_TEXT(checkpoint->id)),
                     err) &&
           refund_checkpoints(tx, err);
}

struct collected {
    struct names *machine_ids, *archive_ids;
};

static bool read_collected(struct row *row, void *context)
{
    const struct collected *collected = context;
    return collect_name(row, collected->machine_ids) && collect_name(row, collected->archive_ids);
}

bool store_collect_checkpoints(struct transaction *tx, const char *org_id,
                               struct names *machine_ids, struct error *err)
{
    autonames struct names archive_ids = {0};
    bool ok = query_rows(
        tx,
        "DELETE FROM checkpoints WHERE state = 'discarded' AND org_id || '' = $1 AND id NOT IN"
        " (SELECT checkpoint_id FROM operations WHERE completed_at = 0)"
        " RETURNING machine_id, archive_id",
        SQL_VALUES(SQL_TEXT(org_id)), read_collected,
        &(struct collected){machine_ids, &archive_ids}, err);
    for (size_t i = 0; ok && i < archive_ids.count; i++)
        ok = store_drop_archive(tx, archive_ids.name[i], err);
    return ok;
}
