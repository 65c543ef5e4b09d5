/* The nftables rules of a jail's own network namespace. The host's are never touched. */
#pragma once

#include "node/vmm/vmm.h"

/* Needs root, inside the namespace, and its TAPs. */
MUST_USE bool firewall_install(const struct vm *vm, struct error *err);
