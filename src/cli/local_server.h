/* The server of a state folder on this host, as a client sees it. */
#pragma once

#include "base/json.h"

enum {
    READY_WAIT_MS = 30 * 60 * 1000 /* a first start makes the stock template */
};

/* The answer has at least a "url", a "data_url" and a "token". ERR_NOT_FOUND if none runs. */
MUST_USE bool local_server_ask(const char *state, int64_t timeout_ms, json_t **out,
                               struct error *err);
/*
 * Through sudo if need be, which fails where it would ask for a password if `unattended`. Without
 * `state`, the server takes its folder from the configuration, which we may not read.
 */
MUST_USE bool local_server_start(const char *state, bool unattended, struct error *err);
