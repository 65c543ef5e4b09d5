#include "base/clock.h"
#include "cli/cli.h"
#include "cli/orgs.h"
#include "cli/quantity.h"
#include "http/url.h"

enum {
    SHOWN_DEFAULT = 100,
    SHOWN_MAX = 1000 * 1000,
    PAGE_MAX = 1000,
    PAGES_MAX = 2 * SHOWN_MAX / PAGE_MAX,
};

static json_t *make_row(const json_t *entry)
{
    const char *detail = reply_text(entry, "detail"), *target = reply_text(entry, "target");
    return json_pack("[ssssso]", reply_text(entry, "time"),
                     reply_text(json_object_get(entry, "actor"), "name"),
                     reply_text(entry, "client_address"), reply_text(entry, "outcome"),
                     reply_text(entry, "action"),
                     detail[0] ? json_sprintf("%s%s(%s)", target, target[0] ? " " : "", detail)
                               : json_string(target));
}

static const struct listing listing = {"TIME,WHO,FROM,OUTCOME,ACTION,TARGET", make_row, "id"};

static void add_parameter(struct buf *query, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(query, "&%s=", key);
    url_encode(query, value);
}

/* A time, or how long ago. */
static bool add_time(struct buf *query, const char *key, const char *text)
{
    char spelt[TIMESTAMP_SIZE];
    const int64_t now = clock_wall_ms();
    int64_t time = 0;
    uint64_t ago_ms = 0;
    if (!text)
        return true;
    autofree char *midnight = must_format("%sT00:00:00Z", text);
    if (quantity_milliseconds(text, &ago_ms))
        time = now - (int64_t)MIN_OF(ago_ms, (uint64_t)now);
    else if (!clock_parse(text, &time) && !clock_parse(midnight, &time))
        return false;
    clock_format(spelt, time);
    add_parameter(query, key, spelt);
    return true;
}

/* A page may be short, or empty, and still have a successor. */
static bool fetch(struct org_client *client, const char *query, size_t most, json_t *into,
                  struct error *err)
{
    json_auto_t *page = NULL;
    for (size_t pages = 0; pages < PAGES_MAX && json_array_size(into) < most; pages++) {
        autobuf struct buf below = {0};
        buf_printf(&below, "/audit?limit=%zu%s", MIN_OF(most - json_array_size(into), PAGE_MAX),
                   query);
        add_parameter(&below, "cursor", json_text_at(page, "next_cursor"));
        json_decref(pointer_move(&page));
        if (!org_call(client, "GET", buf_text(&below), NULL, NULL, &page, err))
            return false;
        json_array_extend(into, json_object_get(page, "data"));
        if (!json_text_at(page, "next_cursor"))
            return true;
    }
    cli_say("there may be older entries; --limit shows more");
    return true;
}

int audit_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    struct listing_options format = {0};
    const char *actor = NULL, *action = NULL, *target = NULL, *outcome = NULL, *request = NULL;
    const char *since = NULL, *until = NULL;
    uint32_t most = SHOWN_DEFAULT;
    const struct cli_option options[] = {
        {"actor", 0, "WHO", "by this user or key, as a name or an id", .text = &actor},
        {"action", 0, "TEXT", "whose action holds this, such as DELETE", .text = &action},
        {"target", 0, "TEXT", "whose target holds this, such as an id", .text = &target},
        {"outcome", 0, "WORD", "succeeded, denied or failed", .text = &outcome},
        {"request", 0, "ID", "of the request with this id", .text = &request},
        {"since", 0, "WHEN", "from a time, a date (UTC) or so long ago", .text = &since},
        {"until", 0, "WHEN", "before that", .text = &until},
        {"limit", 'n', "N", "at most so many (default 100)", .number = &most, .min = 1,
         .max = SHOWN_MAX},
        LISTING_OPTIONS(&format),
        ORG_OPTIONS(&client),
    };
    const struct cli_syntax syntax = {
        .command = "audit",
        .about = "Show who changed what in an organisation, who logged in and who was refused,\n"
                 "newest first.",
        .examples = "airlock audit --since 2h --outcome denied\n"
                    "airlock audit --org research --actor ada@example.com --json",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autobuf struct buf query = {0};
    add_parameter(&query, "actor", actor);
    add_parameter(&query, "action", action);
    add_parameter(&query, "target", target);
    add_parameter(&query, "outcome", outcome);
    add_parameter(&query, "request_id", request);
    if (!add_time(&query, "since", since) || !add_time(&query, "until", until))
        return cli_misused(&syntax, "a time looks like 2h, 2030-01-31 or 2030-01-31T12:00:00Z");
    json_auto_t *entries = json_array();
    struct error err = {0};
    if (!org_client_open(&client, &err) || !fetch(&client, buf_text(&query), most, entries, &err))
        return cli_fail(&err);
    listing_print(&listing, &format, entries);
    return 0;
}
