/* The latest changes of each file, in the order of their times. The oldest make way for new ones.
 */
#pragma once

#include "wire/watches_messages.h"

/* From change_log_start. */
struct change_log {
    int64_t observed_since_ns;
    int64_t lost_until_ns; /* 0 if nothing was lost */
    int64_t latest_ns;     /* the last time that was given out, to a change or as a cursor */
    void *by_name;
    struct logged_change *oldest, *newest;
    size_t count, size;
};

struct change_log change_log_start(int64_t now_ns);
void change_log_free(struct change_log *log);
/* `root` is borrowed, and is told from others by its address. */
void change_log_add(struct change_log *log, const char *root, const char *name,
                    enum file_event_type type, int64_t now_ns);
/* Changes up to now have gone unseen. */
void change_log_lose(struct change_log *log, int64_t now_ns);
/* Appends an AGENT_CHANGE for each file that changed after this time. */
void change_log_put_changes(const struct change_log *log, int64_t after_ns, struct buf *out);
/* Appends the fields of a status, for that same question. */
void change_log_put_status(struct change_log *log, int64_t after_ns, int64_t now_ns,
                           struct buf *out);
