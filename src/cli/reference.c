#include "cli/reference.h"

#include "base/text.h"
#include "cli/client.h"

enum {
    SHORT_ID_SIZE = 12,
    LISTED_CANDIDATES = 6,
};

const char *id_shortened(const char *id)
{
    return strlen(id) > SHORT_ID_SIZE ? id + strlen(id) - SHORT_ID_SIZE : id;
}

const char *short_id(const json_t *item)
{
    return id_shortened(reply_text(item, "id"));
}

/* Drops the others if any candidate has exactly `ref` under `key`. */
static void prefer_exact(json_t *candidates, const char *key, const char *ref)
{
    json_auto_t *exact = json_array();
    for (size_t i = 0; i < json_array_size(candidates); i++)
        if (text_equal(reply_text(json_array_get(candidates, i), key), ref))
            json_array_append(exact, json_array_get(candidates, i));
    if (json_array_size(exact)) {
        json_array_clear(candidates);
        json_array_extend(candidates, exact);
    }
}

static bool ambiguous(const struct reference_kind *kind, const char *ref, const json_t *candidates,
                      struct error *err)
{
    autobuf struct buf list = {0};
    size_t count = json_array_size(candidates);
    for (size_t i = 0; i < MIN_OF(count, LISTED_CANDIDATES); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        buf_printf(&list, "%s%s", i ? ", " : "", short_id(candidate));
        if (*reply_text(candidate, kind->name_key))
            buf_printf(&list, " (%.40s)", reply_text(candidate, kind->name_key));
    }
    return fail(err, ERR_CONFLICT, "'%s' could be any of %zu %s: %s%s", ref, count, kind->plural,
                buf_text(&list), count > LISTED_CANDIDATES ? ", ..." : "");
}

bool reference_choose(const struct reference_kind *kind, const char *ref, json_t *candidates,
                      json_t **out, struct error *err)
{
    prefer_exact(candidates, "id", ref);
    prefer_exact(candidates, kind->name_key, ref);
    if (!json_array_size(candidates))
        return fail(err, ERR_NOT_FOUND, "no such %s: %s", kind->singular, ref);
    if (json_array_size(candidates) > 1)
        return ambiguous(kind, ref, candidates, err);
    *out = json_incref(json_array_get(candidates, 0));
    return true;
}
