/* E2B's secrets are our own, under other ids and with names in lower case. */
#pragma once

#include "api/e2b/call.h"

/* By E2B's id, by the name in lower case, or by a name that keeps its case, in that order. */
MUST_USE bool e2b_find_secret(struct e2b_call *call, const char *reference,
                              struct stored_secret *out);
