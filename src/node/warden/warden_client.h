/* The server's side of warden.h. `socket_path` is the warden's socket. */
#pragma once

#include "node/warden/warden.h"

MUST_USE bool warden_start(int tether, const struct vm_files *files, bool exact_holes,
                           struct wait wait, struct error *err);
/* WARDEN_KEEP, WARDEN_PAUSE or WARDEN_RESUME. */
MUST_USE bool warden_tell(const char *socket_path, enum warden_request request, struct error *err);
MUST_USE bool warden_is_paused(const char *socket_path, bool *paused, struct error *err);
MUST_USE bool warden_save(const char *socket_path, int snapshot, struct error *err);
MUST_USE bool warden_dial(const char *socket_path, int *out, struct wait wait, struct error *err);
