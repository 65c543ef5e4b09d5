/*
 * The agent's one thread waits here for descriptors, timers and children. A callback must not
 * block, and may stop or free any watch, timer or child, its own included.
 */
#pragma once

#include "base/error.h"

#include <sys/epoll.h>

/* The struct of this type whose `member` is at `pointer`. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

MUST_USE bool loop_open(struct error *err);
/* Returns only on failure. */
MUST_USE bool loop_run(struct error *err);

struct watch {
    int fd; /* owned; or -1 */
    void (*ready)(struct watch *watch, uint32_t events);
    uint32_t events;
};

/* With no events, even a hang-up goes unreported. Does nothing without a descriptor. */
void watch_set(struct watch *watch, uint32_t events);
void watch_close(struct watch *watch);

struct timer {
    void (*expired)(struct timer *timer);
    int64_t due_ms; /* 0 when stopped */
    struct timer *next;
};

void timer_start(struct timer *timer, int64_t delay_ms);
void timer_stop(struct timer *timer);

/* Every child is reaped, as PID 1 must; those that are awaited are also reported. */
struct child {
    pid_t pid;
    void (*ended)(struct child *child, int wait_status);
    struct child *next;
};

void child_await(struct child *child);
void child_forget(struct child *child);
/* Called after any children, orphans included, have been reaped. */
void loop_on_reaped(void (*reaped)(void));
