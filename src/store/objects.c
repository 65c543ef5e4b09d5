/* An object's `due_at` is when the sweeper next looks at it, or 0 while something wants it. */
#include "store/objects.h"

#include "base/text.h"
#include "store/query.h"

#define WANTED                                                                                     \
    "(EXISTS (SELECT 1 FROM holds WHERE holds.subject = objects.subject)"                          \
    " OR EXISTS (SELECT 1 FROM blobs WHERE blobs.digest = objects.subject))"
#define HAS_TWIN                                                                                   \
    "EXISTS (SELECT 1 FROM objects twin WHERE twin.subject = objects.subject"                      \
    " AND twin.state = 'stored')"

bool store_hold(struct transaction *tx, const char *holder, const char *subject, int64_t expires_at,
                struct error *err)
{
    return query_run(tx,
                     "INSERT INTO holds (holder, subject, expires_at) VALUES ($1, $2, $3)"
                     " ON CONFLICT (holder, subject) DO UPDATE SET expires_at = $3",
                     SQL_VALUES(SQL_TEXT(holder), SQL_TEXT(subject), SQL_NUMBER(expires_at)), err);
}

/* The sweeper does the rest: writers that ran side by side could deadlock on shared objects. */
bool store_end_holds(struct transaction *tx, const char *holder, struct error *err)
{
    return query_run(tx, "UPDATE holds SET expires_at = 1 WHERE holder = $1",
                     SQL_VALUES(SQL_TEXT(holder)), err);
}

bool store_list_held(struct transaction *tx, const char *holder, struct names *subjects,
                     struct error *err)
{
    return query_rows(tx, "SELECT subject FROM holds WHERE holder = $1",
                      SQL_VALUES(SQL_TEXT(holder)), collect_name, subjects, err);
}

static bool read_object(struct row *row, void *context)
{
    struct stored_object *object = context;
    ROW_TEXT(row, object->name);
    object->size = row_number(row);
    return true;
}

bool store_find_object(struct transaction *tx, const char *subject, struct stored_object *out,
                       struct error *err)
{
    return query_one(tx, "SELECT name, size FROM objects WHERE subject = $1 AND state = 'stored'",
                     SQL_VALUES(SQL_TEXT(subject)), read_object, out, "object", err);
}

bool store_has_upload(struct transaction *tx, const char *subject, int64_t at, bool *found,
                      struct error *err)
{
    uint64_t count = 0;
    bool ok = query_rows(tx,
                         "SELECT 1 FROM objects WHERE subject = $1"
                         " AND (state = 'stored' OR (state = 'uploading' AND due_at >= $2))",
                         SQL_VALUES(SQL_TEXT(subject), SQL_NUMBER(at)), count_row, &count, err);
    *found = count > 0;
    return ok;
}

bool store_note_object(struct transaction *tx, const char *subject,
                       const struct stored_object *object, int64_t linger_ms, int64_t given_up_at,
                       struct error *err)
{
    return query_run(tx,
                     "INSERT INTO objects (name, subject, state, size, linger_ms, due_at)"
                     " VALUES ($1, $2, 'uploading', $3, $4, $5)",
                     SQL_VALUES(SQL_TEXT(object->name), SQL_TEXT(subject), SQL_NUMBER(object->size),
                                SQL_NUMBER(linger_ms), SQL_NUMBER(given_up_at)),
                     err);
}

bool store_finish_object(struct transaction *tx, const char *name, int64_t now, struct error *err)
{
    int64_t found = 0;
    return query_one(
        tx,
        "UPDATE objects SET"
        " state = CASE WHEN " HAS_TWIN " THEN 'doomed' ELSE 'stored' END,"
        " due_at = CASE WHEN " WANTED " AND NOT " HAS_TWIN " THEN 0 ELSE CAST($2 AS BIGINT) END"
        " WHERE name = $1 AND state = 'uploading' RETURNING 1",
        SQL_VALUES(SQL_TEXT(name), SQL_NUMBER(now)), read_number, &found, "upload", err);
}

bool store_give_up_object(struct transaction *tx, const char *name, int64_t at, struct error *err)
{
    return query_run(tx,
                     "UPDATE objects SET state = 'abandoned', due_at = $2"
                     " WHERE name = $1 AND state = 'uploading'",
                     SQL_VALUES(SQL_TEXT(name), SQL_NUMBER(at)), err);
}

bool store_release_subject(struct transaction *tx, const char *subject, int64_t now,
                           struct error *err)
{
    return query_run(tx,
                     "UPDATE objects SET due_at = linger_ms + $2"
                     " WHERE subject = $1 AND state = 'stored' AND NOT " WANTED,
                     SQL_VALUES(SQL_TEXT(subject), SQL_NUMBER(now)), err);
}

bool store_expire_holds(struct transaction *tx, int64_t now, bool *more, struct error *err)
{
    autonames struct names subjects = {0};
    if (!query_rows(tx,
                    "DELETE FROM holds WHERE (holder, subject) IN (SELECT holder, subject"
                    " FROM holds WHERE expires_at > 0 AND expires_at <= $1"
                    " ORDER BY expires_at LIMIT $2) RETURNING subject",
                    SQL_VALUES(SQL_NUMBER(now), SQL_NUMBER(SWEEP_BATCH)), collect_name, &subjects,
                    err))
        return false;
    *more |= subjects.count == SWEEP_BATCH;
    names_sort(&subjects);
    for (size_t i = 0; i < subjects.count; i++)
        if (!(i && text_equal(subjects.name[i], subjects.name[i - 1])) &&
            !store_release_subject(tx, subjects.name[i], now, err))
            return false;
    return true;
}

struct dooming {
    json_t *doomed;
    size_t seen;
};

static bool read_doomed(struct row *row, void *context)
{
    struct dooming *dooming = context;
    char name[OBJECT_NAME_SIZE], state[sizeof("abandoned")];
    ROW_TEXT(row, name);
    ROW_TEXT(row, state);
    dooming->seen++;
    if (!text_equal(state, "stored"))
        json_object_set_new(dooming->doomed, name, json_boolean(text_equal(state, "abandoned")));
    return true;
}

bool store_doom_objects(struct transaction *tx, int64_t now, int64_t again_at, json_t *doomed,
                        bool *more, struct error *err)
{
    struct dooming dooming = {doomed};
    bool marked = query_rows(
        tx,
        "UPDATE objects SET state = CASE WHEN state = 'uploading' THEN 'abandoned'"
        " WHEN state = 'stored' AND NOT " WANTED " THEN 'doomed' ELSE state END,"
        " due_at = CASE WHEN state = 'stored' AND " WANTED " THEN 0 ELSE CAST($2 AS BIGINT) END"
        " WHERE name IN (SELECT name FROM objects WHERE due_at > 0 AND due_at <= $1"
        " AND NOT EXISTS (SELECT 1 FROM cleanup_pauses WHERE ends_at > $1)"
        " ORDER BY due_at LIMIT $3) RETURNING name, state",
        SQL_VALUES(SQL_NUMBER(now), SQL_NUMBER(again_at), SQL_NUMBER(SWEEP_BATCH)), read_doomed,
        &dooming, err);
    *more |= dooming.seen == SWEEP_BATCH;
    return marked;
}

bool store_forget_object(struct transaction *tx, const char *name, struct error *err)
{
    return query_run(tx, "DELETE FROM objects WHERE name = $1", SQL_VALUES(SQL_TEXT(name)), err);
}
