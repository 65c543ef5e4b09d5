#include "store/builds.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/charges.h"
#include "store/query.h"

#define SMALL_COLUMNS                                                                              \
    "org_id, id, name, state, digest, error, failed_step, steps_run, steps_cached, created_at,"    \
    " started_at, completed_at, tags"
#define COLUMNS SMALL_COLUMNS ", options, plan"

const char *const build_state_names[BUILD_STATE_COUNT] = {
    [BUILD_WAITING] = "waiting",     [BUILD_PENDING] = "pending", [BUILD_RUNNING] = "running",
    [BUILD_SUCCEEDED] = "succeeded", [BUILD_FAILED] = "failed",
};

const char *const build_line_kind_names[LINE_KIND_COUNT] = {
    [LINE_STEP] = "step",       [LINE_OUTPUT] = "output", [LINE_NOTE] = "note",
    [LINE_WARNING] = "warning", [LINE_ERROR] = "error",
};

void build_free(struct build *build)
{
    json_decref(build->tags);
    json_decref(build->plan);
    json_decref(build->options);
    *build = (struct build){0};
}

void build_end(struct build *build, const char *error)
{
    build->state = error ? BUILD_FAILED : BUILD_SUCCEEDED;
    build->completed_at = clock_wall_ms();
    text_copy(build->error, sizeof(build->error), error ? error : "");
    json_object_clear(build->options);
    const json_t *steps = json_object_get(build->plan, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        const char *key = NULL;
        json_t *value = NULL;
        void *next = NULL;
        json_object_foreach_safe(step, next, key, value)
        {
            if (!text_equal(key, "do") && !text_equal(key, "label"))
                json_object_del(step, key);
        }
    }
}

bool store_put_build(struct transaction *tx, const struct build *build, struct error *err)
{
    autobuf struct buf tags = {0};
    autobuf struct buf options = {0};
    autobuf struct buf plan = {0};
    return query_run(tx,
                     "INSERT INTO builds (" COLUMNS ")"
                     " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
                     " ON CONFLICT (org_id, id) DO UPDATE SET state = $4, digest = $5, error = $6,"
                     " failed_step = $7, steps_run = $8, steps_cached = $9, started_at = $11,"
                     " completed_at = $12, options = $14, plan = $15",
                     SQL_VALUES(SQL_TEXT(build->org_id), SQL_TEXT(build->id), SQL_TEXT(build->name),
                                SQL_TEXT(build_state_names[build->state]), SQL_TEXT(build->digest),
                                SQL_TEXT(build->error), SQL_NUMBER(build->failed_step),
                                SQL_NUMBER(build->steps_run), SQL_NUMBER(build->steps_cached),
                                SQL_NUMBER(build->created_at), SQL_NUMBER(build->started_at),
                                SQL_NUMBER(build->completed_at), sql_json(&tags, build->tags),
                                sql_json(&options, build->options), sql_json(&plan, build->plan)),
                     err) &&
           (!build->completed_at ||
            store_charge_build(tx, build->org_id, build->id, (struct resources){0}, err));
}

static bool read_build(struct row *row, void *context)
{
    struct build *build = context;
    ROW_TEXT(row, build->org_id);
    ROW_TEXT(row, build->id);
    ROW_TEXT(row, build->name);
    build->state = ROW_CHOICE(row, build_state_names);
    ROW_TEXT(row, build->digest);
    ROW_TEXT(row, build->error);
    build->failed_step = row_number(row);
    build->steps_run = row_number(row);
    build->steps_cached = row_number(row);
    build->created_at = row_number(row);
    build->started_at = row_number(row);
    build->completed_at = row_number(row);
    row_json(row, &build->tags);
    row_json(row, &build->options);
    row_json(row, &build->plan);
    return true;
}

bool store_get_build(struct transaction *tx, const char *org_id, const char *id, struct build *out,
                     struct error *err)
{
    return query_one(tx, "SELECT " COLUMNS " FROM builds WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_build, out, "build", err);
}

bool store_get_build_status(struct transaction *tx, const char *org_id, const char *id,
                            struct build *out, struct error *err)
{
    return query_one(tx,
                     "SELECT " SMALL_COLUMNS ", 'null',"
                     " CASE WHEN state IN ('pending', 'running') THEN 'null' ELSE plan END"
                     " FROM builds WHERE org_id = $1 AND id = $2",
                     SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(id)), read_build, out, "build", err);
}

