#include "cli/sandboxes.h"

#include "base/text.h"
#include "http/url.h"

enum {
    SHORT_ID_SIZE = 12,
    LISTED_CANDIDATES = 6,
};

const char *sandbox_short_id(const json_t *sandbox)
{
    const char *id = reply_text(sandbox, "id");
    return strlen(id) > SHORT_ID_SIZE ? id + strlen(id) - SHORT_ID_SIZE : id;
}

char *sandbox_path(const char *id, const char *suffix)
{
    autobuf struct buf encoded = {0};
    url_encode(&encoded, id);
    return must_format("/v1/sandboxes/%s%s", buf_text(&encoded), suffix);
}

bool sandboxes_list(struct client *client, const char *ref, json_t *into, struct error *err)
{
    autobuf struct buf path = {0};
    buf_append_text(&path, "/v1/sandboxes?limit=1000");
    if (ref) {
        buf_append_text(&path, "&ref=");
        url_encode(&path, ref);
    }
    return client_list(client, buf_text(&path), into, err);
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

static bool ambiguous(const char *ref, const json_t *candidates, struct error *err)
{
    autobuf struct buf list = {0};
    size_t count = json_array_size(candidates);
    for (size_t i = 0; i < MIN_OF(count, LISTED_CANDIDATES); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        buf_printf(&list, "%s%s", i ? ", " : "", sandbox_short_id(candidate));
        if (*reply_text(candidate, "name"))
            buf_printf(&list, " (%.40s)", reply_text(candidate, "name"));
    }
    return fail(err, ERR_CONFLICT, "'%s' could be any of %zu sandboxes: %s%s", ref, count,
                buf_text(&list), count > LISTED_CANDIDATES ? ", ..." : "");
}

bool sandboxes_find(struct client *client, const char *ref, json_t **out, struct error *err)
{
    /* An unset shell variable must not mean the only sandbox there is. */
    if (!*ref)
        return fail(err, ERR_INVALID, "the sandbox's name or id is empty");
    json_auto_t *candidates = json_array();
    if (!sandboxes_list(client, ref, candidates, err))
        return false;
    prefer_exact(candidates, "id", ref);
    prefer_exact(candidates, "name", ref);
    if (!json_array_size(candidates))
        return fail(err, ERR_NOT_FOUND, "no such sandbox: %s", ref);
    if (json_array_size(candidates) > 1)
        return ambiguous(ref, candidates, err);
    *out = json_incref(json_array_get(candidates, 0));
    return true;
}
