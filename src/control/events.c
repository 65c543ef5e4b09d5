#include "control/events.h"

#include "base/clock.h"
#include "base/text.h"
#include "control/internal.h"

enum {
    /* In a cluster an end is dated before its commit is seen, and by another member's clock. */
    LATE_END_MAX_MS = 60 * 1000
};

bool event_after(const struct operation *operation, int64_t sequence, struct event *out)
{
    int64_t last_requeue = 2 + operation->requeues;
    if (sequence == 0)
        *out = (struct event){1, EVENT_CREATED, operation->created_at};
    else if (sequence == 1 && operation->started_at)
        *out = (struct event){2, EVENT_CLAIMED, operation->started_at};
    else if (sequence >= 2 && sequence < last_requeue)
        *out = (struct event){sequence + 1, EVENT_REQUEUED, operation->requeued_at};
    else if (sequence == last_requeue && operation_finished(operation))
        *out = (struct event){sequence + 1, EVENT_ENDED, operation->completed_at};
    else
        return false;
    return true;
}

void event_reader_close(struct event_reader *reader)
{
    watch_drop(&reader->watch);
    json_decref(reader->told);
}

static bool open_reader(struct control *control, const char *org_id, const char *sandbox_id,
                        struct event_reader *out, struct refusal *why)
{
    out->control = control;
    out->told = json_object();
    out->since = clock_wall_ms();
    return watch_open(&control->watches, org_id, sandbox_id, &out->watch, &why->error) &&
           watch_claim_stream(out->watch, NULL, why);
}

static void pass_over(void *told, const struct operation *operation)
{
    struct event event = {0};
    if (!operation_finished(operation))
        return;
    while (event_after(operation, event.sequence, &event))
        continue;
    json_object_set_new(told, operation->id, json_integer(event.sequence));
}

/* Counts as told what has ended by now, so that the reader can look back for late ends. */
static bool look_back(struct event_reader *reader, struct error *err)
{
    autorollback struct transaction tx = {0};
    reader->since -= LATE_END_MAX_MS;
    return store_begin(reader->control->store, ACCESS_READ, &tx, err) &&
           store_list_recent(&tx, reader->watch->sandbox_id, reader->since, pass_over, reader->told,
                             err);
}

bool control_open_sandbox_events(struct control *control, const struct caller *caller,
                                 const char *sandbox_id, struct event_reader *out,
                                 struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    return load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error) &&
           open_reader(control, caller->org_id, sandbox_id, out, why) &&
           (!control->cluster || look_back(out, &why->error));
}

bool control_open_operation_events(struct control *control, const struct operation *operation,
                                   int64_t after, struct event_reader *out, struct refusal *why)
{
    text_copy(out->operation_id, ID_SIZE, operation->id);
    return open_reader(control, operation->org_id, operation->sandbox_id, out, why) &&
           json_object_set_new(out->told, operation->id, json_integer(after)) == 0;
}

struct news {
    struct operation operation;
    struct event event;
};

struct telling {
    const json_t *earlier;
    json_t *told;
    struct news *news; /* by time, and otherwise as found */
    size_t count;
    bool unfinished;
};

static void add_news(struct telling *telling, const struct operation *operation,
                     const struct event *event, size_t *not_before)
{
    telling->news = must_realloc(telling->news, (telling->count + 1) * sizeof(struct news));
    size_t at = telling->count++;
    for (; at > *not_before && telling->news[at - 1].event.time > event->time; at--)
        telling->news[at] = telling->news[at - 1];
    telling->news[at] = (struct news){*operation, *event};
    /* An operation's own events keep their order even if the clock was set back. */
    *not_before = at + 1;
}

static void tell(void *context, const struct operation *operation)
{
    struct telling *telling = context;
    struct event event = {json_integer_value(json_object_get(telling->earlier, operation->id))};
    for (size_t not_before = 0; event_after(operation, event.sequence, &event);)
        add_news(telling, operation, &event, &not_before);
    json_object_set_new(telling->told, operation->id, json_integer(event.sequence));
    telling->unfinished |= !operation_finished(operation);
}

static bool tell_all(struct event_reader *reader, struct transaction *tx, struct telling *telling,
                     bool *ended, struct error *err)
{
    const struct watch *watch = reader->watch;
    if (reader->operation_id[0]) {
        struct operation operation;
        if (!store_get_operation(tx, watch->org_id, reader->operation_id, &operation, err))
            return false;
        tell(telling, &operation);
        *ended = !telling->unfinished;
        return true;
    }
    autosandbox struct sandbox sandbox = {0};
    bool exists = store_get_sandbox(tx, watch->org_id, watch->sandbox_id, &sandbox, err);
    if ((!exists && err->kind != ERR_NOT_FOUND) ||
        !store_list_recent(tx, watch->sandbox_id, reader->since, tell, telling, err))
        return false;
    int64_t now = clock_wall_ms();
    reader->since = reader->control->cluster ? MAX_OF(reader->since, now - LATE_END_MAX_MS) : now;
    *ended = !exists && !telling->unfinished;
    return true;
}

static bool gather(struct event_reader *reader, struct telling *telling, bool *ended,
                   struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(reader->control->store, ACCESS_READ, &tx, err) &&
           tell_all(reader, &tx, telling, ended, err) && store_commit(&tx, err) &&
           store_sync(reader->control->store, err);
}

bool event_reader_next(struct event_reader *reader, event_visitor *visit, void *context,
                       bool *ended, struct error *err)
{
    json_auto_t *earlier = reader->told;
    reader->told = json_object();
    struct telling telling = {earlier, reader->told};
    bool gathered = gather(reader, &telling, ended, err);
    for (size_t i = 0; gathered && i < telling.count; i++)
        visit(context, &telling.news[i].operation, &telling.news[i].event);
    free(telling.news);
    return gathered;
}

bool event_reader_wait(struct event_reader *reader, struct wait wait, struct error *err)
{
    return watch_wait(reader->watch, wait, err);
}
