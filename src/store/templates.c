#include "store/templates.h"

#include "base/clock.h"
#include "store/query.h"

#define RELEASE_KEY(key) SQL_TEXT((key).org_id), SQL_TEXT((key).name), SQL_TEXT((key).digest)
#define RELEASE_COLUMNS "org_id, name, digest, manifest, provenance, created_at"
#define UNLESS_THERE " ON CONFLICT (org_id, name, digest) DO NOTHING"

bool store_add_release(struct transaction *tx, struct release_key key, const char *manifest,
                       const json_t *provenance, struct error *err)
{
    autobuf struct buf text = {0};
    return query_run(tx,
                     "INSERT INTO releases (" RELEASE_COLUMNS ")"
                     " VALUES ($1, $2, $3, $4, $5, $6)" UNLESS_THERE,
                     SQL_VALUES(RELEASE_KEY(key), SQL_TEXT(manifest), sql_json(&text, provenance),
                                SQL_NUMBER(clock_wall_ms())),
                     err);
}

bool store_copy_release(struct transaction *tx, struct release_key key, const char *new_name,
                        struct error *err)
{
    return query_run(tx,
                     "INSERT INTO releases (" RELEASE_COLUMNS ")"
                     " SELECT org_id, $4, digest, manifest, provenance, created_at FROM releases"
                     " WHERE org_id = $1 AND name = $2 AND $3 IN (digest, '')" UNLESS_THERE,
                     SQL_VALUES(RELEASE_KEY(key), SQL_TEXT(new_name)), err);
}

bool store_put_tag(struct transaction *tx, struct release_key key, const char *tag,
                   struct error *err)
{
    return query_run(tx,
                     "INSERT INTO tags (org_id, name, digest, tag) VALUES ($1, $2, $3, $4)"
                     " ON CONFLICT (org_id, name, tag) DO UPDATE SET digest = $3",
                     SQL_VALUES(RELEASE_KEY(key), SQL_TEXT(tag)), err);
}

bool store_put_template(struct transaction *tx, const char *org_id, const char *name,
                        const char *tag, const char *digest, const char *manifest,
                        struct error *err)
{
    const struct release_key key = {org_id, name, digest};
    return store_add_release(tx, key, manifest, NULL, err) && store_put_tag(tx, key, tag, err);
}

bool store_delete_tag(struct transaction *tx, const char *org_id, const char *name, const char *tag,
                      struct error *err)
{
    return query_run(tx, "DELETE FROM tags WHERE org_id = $1 AND name = $2 AND tag = $3",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_TEXT(tag)), err);
}

bool store_list_tags(struct transaction *tx, struct release_key key, json_t *tags,
                     struct error *err)
{
    return query_rows(
        tx, "SELECT tag FROM tags WHERE org_id = $1 AND name = $2 AND digest = $3 ORDER BY tag",
        SQL_VALUES(RELEASE_KEY(key)), collect_text, tags, err);
}

bool store_get_tag(struct transaction *tx, const char *org_id, const char *name, const char *tag,
                   char digest[DIGEST_SIZE], struct error *err)
{
    return query_one(tx, "SELECT digest FROM tags WHERE org_id = $1 AND name = $2 AND tag = $3",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_TEXT(tag)), read_digest,
                     digest, "tag", err);
}

struct matches {
    char *digest;
    size_t count;
};

static bool read_match(struct row *row, void *context)
{
    struct matches *matches = context;
    matches->count++;
    return read_digest(row, matches->digest);
}

bool store_match_releases(struct transaction *tx, const char *org_id, const char *name,
                          const char *digest_prefix, char digest[DIGEST_SIZE], size_t *count,
                          struct error *err)
{
    struct matches matches = {0};
    matches.digest = digest;
    bool ok = query_rows(tx,
                         "SELECT digest FROM releases WHERE org_id = $1 AND name = $2"
                         " AND digest >= $3 AND digest < $3 || '~' LIMIT 2",
                         SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_TEXT(digest_prefix)),
                         read_match, &matches, err);
    *count = matches.count;
    return ok;
}

bool store_get_manifest(struct transaction *tx, const char *org_id, const char *digest,
                        json_t **out, struct error *err)
{
    return query_one(tx, "SELECT manifest FROM releases WHERE org_id = $1 AND digest = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(digest)), read_json, (void *)out,
                     "template release", err);
}

static bool read_template(struct row *row, void *context)
{
    struct stored_template *template = context;
    ROW_TEXT(row, template->name);
    template->created_at = row_number(row);
    template->updated_at = row_number(row);
    return true;
}

bool store_find_template(struct transaction *tx, const char *org_id, const char *from,
                         bool inclusive, struct stored_template *out, struct error *err)
{
    return query_one(tx,
                     "SELECT name, min(created_at), max(created_at) FROM releases"
                     " WHERE org_id = $1 AND name >= $2 AND name <> $3"
                     " GROUP BY name ORDER BY name LIMIT 1",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(from), SQL_TEXT(inclusive ? "" : from)),
                     read_template, out, "template", err);
}

static bool read_release(struct row *row, void *context)
{
    struct stored_release **next = context;
    struct stored_release *release = (*next)++;
    ROW_TEXT(row, release->tag);
    ROW_TEXT(row, release->digest);
    release->created_at = row_number(row);
    return true;
}

