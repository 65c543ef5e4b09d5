/* The nftables rules of a jail's own network namespace. The host's are never touched. */
#pragma once

#include "node/vmm/vmm.h"

/* Both need root, inside the namespace; the first also needs /proc/sys. */
MUST_USE bool firewall_prepare(struct error *err);
MUST_USE bool firewall_install(const struct vm *vm, struct error *err);
