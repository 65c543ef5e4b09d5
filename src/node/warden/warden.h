/*
 * A warden is the first process of a jail. It drives the VMM, dials the guest, and outlives the
 * server. When it exits, the kernel ends the VMM.
 *
 * It takes one request per connection to its socket. Its first request, WARDEN_START, comes on
 * the tether instead; until WARDEN_KEEP, it exits when the tether closes, so that a server's
 * death leaves no pooled or half-made VM.
 *
 * While a worker's lease has ended (see brake.h), a boot waits. A pause or a resume succeeds, and
 * takes effect with the next lease.
 */
#pragma once

#include "node/vmm/vmm.h"

enum {
    WARDEN_PROTOCOL = 1,
    WARDEN_CALL_TIMEOUT_MS = 60 * 1000,
    /* For calls that move a guest's memory. */
    WARDEN_TRANSFER_TIMEOUT_MS = 15 * 60 * 1000,
};

/* Every reply has TAG_VERSION and TAG_PAUSED. Only append. */
enum warden_request {
    WARDEN_START = 16, /* with the files that the driver reads */
    WARDEN_KEEP,
    WARDEN_STATUS,
    WARDEN_PAUSE,
    WARDEN_RESUME,
    WARDEN_SAVE, /* with VM_FILE_SNAPSHOT to write */
    WARDEN_DIAL, /* the reply has a socket that is connecting to the agent */
};

/* Serves until the VM ends, and says why on standard error. `console` is the VMM's output. */
_Noreturn void warden_run(struct vm *vm, int console);
