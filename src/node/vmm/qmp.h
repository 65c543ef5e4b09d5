/* QEMU's control protocol, on vm->control: one JSON object per line. */
#pragma once

#include "base/json.h"
#include "node/vmm/vmm.h"

MUST_USE bool qmp_open(struct vm *vm, struct wait wait, struct error *err);
/* Takes `arguments`, which may be NULL, as may `result`. Events on the way are dropped. */
MUST_USE bool qmp_call(struct vm *vm, const char *command, json_t *arguments, json_t **result,
                       struct wait wait, struct error *err);
/* Lets later commands call this descriptor `name`. */
MUST_USE bool qmp_give_fd(struct vm *vm, const char *name, int fd, struct wait wait,
                          struct error *err);
MUST_USE bool qmp_await_migration(struct vm *vm, struct wait wait, struct error *err);
/* A guest can cause events at will, and QEMU keeps those that nobody reads, without limit. */
void qmp_drop_events(struct vm *vm);
