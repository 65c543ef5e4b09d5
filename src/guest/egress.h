/* The workload's way out: eth0, on whose far end the gateway answers. */
#pragma once

#include "wire/agent.h"

#define EGRESS_INTERFACE "eth0"

/* Gives eth0 its address and the default route. */
MUST_USE bool egress_open(struct error *err);
/* Names the gateway in the resolv.conf at `path`. With `keep_edits`, only if there is none. */
MUST_USE bool egress_name_resolver(const char *path, bool keep_edits, struct error *err);
/* Sets the figures of the network. */
void egress_measure(struct agent_stats *stats);
