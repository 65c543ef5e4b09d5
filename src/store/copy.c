/*
 * Copies tables as SQLite's catalogue describes them, so that none can be forgotten. SQLite writes
 * each row as JSON, and PostgreSQL takes many at once.
 */
#include "base/text.h"
#include "store/imports.h"
#include "store/query.h"

#define IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

enum {
    IDENTIFIER_SIZE = 64,
    BATCH_SIZE = MIB,
};

struct table_copy {
    struct transaction *to;
    const char *insert;
    struct buf batch;
    uint64_t *count;
    struct error *err;
    bool failed;
};

/* These go into statements, so a database that was tampered with must not choose them freely. */
static bool read_identifier(struct row *row, void *names)
{
    char name[IDENTIFIER_SIZE];
    ROW_TEXT(row, name);
    row->bad |= name[strspn(name, IDENTIFIER_CHARACTERS)] != '\0';
    names_add(names, name);
    return true;
}

static bool send_batch(struct table_copy *copy)
{
    if (!copy->batch.size)
        return true;
    buf_append_text(&copy->batch, "]");
    copy->failed =
        !query_run(copy->to, copy->insert, SQL_VALUES(SQL_TEXT(buf_text(&copy->batch))), copy->err);
    buf_clear(&copy->batch);
    return !copy->failed;
}

/* What is not UTF-8 becomes the substitute character, as in all text that PostgreSQL is given. */
static void append_json(struct buf *out, struct slice text)
{
    if (utf8_valid(text)) {
        buf_append(out, text.data, text.size);
        return;
    }
    for (size_t at = 0, step = 0; at < text.size; at += step ? step : 1) {
        step = utf8_character_size(text.data + at, text.size - at);
        if (step)
            buf_append(out, text.data + at, step);
        else
            buf_append_text(out, "\\u001a");
    }
}

static bool copy_row(struct row *row, void *context)
{
    struct table_copy *copy = context;
    const char *text = row->left.value[0].text;
    row->bad = !text;
    if (!text)
        return false;
    buf_append_text(&copy->batch, copy->batch.size ? "," : "[");
    append_json(&copy->batch, text_slice(text));
    ++*copy->count;
    return copy->batch.size < BATCH_SIZE || send_batch(copy);
}

/* A statement's address is the key to its prepared form, so none may be used for two. */
static const char *keep(struct names *statements, const struct buf *text)
{
    names_add(statements, buf_text(text));
    return statements->name[statements->count - 1];
}

static bool copy_table(struct transaction *from, struct table_copy *copy, const char *table,
                       struct names *statements)
{
    autonames struct names columns = {0};
    autobuf struct buf select = {0}, insert = {0};
    if (!query_rows(from, "SELECT name FROM pragma_table_info($1)", SQL_VALUES(SQL_TEXT(table)),
                    read_identifier, &columns, copy->err))
        return false;
    /* json_object() takes too few arguments. */
    for (size_t i = 0; i < columns.count; i++)
        buf_printf(&select, "%s\"%s\":' || json_quote(\"%s\") || '", i ? "," : "SELECT '{",
                   columns.name[i], columns.name[i]);
    buf_printf(&select, "}' FROM \"%s\"", table);
    buf_printf(&insert,
               "INSERT INTO \"%s\" SELECT * FROM json_populate_recordset(NULL::\"%s\", $1::json)"
               " ON CONFLICT DO NOTHING",
               table, table);
    copy->insert = keep(statements, &insert);
    return query_rows(from, keep(statements, &select), SQL_NO_VALUES, copy_row, copy, copy->err) &&
           !copy->failed && send_batch(copy);
}

bool store_copy_records(struct transaction *from, struct transaction *to, struct names *statements,
                        uint64_t *count, struct error *err)
{
    autonames struct names tables = {0};
    struct table_copy copy = {.to = to, .count = count, .err = err};
    bool copied = query_rows(from,
                             "SELECT name FROM sqlite_schema WHERE type = 'table'"
                             " AND name <> 'migrations' AND name NOT LIKE 'sqlite%'",
                             SQL_NO_VALUES, read_identifier, &tables, err);
    for (size_t i = 0; copied && i < tables.count; i++)
        copied = copy_table(from, &copy, tables.name[i], statements) ||
                 fail_wrap(err, "copy the table %s", tables.name[i]);
    buf_free(&copy.batch);
    return copied;
}
