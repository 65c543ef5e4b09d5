/* The agent's lookouts, and which of them each request is for. */
#include "guest/watch_requests.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/lookout.h"
#include "wire/watches_messages.h"

enum {
    /* Each takes one of root's 128 inotify instances, and a list of changes up to 16. */
    LOOKOUTS_MAX = 64,
    /* A client that dies leaves its watcher behind. After this long, it makes way for a new one. */
    ABANDONED_AFTER_MS = 10 * 60 * 1000,
};

struct entry {
    struct lookout lookout;
    char watcher_id[WATCHER_ID_SIZE]; /* "" for the other kinds */
    int64_t asked_at_ms;
    struct buf settings; /* of a list of changes: its request's fields */
    struct entry *next;
};

static struct entry *entries;
static size_t entry_count;
static struct entry *tracker; /* the list of changes that is in force, or NULL */

static void entry_ended(struct lookout *lookout)
{
    struct entry *entry = OWNER_OF(lookout, struct entry, lookout);
    struct entry **link = &entries;
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    entry_count--;
    if (tracker == entry)
        tracker = NULL;
    buf_free(&entry->settings);
    free(entry);
}

static void end_an_abandoned_watcher(void)
{
    struct entry *stalest = NULL;
    for (struct entry *each = entries; each; each = each->next)
        if (each->watcher_id[0] && (!stalest || each->asked_at_ms < stalest->asked_at_ms))
            stalest = each;
    if (stalest && clock_steady_ms() - stalest->asked_at_ms >= ABANDONED_AFTER_MS)
        lookout_end(&stalest->lookout, "nobody asked for its events");
}

/* NULL, with the connection answered, if there is no room. */
static struct entry *entry_new(struct connection *connection)
{
    if (entry_count == LOOKOUTS_MAX)
        end_an_abandoned_watcher();
    if (entry_count == LOOKOUTS_MAX) {
        struct error err;
        error_set(&err, ERR_LIMIT, "the sandbox has %d watches already", LOOKOUTS_MAX);
        connection_answer(connection, &err);
        return NULL;
    }
    struct entry *entry = must_alloc(sizeof(*entry));
    *entry =
        (struct entry){{.ended = entry_ended}, .asked_at_ms = clock_steady_ms(), .next = entries};
    entries = entry;
    entry_count++;
    return entry;
}

static void handle_watch(struct connection *connection, const struct wire_message *request)
{
    struct entry *entry = entry_new(connection);
    if (!entry)
        return;
    entry->lookout.streams = request->type == AGENT_WATCH;
    IGNORE(wire_text(request, WATCH_TAG_WATCHER_ID, entry->watcher_id, sizeof(entry->watcher_id)));
    lookout_start(&entry->lookout, connection, request);
}

/* NULL, with the connection answered, if there is none. */
static struct entry *find_watcher(struct connection *connection, const struct wire_message *request)
{
    char id[WATCHER_ID_SIZE] = "";
    if (wire_text(request, WATCH_TAG_WATCHER_ID, id, sizeof(id)) && id[0])
        for (struct entry *each = entries; each; each = each->next)
            if (text_equal(each->watcher_id, id))
                return each;
    struct error err;
    error_set(&err, ERR_NOT_FOUND, "watcher %s was not found", id);
    connection_answer(connection, &err);
    return NULL;
}

static void handle_drain(struct connection *connection, const struct wire_message *request)
{
    struct entry *entry = find_watcher(connection, request);
    if (!entry)
        return;
    entry->asked_at_ms = clock_steady_ms();
    lookout_ask(&entry->lookout, connection, request);
}

static void handle_remove(struct connection *connection, const struct wire_message *request)
{
    struct entry *entry = find_watcher(connection, request);
    if (!entry)
        return;
    lookout_end(&entry->lookout, "it was removed");
    connection_answer(connection, NULL);
}

/* Only now, so that settings which fail cost nothing of the list that there was. */
static void tracking_began(struct lookout *lookout)
{
    if (tracker)
        lookout_end(&tracker->lookout, "other settings took its place");
    tracker = OWNER_OF(lookout, struct entry, lookout);
}

static void handle_enable(struct connection *connection, const struct wire_message *request)
{
    const struct slice settings = request->fields;
    if (tracker && settings.size && tracker->settings.size == settings.size &&
        memcmp(tracker->settings.data, settings.data, settings.size) == 0) {
        lookout_ask(&tracker->lookout, connection, &(struct wire_message){AGENT_CHANGES_ENABLE});
        return;
    }
    struct entry *entry = entry_new(connection);
    if (!entry)
        return;
    buf_append(&entry->settings, settings.data, settings.size);
    entry->lookout.began = tracking_began;
    lookout_start(&entry->lookout, connection, request);
}

static void handle_disable(struct connection *connection, const struct wire_message *request)
{
    (void)request;
    if (tracker)
        lookout_end(&tracker->lookout, "it was turned off");
    connection_answer(connection, NULL);
}

static void handle_changes(struct connection *connection, const struct wire_message *request)
{
    if (tracker)
        lookout_ask(&tracker->lookout, connection, request);
    else
        connection_answer(connection, NULL);
}

message_handler *watch_handler(uint16_t type)
{
    switch (type) {
    case AGENT_WATCH:
    case AGENT_WATCHER_CREATE:
        return handle_watch;
    case AGENT_WATCHER_DRAIN:
        return handle_drain;
    case AGENT_WATCHER_REMOVE:
        return handle_remove;
    case AGENT_CHANGES_ENABLE:
        return handle_enable;
    case AGENT_CHANGES_DISABLE:
        return handle_disable;
    case AGENT_CHANGES_LIST:
        return handle_changes;
    default:
        return NULL;
    }
}
