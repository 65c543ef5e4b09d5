/*
 * Loading a snapshot's pages. They go either straight into the VMM, or into a merged copy of the
 * base's memory, which the VMM maps privately.
 *
 * Many VMs can map one merged copy. Only the first of their wardens reads the snapshot. It leaves
 * an outline for the others: a bitmap of the pages that it merged, then the device state.
 */
#pragma once

#include "node/snapshot.h"
#include "node/vmm/vmm.h"

/* Gives the device state. `sink` takes the pages if there is no copy to merge them into. */
MUST_USE bool merge_load(struct vm *vm, struct buf *state, snapshot_page_sink *sink, void *context,
                         struct error *err);
/* Such a page differs from the base, though the VM has not written it. */
bool merge_has_page(const struct vm *vm, uint64_t page);
