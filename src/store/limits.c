#include "store/limits.h"

#include "store/query.h"

#define USAGE "sandbox_count, used_vcpus, used_memory_mib, used_storage, active_count"
#define QUOTA "quota_sandboxes, quota_vcpus, quota_memory_mib, quota_storage"

enum {
    NAME_SIZE = 256
};

static void row_amounts(struct row *row, struct amounts *out)
{
    for (int i = 0; i < AMOUNT_COUNT; i++)
        out->of[i] = row_number(row);
}

static void row_usage(struct row *row, struct org_usage *out)
{
    row_amounts(row, &out->used);
    out->active_sandboxes = row_number(row);
}

struct standing {
    struct org_usage *usage;
    struct amounts *quota;
};

static bool read_standing(struct row *row, void *context)
{
    const struct standing *standing = context;
    row_usage(row, standing->usage);
    if (standing->quota)
        row_amounts(row, standing->quota);
    return true;
}

bool store_get_usage(struct transaction *tx, const char *org_id, struct org_usage *out,
                     struct amounts *quota, struct error *err)
{
    return query_one(tx, "SELECT " USAGE ", " QUOTA " FROM orgs WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(org_id)), read_standing, &(struct standing){out, quota},
                     "organisation", err);
}

bool store_put_quota(struct transaction *tx, const char *org_id, const struct amounts *quota,
                     struct error *err)
{
    const int64_t *of = quota->of;
    return query_run(tx,
                     "UPDATE orgs SET quota_sandboxes = $2, quota_vcpus = $3,"
                     " quota_memory_mib = $4, quota_storage = $5 WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_NUMBER(of[AMOUNT_SANDBOXES]),
                                SQL_NUMBER(of[AMOUNT_VCPUS]), SQL_NUMBER(of[AMOUNT_MEMORY]),
                                SQL_NUMBER(of[AMOUNT_STORAGE])),
                     err);
}

struct listing {
    usage_visitor *visit;
    void *context;
};

static bool read_listed(struct row *row, void *context)
{
    const struct listing *listing = context;
    char id[ID_SIZE], name[NAME_SIZE];
    struct org_usage usage;
    ROW_TEXT(row, id);
    ROW_TEXT(row, name);
    row_usage(row, &usage);
    if (!row->bad)
        listing->visit(listing->context, id, name, &usage);
    return true;
}

bool store_list_usage(struct transaction *tx, usage_visitor *visit, void *context,
                      struct error *err)
{
    return query_rows(tx, "SELECT id, name, " USAGE " FROM orgs ORDER BY name", SQL_NO_VALUES,
                      read_listed, &(struct listing){visit, context}, err);
}

bool store_get_bounds(struct transaction *tx, const char *org_id, json_t **out, struct error *err)
{
    return query_one(tx, "SELECT bounds FROM orgs WHERE id = $1", SQL_VALUES(SQL_TEXT(org_id)),
                     read_json, (void *)out, "organisation", err);
}

bool store_put_bounds(struct transaction *tx, const char *org_id, const json_t *bounds,
                      struct error *err)
{
    autobuf struct buf text = {0};
    return query_run(tx, "UPDATE orgs SET bounds = $2 WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(org_id), sql_json(&text, bounds)), err);
}

bool store_list_active_sandboxes(struct transaction *tx, const char *org_id, json_t *ids,
                                 struct error *err)
{
    return query_rows(tx, "SELECT id FROM sandboxes WHERE org_id = $1 AND charged_vcpus > 0",
                      SQL_VALUES(SQL_TEXT(org_id)), collect_text, ids, err);
}
