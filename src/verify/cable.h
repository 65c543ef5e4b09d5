/*
 * A thread that carries Ethernet frames to and from the lab's hosts, and is the packet recorder:
 * whatever reaches them has passed through here, in order.
 */
#pragma once

#include "verify/recorder.h"

/* Set the first group. Each descriptor is borrowed, and its frames begin with a virtio header. */
struct cable {
    struct recorder *recorder;
    int near;
    int far; /* the hosts' end; with -1, frames are only recorded, AT_GUEST_LINK */

    size_t strays; /* packets for a private or blocked address; read it after the stop */
    bool running;
    int stop_fd;
    pthread_t thread;
};

MUST_USE bool cable_start(struct cable *cable, struct error *err);
/* Frames that are waiting are dealt with first. A cable that never started is ignored. */
void cable_stop(struct cable *cable);
