/* A refusal in the words of E2B's API. */
#pragma once

#include "base/json.h"
#include "control/refusal.h"

/* A new reference. */
json_t *e2b_render_error(int status, const struct refusal *why);
