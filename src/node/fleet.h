/* The VMs that are running: what each holds, who is connected to it, and noticing when it ends. */
#pragma once

#include "node/gateways.h"
#include "node/memory_copy.h"

/* The memory that one VM was admitted with. */
struct grant {
    uint64_t mib;
    struct memory_copy *copy; /* may be NULL */
};

struct fleet {
    struct launcher *launcher;
    struct admission admission;
    struct memory_copies copies;
    struct gateways gateways; /* opened and closed by the fleet's owner */
    machine_crash_handler *on_crash;
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct member *first;
    int exits; /* an epoll set of the wardens */
    int stop_event;
    pthread_t watcher;
    bool watching;
};

MUST_USE bool fleet_open(struct fleet *fleet, struct launcher *launcher, uint64_t capacity_mib,
                         struct error *err);
/* Reports each VM that ends by itself, once its memory is free and its exit note is written. */
MUST_USE bool fleet_watch(struct fleet *fleet, machine_crash_handler *on_crash, void *context,
                          struct error *err);
void fleet_stop_watching(struct fleet *fleet);
/* Kept VMs go on running. */
void fleet_close(struct fleet *fleet);

void fleet_release(struct fleet *fleet, struct grant grant);
/* Takes over the warden's pidfd, its tether (or -1) and the grant. */
void fleet_add(struct fleet *fleet, const char *machine_id, int warden, int tether,
               struct grant grant);
/* Lets the VM outlive this server. */
MUST_USE bool fleet_keep(struct fleet *fleet, const char *machine_id, struct error *err);
bool fleet_is_live(struct fleet *fleet, const char *machine_id);
/* Ends the machine's VM, if it has one, and waits until it is gone. */
MUST_USE bool fleet_end(struct fleet *fleet, const char *machine_id, struct error *err);

MUST_USE bool fleet_dial(struct fleet *fleet, const char *machine_id, struct guest_link *out,
                         struct wait wait, struct error *err);
void fleet_hang_up(struct fleet *fleet, struct guest_link *link);
