/* Searching the audit log. */
#include "base/text.h"
#include "control/teams/internal.h"

#include <strings.h>

enum {
    READ_BATCH = 500, /* a transaction, which on SQLite keeps all others waiting */
    SEARCH_MAX = 100 * 1000,
    ID_TIME_SLACK_MS = 1000, /* between an entry's time and that in its id */
};

const char *audit_outcome(const struct audit_entry *entry)
{
    if (entry->status / 100 == 2)
        return "succeeded";
    return entry->status == 401 || entry->status == 403 ? "denied" : "failed";
}

static bool fits(const struct audit_filter *filter, const struct audit_entry *entry)
{
    const char *actor = filter->actor;
    return (!actor || strcasecmp(actor, entry->actor_name) == 0 ||
            strcasecmp(actor, entry->actor_id) == 0 || strcasecmp(actor, entry->token_id) == 0) &&
           (!filter->action || strcasestr(entry->action, filter->action)) &&
           (!filter->target || strcasestr(entry->target, filter->target)) &&
           (!filter->outcome || text_equal(filter->outcome, audit_outcome(entry))) &&
           (!filter->request_id || text_equal(filter->request_id, entry->request_id)) &&
           entry->happened_at >= filter->since &&
           (!filter->until || entry->happened_at < filter->until);
}

struct search {
    const struct audit_filter *filter;
    audit_visitor *visit;
    void *context;
    char position[ID_SIZE];
    size_t seen;
    bool over;
};

static bool consider(void *context, const struct audit_entry *entry)
{
    struct search *search = context;
    search->seen++;
    text_copy(search->position, ID_SIZE, entry->id);
    search->over = entry->happened_at + ID_TIME_SLACK_MS < search->filter->since ||
                   (fits(search->filter, entry) && !search->visit(search->context, entry));
    return !search->over;
}

static bool search_batch(struct store *store, const char *org_id, struct search *search,
                         struct error *err)
{
    char before[ID_SIZE];
    const size_t expected = search->seen + READ_BATCH;
    text_copy(before, sizeof(before), search->position);
    autorollback struct transaction tx = {0};
    if (!store_begin(store, ACCESS_READ, &tx, err) ||
        !store_list_audit(&tx, org_id, before, READ_BATCH, consider, search, err))
        return false;
    search->over |= search->seen < expected;
    return true;
}

/* An id starts with its time, as 12 hex digits of milliseconds. */
static void position_after(int64_t time, char out[ID_SIZE])
{
    uint64_t ms = (uint64_t)MAX_OF(time, 0) + ID_TIME_SLACK_MS;
    text_format(out, ID_SIZE, AUDIT_ID_PREFIX "%08x-%04x", (unsigned)(ms >> 16),
                (unsigned)ms & 0xffff);
}

bool control_list_audit(struct control *control, const struct org *org,
                        const struct audit_filter *filter, char position[ID_SIZE],
                        audit_visitor *visit, void *context, struct error *err)
{
    struct search search = {filter, visit, context, "~"};
    if (position[0])
        text_copy(search.position, ID_SIZE, position);
    else if (filter->until)
        position_after(filter->until, search.position);
    /* A full disk must not keep anybody from what is already there. */
    audit_queue_flush(&control->teams->audit, err);
    while (!search.over && search.seen < SEARCH_MAX)
        if (!search_batch(control->store, org->id, &search, err))
            return false;
    text_copy(position, ID_SIZE, search.over ? "" : search.position);
    return true;
}
