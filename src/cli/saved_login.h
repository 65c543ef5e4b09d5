/* What `airlock login` leaves in the user's config folder. */
#pragma once

#include "base/json.h"

/* {"url", "token"}, and for a local server its "state". `*out` stays NULL if there is none. */
MUST_USE bool saved_login_read(json_t **out, struct error *err);
MUST_USE bool saved_login_write(const json_t *login, struct error *err);
MUST_USE bool saved_login_remove(struct error *err);
