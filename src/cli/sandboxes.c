#include "cli/sandboxes.h"

#include "base/text.h"
#include "http/url.h"

enum {
    SHORT_ID_SIZE = 12,
    LISTED_CANDIDATES = 6,
    MAX_PAGES = 1000,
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

static void add_parameter(struct buf *path, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(path, "&%s=", key);
    url_encode(path, value);
}

bool sandboxes_list(struct client *client, const char *ref, json_t *into, struct error *err)
{
    json_auto_t *page = NULL;
    for (size_t pages = 0; pages < MAX_PAGES; pages++) {
        autobuf struct buf path = {0};
        buf_append_text(&path, "/v1/sandboxes?limit=1000");
        add_parameter(&path, "ref", ref);
        add_parameter(&path, "cursor", json_text_at(page, "next_cursor"));
        json_decref(pointer_move(&page));
        if (!client_get(client, buf_text(&path), &page, err))
            return false;
        json_array_extend(into, json_object_get(page, "data"));
        if (!json_text_at(page, "next_cursor"))
            return true;
    }
    return fail(err, ERR_LIMIT, "the list has more than %d pages", MAX_PAGES);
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
