#pragma once

#include "base/error.h"

/*
 * Brings up loopback and the workload's interface, eth0, and hides the agent's interface in a
 * network namespace that holds nothing but `*listener` and its connections.
 */
MUST_USE bool network_open(int *listener, struct error *err);
