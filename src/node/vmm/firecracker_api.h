/* Firecracker's HTTP API, on its Unix socket in the jail. */
#pragma once

#include "base/json.h"
#include "node/vmm/vmm.h"

#define FIRECRACKER_SOCKET JAIL_SCRATCH "/api"

/* Waits until a Firecracker that has just started listens. */
MUST_USE bool firecracker_await(struct vm *vm, struct wait wait, struct error *err);
/* Takes `body`. A refusal is an error with Firecracker's own reason. */
MUST_USE bool firecracker_call(const char *method, const char *path, json_t *body, struct wait wait,
                               struct error *err);
/* The reading half of firecracker_call. */
MUST_USE bool firecracker_read_reply(int fd, struct wait wait, struct error *err);
