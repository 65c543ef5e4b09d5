#pragma once

#include "base/error.h"

/* Aborts the TCP connections to the outside, whose other ends did not survive a snapshot. */
MUST_USE bool egress_reset_connections(struct error *err);