bool store_list_releases(struct transaction *tx, const char *org_id, const char *name, size_t limit,
                         struct stored_release *out, size_t *count, struct error *err)
{
    struct stored_release *next = out;
    bool ok = query_rows(tx,
                         "SELECT coalesce(t.tag, ''), r.digest, r.created_at FROM releases r"
                         " LEFT JOIN tags t"
                         " ON t.org_id = r.org_id AND t.name = r.name AND t.digest = r.digest"
                         " WHERE r.org_id = $1 AND r.name = $2"
                         " ORDER BY t.tag IS NULL, r.created_at DESC, r.digest, t.tag LIMIT $3",
                         SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_NUMBER((int64_t)limit)),
                         read_release, (void *)&next, err);
    *count = (size_t)(next - out);
    return ok;
}

struct provenance_row {
    json_t **provenance;
    int64_t created_at;
};

static bool read_provenance(struct row *row, void *context)
{
    struct provenance_row *found = context;
    row_json(row, found->provenance);
    found->created_at = row_number(row);
    return true;
}

bool store_get_provenance(struct transaction *tx, struct release_key key, json_t **out,
                          int64_t *created_at, struct error *err)
{
    struct provenance_row found = {out};
    bool ok =
        query_one(tx,
                  "SELECT provenance, created_at FROM releases"
                  " WHERE org_id = $1 AND name = $2 AND digest = $3",
                  SQL_VALUES(RELEASE_KEY(key)), read_provenance, &found, "template release", err);
    *created_at = found.created_at;
    return ok;
}

bool store_retire_releases(struct transaction *tx, struct release_key key, struct error *err)
{
    return store_copy_release(tx, key, "", err) &&
           query_run(tx, "DELETE FROM tags WHERE org_id = $1 AND name = $2 AND $3 IN (digest, '')",
                     SQL_VALUES(RELEASE_KEY(key)), err) &&
           query_run(tx,
                     "DELETE FROM releases WHERE org_id = $1 AND name = $2 AND $3 IN (digest, '')",
                     SQL_VALUES(RELEASE_KEY(key)), err);
}

#define UNTAGGED                                                                                   \
    " FROM releases WHERE org_id = $1 AND name <> '' AND NOT EXISTS (SELECT 1 FROM tags t"         \
    " WHERE t.org_id = $1 AND t.name = releases.name AND t.digest = releases.digest)"              \
    " AND name || '@sha256:' || digest NOT IN"                                                     \
    " (SELECT template_reference FROM pools WHERE org_id = $1)"

bool store_retire_untagged(struct transaction *tx, const char *org_id, uint64_t *count,
                           struct error *err)
{
    return query_run(
               tx,
               "INSERT INTO releases (" RELEASE_COLUMNS ")"
               " SELECT org_id, '', digest, manifest, provenance, created_at" UNTAGGED UNLESS_THERE,
               SQL_VALUES(SQL_TEXT(org_id)), err) &&
           query_rows(tx, "DELETE" UNTAGGED " RETURNING 1", SQL_VALUES(SQL_TEXT(org_id)), count_row,
                      count, err);
}

struct manifest_walk {
    manifest_visitor *visit;
    void *context;
};

static bool visit_manifest(struct row *row, void *context)
{
    const struct manifest_walk *walk = context;
    json_auto_t *manifest = NULL;
    row_json(row, &manifest);
    if (manifest)
        walk->visit(walk->context, manifest);
    return true;
}

static bool collect_dropped(struct row *row, void *dropped)
{
    char org_id[ID_SIZE];
    json_t *manifest = NULL;
    ROW_TEXT(row, org_id);
    row_json(row, &manifest);
    json_array_append_new(dropped, json_pack("[so?]", org_id, manifest));
    return true;
}

bool store_drop_retired(struct transaction *tx, json_t *dropped, struct error *err)
{
    return query_rows(
        tx,
        "DELETE FROM releases WHERE org_id IN (SELECT id FROM orgs) AND name = ''"
        " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE template_digest = releases.digest)"
        " AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE template_digest = releases.digest)"
        " RETURNING org_id, manifest",
        SQL_NO_VALUES, collect_dropped, dropped, err);
}

bool store_list_manifests(struct transaction *tx, manifest_visitor *visit, void *context,
                          struct error *err)
{
    return query_rows(tx, "SELECT manifest FROM releases", SQL_NO_VALUES, visit_manifest,
                      &(struct manifest_walk){visit, context}, err);
}

bool store_see_stock(struct transaction *tx, const char *digest, struct error *err)
{
    return query_run(tx, "INSERT INTO stock_digests (digest) VALUES ($1) ON CONFLICT DO NOTHING",
                     SQL_VALUES(SQL_TEXT(digest)), err);
}

bool store_has_seen_stock(struct transaction *tx, const char *digest, bool *seen, struct error *err)
{
    uint64_t count = 0;
    bool ok = query_rows(tx, "SELECT 1 FROM stock_digests WHERE digest = $1",
                         SQL_VALUES(SQL_TEXT(digest)), count_row, &count, err);
    *seen = count > 0;
    return ok;
}
