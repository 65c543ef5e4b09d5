#include "guest/change_log.h"

#include "base/text.h"

#include <search.h>

enum {
    TYPE_COUNT = FILE_EVENT_OVERFLOW,
    FRAME_OVERHEAD = 64, /* no less than an AGENT_CHANGE takes beside its texts */
};

struct logged_change {
    const char *root;
    char *name;
    int64_t at_ns, type_at_ns[TYPE_COUNT];
    struct logged_change *older, *newer;
};

static int compare(const void *left, const void *right)
{
    const struct logged_change *a = left, *b = right;
    if (a->root != b->root)
        return (uintptr_t)a->root < (uintptr_t)b->root ? -1 : 1;
    return strcmp(a->name, b->name);
}

static size_t size_of(const struct logged_change *change)
{
    return FRAME_OVERHEAD + strlen(change->root) + strlen(change->name);
}

/* Later than any before, even if the clock steps back. */
static int64_t next_time(struct change_log *log, int64_t now_ns)
{
    log->latest_ns = MAX_OF(log->latest_ns + 1, now_ns);
    return log->latest_ns;
}

static void take_out_of_line(struct change_log *log, struct logged_change *change)
{
    *(change == log->oldest ? &log->oldest : &change->older->newer) = change->newer;
    *(change == log->newest ? &log->newest : &change->newer->older) = change->older;
}

static void drop_oldest(struct change_log *log)
{
    struct logged_change *change = log->oldest;
    log->lost_until_ns = MAX_OF(log->lost_until_ns, change->at_ns);
    take_out_of_line(log, change);
    tdelete(change, &log->by_name, compare);
    log->count--;
    log->size -= size_of(change);
    free(change->name);
    free(change);
}

struct change_log change_log_start(int64_t now_ns)
{
    now_ns = MAX_OF(now_ns, 1);
    return (struct change_log){.observed_since_ns = now_ns, .latest_ns = now_ns};
}

void change_log_free(struct change_log *log)
{
    while (log->oldest)
        drop_oldest(log);
}

/* The file's record, which is not in line. */
static struct logged_change *claim(struct change_log *log, const char *root, const char *name)
{
    const struct logged_change key = {.root = root, .name = (char *)name};
    struct logged_change *const *found = tfind(&key, &log->by_name, compare);
    if (found) {
        take_out_of_line(log, *found);
        return *found;
    }
    while (log->oldest &&
           (log->count == CHANGES_MAX || log->size + size_of(&key) > CHANGES_MAX_SIZE))
        drop_oldest(log);
    struct logged_change *change = must_alloc(sizeof(*change));
    *change = (struct logged_change){.root = root, .name = must_strdup(name)};
    if (!tsearch(change, &log->by_name, compare))
        abort();
    log->count++;
    log->size += size_of(change);
    return change;
}

void change_log_add(struct change_log *log, const char *root, const char *name,
                    enum file_event_type type, int64_t now_ns)
{
    struct logged_change *change = claim(log, root, name);
    change->at_ns = change->type_at_ns[type] = next_time(log, now_ns);
    change->older = log->newest;
    change->newer = NULL;
    *(log->newest ? &log->newest->newer : &log->oldest) = change;
    log->newest = change;
}

void change_log_lose(struct change_log *log, int64_t now_ns)
{
    log->lost_until_ns = next_time(log, now_ns);
}

void change_log_put_changes(const struct change_log *log, int64_t after_ns, struct buf *out)
{
    for (const struct logged_change *change = log->oldest; change; change = change->newer) {
        uint64_t types = 0;
        for (int type = 0; type < TYPE_COUNT; type++)
            types |= (uint64_t)(change->type_at_ns[type] > after_ns) << type;
        if (!types)
            continue;
        size_t start = wire_begin(out, AGENT_CHANGE);
        wire_put_text(out, WATCH_TAG_ROOT, change->root);
        wire_put_text(out, WATCH_TAG_NAME, change->name);
        wire_put_number(out, WATCH_TAG_TYPES, types);
        wire_put_number(out, WATCH_TAG_AT_NS, (uint64_t)change->at_ns);
        wire_end(out, start);
    }
}

void change_log_put_status(struct change_log *log, int64_t after_ns, int64_t now_ns,
                           struct buf *out)
{
    int64_t retained_since_ns = MAX_OF(log->observed_since_ns, log->lost_until_ns);
    wire_put_number(out, WATCH_TAG_OBSERVED_SINCE_NS, (uint64_t)log->observed_since_ns);
    wire_put_number(out, WATCH_TAG_RETAINED_SINCE_NS, (uint64_t)retained_since_ns);
    wire_put_number(out, WATCH_TAG_CURSOR_NS, (uint64_t)next_time(log, now_ns));
    wire_put_number(out, WATCH_TAG_OVERFLOWED, log->lost_until_ns > after_ns);
}
