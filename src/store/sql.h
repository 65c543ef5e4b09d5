/*
 * What the store needs of a database. Statements are plain SQL that SQLite and PostgreSQL both
 * accept, with parameters $1, $2, ...; a value is never part of a statement's text.
 */
#pragma once

#include "base/error.h"

enum {
    SQL_MAX_COLUMNS = 64,
    SQL_MAX_PARAMETERS = 64,
    SQL_MAX_STATEMENTS = 512,
};

struct sql_value {
    const char *text; /* NULL for a number */
    int64_t number;
};

struct sql_values {
    const struct sql_value *value;
    size_t count;
};

#define SQL_TEXT(value) ((struct sql_value){.text = (value)})
#define SQL_NUMBER(value) ((struct sql_value){.number = (value)})
#define SQL_VALUES(...)                                                                            \
    ((struct sql_values){(const struct sql_value[]){__VA_ARGS__},                                  \
                         COUNT_OF(((const struct sql_value[]){__VA_ARGS__}))})
#define SQL_NO_VALUES ((struct sql_values){0})

/* Returns false to skip the remaining rows. The row is valid during the call. */
typedef bool sql_visitor(void *context, struct sql_values row);

struct sql;

/* One thread at a time, but for `sync`. */
struct sql_operations {
    bool (*begin)(struct sql *sql, bool writing, struct error *err);
    /* `statement` is a literal: its address is the key to its prepared form. */
    bool (*run)(struct sql *sql, const char *statement, struct sql_values values,
                sql_visitor *visit, void *context, struct error *err);
    /* Several statements, without parameters or rows. */
    bool (*run_script)(struct sql *sql, const char *script, struct error *err);
    /* Makes all earlier commits survive a power cut. Without it they survive only our own crash. */
    bool (*sync)(struct sql *sql, struct error *err);
    void (*close)(struct sql *sql);
};

struct sql {
    const struct sql_operations *op;
};

/* A relative `path` stays relative, so the folders above need not be in reach. */
MUST_USE bool sqlite_open(const char *path, struct sql **out, struct error *err);
