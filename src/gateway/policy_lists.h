/* Matching against the lists in a policy's rules. For policy_judge.c and policy_secrets.c. */
#pragma once

#include "base/json.h"
#include "base/text.h"

static inline bool any_text(const json_t *list, bool (*matches)(const char *, const char *),
                            const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item && matches(text, item))
            return true;
    }
    return false;
}

static inline bool method_is(const char *method, const char *listed)
{
    return text_equal(listed, "*") || text_equal(method, listed);
}
