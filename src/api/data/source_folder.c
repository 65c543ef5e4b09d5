/* The events of a watched folder. Each has the next number, and none is ever replayed. */
#include "api/data/source.h"
#include "api/render.h"

/* Leaves room to count on, below the 2^53 that any client can hold. */
#define MAX_RESUMED_NUMBER (UINT64_C(1) << 52)

static void resume_after(struct feed *feed, uint64_t event_id)
{
    feed->cursor_unknown = true;
    feed->last_number = MIN_OF(event_id, MAX_RESUMED_NUMBER);
}

static void opened(struct feed *feed)
{
    feed->numbered = true;
    if (feed->cursor_unknown)
        feed_emit_resync(feed, "cursor_replay_unavailable", NULL);
}

static void announce_loss(struct feed *feed)
{
    feed_emit_resync(feed, "file_watch_restarted", NULL);
}

static bool next(struct feed *feed, size_t *size, struct error *err)
{
    struct file_event event;
    if (!folder_watch_next(&feed->attachment.folder, &event, wait_for(0), err))
        return false;
    if (event.type == FILE_EVENT_OVERFLOW) {
        announce_loss(feed);
        return true;
    }
    *size += event.path.size;
    const char *kind =
        event.type < COUNT_OF(file_event_names) ? file_event_names[event.type] : "unknown";
    feed_emit(feed, "file_event",
              json_pack("{s:I,s:o,s:s}", "seq", (json_int_t)feed->last_number + 1, "path",
                        json_repaired_string(event.path), "kind", kind));
    return true;
}

const struct feed_source folder_source = {
    .activity = "watch the folder",
    .next = next,
    .outlasts_vm = true,
    .resume_after = resume_after,
    .opened = opened,
    .reconnected = announce_loss,
};
