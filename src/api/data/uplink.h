/* A WebSocket's bytes on their way to a guest's TCP port. */
#pragma once

#include "api/data/feed.h"

/* Start from {0}. While it is busy, leave further frames unread. */
struct uplink {
    struct buf waiting;
};

void uplink_free(struct uplink *uplink);
bool uplink_busy(const struct uplink *uplink);
void uplink_add(struct uplink *uplink, struct slice bytes);
/* Writes what the port takes at once. */
void uplink_send(struct uplink *uplink, struct feed *feed);
/* A half-close. The uplink must not be busy. */
void uplink_end(struct feed *feed);
/* For a feed that lingers: delivers what the port has yet to take, and then our end. */
void uplink_finish(struct uplink *uplink, struct feed *feed, int cancel_fd);
