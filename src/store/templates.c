#include "store/templates.h"

#include "base/clock.h"
#include "store/query.h"

bool store_put_template(struct transaction *tx, const char *org_id, const char *name,
                        const char *tag, const char *digest, const char *manifest,
                        struct error *err)
{
    return query_run(tx,
                     "INSERT INTO releases (org_id, name, digest, manifest, created_at)"
                     " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org_id, name, digest) DO NOTHING",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_TEXT(digest),
                                SQL_TEXT(manifest), SQL_NUMBER(clock_wall_ms())),
                     err) &&
           query_run(tx,
                     "INSERT INTO tags (org_id, name, tag, digest) VALUES ($1, $2, $3, $4)"
                     " ON CONFLICT (org_id, name, tag) DO UPDATE SET digest = $4",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name), SQL_TEXT(tag), SQL_TEXT(digest)),
                     err);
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

static bool read_manifest(struct row *row, void *context)
{
    row_json(row, context);
    return true;
}

bool store_get_manifest(struct transaction *tx, const char *org_id, const char *digest,
                        json_t **out, struct error *err)
{
    return query_one(tx, "SELECT manifest FROM releases WHERE org_id = $1 AND digest = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(digest)), read_manifest, (void *)out,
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
