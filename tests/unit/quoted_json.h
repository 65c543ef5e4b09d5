/* JSON for tests, in which single quotes stand for double ones. */
#pragma once

#include "unit.h"

#include "base/json.h"
#include "base/text.h"

static inline json_t *json_of(const char *text)
{
    autofree char *copy = must_strdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = NULL;
    assert_true(json_parse(text_slice(copy), &json, &(struct error){0}));
    return json;
}

static inline void assert_json(const json_t *actual, const char *expected)
{
    json_auto_t *wanted = json_of(expected);
    autofree char *got_text = json_dumps(actual, JSON_SORT_KEYS | JSON_ENCODE_ANY);
    autofree char *wanted_text = json_dumps(wanted, JSON_SORT_KEYS | JSON_ENCODE_ANY);
    assert_string_equal(got_text ? got_text : "null", wanted_text);
}
