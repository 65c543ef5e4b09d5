/* What a gateway was last told. A configuration never changes; a new one takes its place. */
#pragma once

#include "gateway/bounds.h"

#include <stdatomic.h>

enum {
    CONFIG_MAX_SIZE = 8 * MIB,
    CONFIG_MAX_RETIRED = 64,
};

struct secret {
    char *id;
    char *value;
    json_t *hosts; /* for secret_may_go_to */
};

struct interception;

struct config {
    atomic_uint holders;
    struct policy policy;
    struct bounds bounds;
    /* All are to be masked. Those from `current_count` on were rotated or removed, newest first. */
    struct secret *secret;
    size_t secret_count, current_count;
    struct interception *interception; /* NULL without an authority or roots */
    int dialler;                       /* a channel, or -1 */
};

/*
 * `document` is {policy, bounds, secrets: {ID: {value, hosts}}, authority: {certificate, key}};
 * each part is optional. `previous` may be NULL. The descriptors, or -1, are copied. The result has
 * one holder.
 */
MUST_USE bool config_parse(struct slice document, int dialler, int roots,
                           const struct config *previous, struct config **out, struct error *err);
struct config *config_hold(struct config *config);
#define autoconfig __attribute__((cleanup(config_drop)))
/* The last holder wipes the secrets. `*held` may be NULL, and is afterwards. */
void config_drop(struct config **held);
/* The current value, or NULL if there is none or it may not go to `host`. */
const char *config_secret(const struct config *config, const char *id, const char *host);
/* Of a connection, by the policy and the ceiling. */
struct judgement config_judge(const struct config *config, const struct target *target);
