/* The findings of `airlock doctor`. */
#pragma once

#include "base/json.h"
#include "node/vmm/vmm.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* it works, but could be better or safer */
    VERDICT_MISSING, /* no sandbox can start */
};

/* Adds a finding to the array. `advice` says what to do about one that is not VERDICT_OK. */
PRINTF_LIKE(5)
void doctor_report(json_t *findings, const char *check, enum verdict verdict, const char *advice,
                   const char *format, ...);

/* A finding that is either `good`, or a warning of `bad`. */
void doctor_advise(json_t *findings, const char *check, bool followed, const char *good,
                   const char *bad, const char *advice);

/* The checks that decide whether sandboxes can run, and how well. */
void doctor_check_host(json_t *findings, const char *state, const char *vmm_choice);
/* An API replica's host runs no sandbox, so there the cluster's workers decide. */
bool doctor_is_replica(const char *state);
void doctor_check_cluster(json_t *findings, const char *state);
/* False, with no finding, unless the state folder is a cluster's worker's. */
bool doctor_check_worker(json_t *findings, const char *state);
/* For a host with KVM, which may run strangers' code in earnest. */
void doctor_check_production(json_t *findings, const struct vmm *vmm);
/* Lists the sandboxes and checkpoints whose saved memory `vmm` cannot restore on this host. */
void doctor_check_snapshots(json_t *findings, const char *state, const struct vmm *vmm);