struct build_walk {
    build_visitor *visit;
    void *context;
};

static bool visit_build(struct row *row, void *context)
{
    const struct build_walk *walk = context;
    autobuild struct build build = {0};
    return read_build(row, &build) && !row->bad && walk->visit(walk->context, &build);
}

#define BUILD_PAGE(condition)                                                                      \
    "SELECT " COLUMNS " FROM builds WHERE org_id = $1 AND " condition " AND id < $3"               \
    " ORDER BY id DESC LIMIT $4"

bool store_list_builds(struct transaction *tx, const char *org_id, const char *name,
                       const char *before_id, size_t limit, build_visitor *visit, void *context,
                       struct error *err)
{
    return query_rows(tx, name ? BUILD_PAGE("name = $2") : BUILD_PAGE("$2 = ''"),
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(name ? name : ""),
                                 SQL_TEXT(before_id[0] ? before_id : "~"),
                                 SQL_NUMBER((int64_t)limit)),
                      visit_build, &(struct build_walk){visit, context}, err);
}

bool store_count_unfinished_builds(struct transaction *tx, const char *org_id, int64_t *count,
                                   struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM builds WHERE completed_at = 0 AND org_id = $1",
                      SQL_VALUES(SQL_TEXT(org_id)), read_number, count, err);
}

bool store_add_build_line(struct transaction *tx, const char *build_id,
                          const struct build_line *line, struct error *err)
{
    return query_run(tx,
                     "INSERT INTO build_lines (build_id, seq, written_at, step, kind, line)"
                     " VALUES ($1, $2, $3, $4, $5, $6)",
                     SQL_VALUES(SQL_TEXT(build_id), SQL_NUMBER(line->seq), SQL_NUMBER(line->at),
                                SQL_NUMBER(line->step), SQL_TEXT(build_line_kind_names[line->kind]),
                                SQL_TEXT(line->text)),
                     err);
}

bool store_count_build_lines(struct transaction *tx, const char *build_id, int64_t *count,
                             struct error *err)
{
    return query_rows(tx, "SELECT coalesce(max(seq), 0) FROM build_lines WHERE build_id = $1",
                      SQL_VALUES(SQL_TEXT(build_id)), read_number, count, err);
}

struct line_walk {
    build_line_visitor *visit;
    void *context;
};

static bool visit_line(struct row *row, void *context)
{
    const struct line_walk *walk = context;
    struct build_line line;
    line.seq = row_number(row);
    line.at = row_number(row);
    line.step = row_number(row);
    line.kind = ROW_CHOICE(row, build_line_kind_names);
    ROW_TEXT(row, line.text);
    if (!row->bad)
        walk->visit(walk->context, &line);
    return true;
}

bool store_list_build_lines(struct transaction *tx, const char *build_id, int64_t after,
                            size_t limit, build_line_visitor *visit, void *context,
                            struct error *err)
{
    return query_rows(tx,
                      "SELECT seq, written_at, step, kind, line FROM build_lines"
                      " WHERE build_id = $1 AND seq > $2 ORDER BY seq LIMIT $3",
                      SQL_VALUES(SQL_TEXT(build_id), SQL_NUMBER(after), SQL_NUMBER((int64_t)limit)),
                      visit_line, &(struct line_walk){visit, context}, err);
}

bool store_expire_waiting_builds(struct transaction *tx, int64_t created_before, int64_t now,
                                 struct error *err)
{
    return query_run(tx,
                     "UPDATE builds SET state = 'failed', error = 'it was never started',"
                     " completed_at = $2"
                     " WHERE completed_at = 0 AND state = 'waiting' AND created_at < $1",
                     SQL_VALUES(SQL_NUMBER(created_before), SQL_NUMBER(now)), err);
}

/* One at a time, as its log may be long. */
bool store_sweep_builds(struct transaction *tx, int64_t time, bool *more, struct error *err)
{
    char id[ID_SIZE] = "";
    if (!query_rows(tx,
                    "DELETE FROM builds WHERE (org_id, id) IN (SELECT org_id, id FROM builds"
                    " WHERE completed_at > 0 AND completed_at < $1 LIMIT 1) RETURNING id",
                    SQL_VALUES(SQL_NUMBER(time)), read_id, id, err))
        return false;
    *more = id[0] != 0;
    return !*more || query_run(tx, "DELETE FROM build_lines WHERE build_id = $1",
                               SQL_VALUES(SQL_TEXT(id)), err);
}
