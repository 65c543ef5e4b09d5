#include "store/query.h"

#include "base/text.h"

bool query_run(struct transaction *tx, const char *statement, struct sql_values values,
               struct error *err)
{
    return tx->sql->op->run(tx->sql, statement, values, NULL, NULL, err);
}

bool query_script(struct transaction *tx, const char *script, struct error *err)
{
    return tx->sql->op->run_script(tx->sql, script, err);
}

struct reading {
    row_reader *read;
    void *context;
    bool only_first, found, bad;
};

static bool visit_row(void *context, struct sql_values values)
{
    struct reading *reading = context;
    struct row row = {.left = values};
    bool more = reading->read(&row, reading->context);
    reading->found = true;
    reading->bad = row.bad;
    return more && !row.bad && !reading->only_first;
}

static bool read_rows(struct transaction *tx, const char *statement, struct sql_values values,
                      struct reading *reading, struct error *err)
{
    return tx->sql->op->run(tx->sql, statement, values, visit_row, reading, err) &&
           (!reading->bad || fail(err, ERR_SYSTEM, "the database holds a damaged record"));
}

bool query_rows(struct transaction *tx, const char *statement, struct sql_values values,
                row_reader *read, void *context, struct error *err)
{
    struct reading reading = {.read = read, .context = context};
    return read_rows(tx, statement, values, &reading, err);
}

bool query_one(struct transaction *tx, const char *statement, struct sql_values values,
               row_reader *read, void *context, const char *noun, struct error *err)
{
    struct reading reading = {.read = read, .context = context, .only_first = true};
    return read_rows(tx, statement, values, &reading, err) &&
           (reading.found || fail(err, ERR_NOT_FOUND, "no such %s", noun));
}

static struct sql_value take_column(struct row *row)
{
    if (row->left.count == 0) {
        row->bad = true;
        return (struct sql_value){0};
    }
    row->left.count--;
    return *row->left.value++;
}

static const char *take_text(struct row *row)
{
    const char *text = take_column(row).text;
    row->bad |= !text;
    return text ? text : "";
}

int64_t row_number(struct row *row)
{
    struct sql_value value = take_column(row);
    row->bad |= value.text != NULL;
    return value.number;
}

void row_text(struct row *row, char *out, size_t size)
{
    if (!text_copy(out, size, take_text(row)))
        row->bad = true;
}

int row_choice(struct row *row, const char *const *names, size_t count)
{
    const char *text = take_text(row);
    for (size_t i = 0; i < count; i++)
        if (text_equal(text, names[i]))
            return (int)i;
    row->bad = true;
    return 0;
}

void row_json(struct row *row, json_t **out)
{
    struct error ignored;
    json_decref(*out);
    if (!json_parse(text_slice(take_text(row)), out, &ignored))
        row->bad = true;
}

void row_resources(struct row *row, struct resources *out)
{
    out->vcpus = (uint32_t)row_number(row);
    out->memory_mib = (uint32_t)row_number(row);
    out->disk_mib = (uint32_t)row_number(row);
}

struct sql_value sql_json(struct buf *text, const json_t *value)
{
    json_append(text, value ? value : json_null());
    return SQL_TEXT(buf_text(text));
}

bool read_number(struct row *row, void *context)
{
    *(int64_t *)context = row_number(row);
    return true;
}

bool read_id(struct row *row, void *context)
{
    row_text(row, context, ID_SIZE);
    return true;
}

bool read_digest(struct row *row, void *context)
{
    row_text(row, context, DIGEST_SIZE);
    return true;
}

bool read_json(struct row *row, void *context)
{
    row_json(row, context);
    return true;
}

bool collect_text(struct row *row, void *context)
{
    if (json_array_append_new(context, json_string(take_text(row))) != 0)
        row->bad = true;
    return true;
}

bool collect_name(struct row *row, void *context)
{
    char name[DIGEST_SIZE];
    ROW_TEXT(row, name);
    if (!row->bad && name[0])
        names_add(context, name);
    return true;
}

bool count_row(struct row *row, void *context)
{
    (void)row;
    ++*(uint64_t *)context;
    return true;
}
