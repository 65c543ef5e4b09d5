/* What differs between the feeds of a process, a folder and a port. Only for those files. */
#pragma once

#include "api/data/feed.h"

enum {
    EVENT_ID_SIZE = 24
};

struct feed_source {
    const char *activity; /* to lead an error's text */
    /* Polls for one event, emits it, and adds its size. ERR_TIMEOUT if there is none. */
    bool (*next)(struct feed *feed, size_t *size, struct error *err);
    bool outlasts_vm;

    /* Any of these may be NULL. */
    void (*resume_after)(struct feed *feed, uint64_t event_id);
    void (*opened)(struct feed *feed);
    void (*reconnected)(struct feed *feed);
};

extern const struct feed_source process_source, folder_source, port_source;

/* Takes `fields`. */
void feed_emit_with_id(struct feed *feed, const char *type, const char *id, json_t *fields);
/* `id` may be NULL. */
void feed_emit_resync(struct feed *feed, const char *reason, const char *id);
