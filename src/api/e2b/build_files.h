#pragma once

#include "api/e2b/call.h"

/* It takes a ticket in its URL, and no key. */
extern const struct e2b_route e2b_upload_route;

/* For struct e2b_groundwork, with the call as its context. */
MUST_USE bool e2b_find_upload(void *call, const char *hash, char digest[DIGEST_SIZE]);
