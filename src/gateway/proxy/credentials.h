/* Secrets as they go into a request, and as they may come back. */
#pragma once

#include "gateway/flow.h"
#include "gateway/proxy/mask.h"
#include "http/head.h"

/* Appends the ruling's headers, in place of any of the same names. `target` is the request's. */
MUST_USE bool credentials_inject(const struct ruling *ruling, const char *target,
                                 struct http_headers *headers, struct error *err);
/* For the configuration's secrets, earlier ones too. The caller drops it. */
struct mask *credentials_mask(const struct config *config);
