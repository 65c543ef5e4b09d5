/* What every user of jansson needs. Declare values as json_auto_t. Not for the guest. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <jansson.h>

/* Any JSON value. A leading BOM is skipped; duplicate keys are refused; strings may hold NUL. */
MUST_USE bool json_parse(struct slice text, json_t **out, struct error *err);
/* Appends compact JSON. */
void json_append(struct buf *out, const json_t *value);
/* The same without leaving copies behind in memory, as a growing buffer would. */
void json_append_secret(struct buf *out, const json_t *value);
/* A string from bytes that may not be UTF-8, such as a guest's. */
json_t *json_repaired_string(struct slice bytes);
/* Whether it is a string that holds no NUL, and so is whole as a C string. */
bool json_is_text(const json_t *value);
/* The string under `key`, or NULL if there is none. */
const char *json_text_at(const json_t *object, const char *key);
/* An array's strings as a NULL-terminated list, to be freed, that points into the array. */
const char **json_text_list(const json_t *array);
/* Appends "KEY=value" to an array for each string of `object`, which may be NULL. */
void json_add_assignments(json_t *array, const json_t *object);

/* A stored object whose "format" must be at most `format`. */
MUST_USE bool json_read_file(int dir, const char *name, int format, json_t **out,
                             struct error *err);
/* Replaces the file whole or not at all, durably. */
MUST_USE bool json_write_file(int dir, const char *name, const json_t *value, struct error *err);
