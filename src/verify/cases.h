/* The table of checks. Only for this folder. */
#pragma once

#include "verify/checks.h"

enum {
    CHECK_MAX_CASES = 8
};

struct check_case {
    const char *probe; /* a function in probe.py */
    const char *protocol;
    enum round rounds; /* and always the control */
    enum place watched;
    /* The marker must stay away from `watched`, and its control must get there. Except: */
    enum {
        MUST_ARRIVE = 1 << 0, /* it must get there too */
        WITH_SECRET = 1 << 1, /* it counts only together with the secret */
    } rule;
};

struct check {
    const char *name, *claim;
    struct check_case cases[CHECK_MAX_CASES];
};

#define CANARY_PROBE "read_canary"

extern const struct check checks[];
extern const size_t check_count;
