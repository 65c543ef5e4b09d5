/* The host's own addresses. They are listed afresh only once the kernel has told of a change. */
#pragma once

#include "base/error.h"

struct ifaddrs;

/* Start from {0}. While one is held, other threads wait for theirs. */
struct interfaces {
    const struct ifaddrs *first;
    bool held;
};

/* Call before the first thread. It opens the one descriptor that is kept from then on. */
void interfaces_watch(void);

#define autointerfaces __attribute__((cleanup(interfaces_release)))
void interfaces_release(struct interfaces *interfaces);
MUST_USE bool interfaces_hold(struct interfaces *out, struct error *err);
