#include "store/survey.h"

#include "store/query.h"

#define SANDBOXES "SELECT 0, id, name, machine_id FROM sandboxes WHERE machine_id <> ''"
#define CHECKPOINTS                                                                                \
    "SELECT 1, id, name, machine_id FROM checkpoints"                                              \
    " WHERE machine_id <> '' AND state <> 'discarded'"

enum {
    FIRST_SCHEMA_WITH_CHECKPOINTS = 3
};

struct survey {
    holder_visitor *visit;
    void *context;
    bool damaged;
};

static bool visit_version(void *version, struct sql_values values)
{
    return read_number(&(struct row){values}, version);
}

static bool visit_holder(void *context, struct sql_values values)
{
    struct survey *survey = context;
    struct row row = {values};
    struct machine_holder holder = {.is_checkpoint = row_number(&row)};
    ROW_TEXT(&row, holder.id);
    ROW_TEXT(&row, holder.name);
    ROW_TEXT(&row, holder.machine_id);
    survey->damaged = row.bad;
    return !row.bad && survey->visit(survey->context, &holder);
}

bool store_survey_machines(const char *path, holder_visitor *visit, void *context,
                           struct error *err)
{
    struct sql *sql = NULL;
    if (!sqlite_open(path, &sql, err))
        return false;
    struct survey survey = {visit, context};
    int64_t version = 0;
    bool ok =
        sql->op->run(sql, "SELECT coalesce(max(version), 0) FROM migrations", SQL_NO_VALUES,
                     visit_version, &version, err) &&
        sql->op->run(sql,
                     version < FIRST_SCHEMA_WITH_CHECKPOINTS ? SANDBOXES
                                                             : SANDBOXES " UNION ALL " CHECKPOINTS,
                     SQL_NO_VALUES, visit_holder, &survey, err);
    sql->op->close(sql);
    return ok && (!survey.damaged || fail(err, ERR_SYSTEM, "database: a record is damaged"));
}
