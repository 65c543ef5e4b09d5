/*
 * The lab's web and raw servers, on each of its addresses. They record every byte, from inside TLS
 * too, before they make anything of it. An HTTP answer repeats the target and the Authorization.
 */
#pragma once

#include "gateway/tls/authority.h"
#include "verify/network.h"
#include "verify/recorder.h"

struct origins;

/* `root` signs their certificate. Stop them after a failure too. */
MUST_USE bool origins_start(const struct network *network, const struct identity *root,
                            struct recorder *recorder, struct origins **out, struct error *err);
/* Bytes that have arrived are recorded first. NULL is ignored. */
void origins_stop(struct origins *origins);
