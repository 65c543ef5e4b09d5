/* For the store's own files: running statements, and reading their rows. */
#pragma once

#include "store/sql.h"
#include "store/store.h"

MUST_USE bool query_run(struct transaction *tx, const char *statement, struct sql_values values,
                        struct error *err);
MUST_USE bool query_script(struct transaction *tx, const char *script, struct error *err);

/* Each row_ call takes the next column. Failure sticks, and fails the query. */
struct row {
    struct sql_values left;
    bool bad;
};

/* Returns false to skip the remaining rows. */
typedef bool row_reader(struct row *row, void *context);

MUST_USE bool query_rows(struct transaction *tx, const char *statement, struct sql_values values,
                         row_reader *read, void *context, struct error *err);
/* Reads the first row. Without one it is ERR_NOT_FOUND, "no such <noun>". */
MUST_USE bool query_one(struct transaction *tx, const char *statement, struct sql_values values,
                        row_reader *read, void *context, const char *noun, struct error *err);

int64_t row_number(struct row *row);
void row_text(struct row *row, char *out, size_t size);
#define ROW_TEXT(row, array) row_text(row, array, sizeof(array))
/* The index of the column's text among the names. */
int row_choice(struct row *row, const char *const *names, size_t count);
#define ROW_CHOICE(row, names) row_choice(row, names, COUNT_OF(names))
/* Replaces `*out`. */
void row_json(struct row *row, json_t **out);

void row_resources(struct row *row, struct resources *out);
/* A parameter that borrows `text`, to which the value is written. NULL is JSON's null. */
struct sql_value sql_json(struct buf *text, const json_t *value);

/* Readers for a row of one column, into an int64_t, a char[ID_SIZE] and a char[DIGEST_SIZE]. */
row_reader read_number, read_id, read_digest;
/* Likewise, as row_json. */
row_reader read_json;
/* Appends the next column to a JSON array. */
row_reader collect_text;
/* Adds the next column, an id or a digest, to a struct names, unless it is empty. */
row_reader collect_name;
/* Adds 1 to a uint64_t. */
row_reader count_row;

MUST_USE bool schema_migrate(struct transaction *tx, struct error *err);

/* orgs.c: id, name, rate_limit and created_at, into a struct org. */
row_reader read_org;

/* filter.c */
bool filter_narrows(const struct sandbox_filter *filter);
bool filter_fits(const struct sandbox_filter *filter, const struct sandbox *sandbox);
