/* The flags of `airlock serve` that say how sandboxes' traffic leaves the host. */
#pragma once

#include "base/json.h"
#include "cli/options.h"
#include "gateway/dialler/dialler.h"

#define PROXY_VARIABLE "AIRLOCK_UPSTREAM_PROXY"

/* As typed. */
struct egress_flags {
    struct arguments resolvers, private_ranges, root_files, profiles;
    const char *proxy;
    bool proxy_resolves;
};

struct egress_settings {
    struct dialler_options dialler;
    struct buf roots; /* PEM */
    json_t *profiles; /* NAME: a policy fragment */
};

void egress_flags_free(struct egress_flags *flags);
void egress_settings_free(struct egress_settings *settings);

/*
 * Reads the files, so it needs root's rights and working folder, and blots the proxy's login out of
 * the command line. Start `out` from {0}.
 */
MUST_USE bool egress_settings_read(const struct egress_flags *flags, struct egress_settings *out,
                                   struct error *err);
