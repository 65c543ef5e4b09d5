/* Counts the memory promised to VMs, so that a full host refuses instead of meeting the OOM killer.
 */
#pragma once

#include "base/error.h"

struct admission {
    pthread_mutex_t lock;
    uint64_t capacity_mib;
    uint64_t reserved_mib;
};

/* What the host can give to VMs, before any overcommit. */
uint64_t admission_host_capacity_mib(void);

/* ERR_CAPACITY if it does not fit. */
MUST_USE bool admission_reserve(struct admission *admission, uint64_t mib, struct error *err);
/* For what is running already, fit or not. */
void admission_adopt(struct admission *admission, uint64_t mib);
void admission_release(struct admission *admission, uint64_t mib);
uint64_t admission_reserved_mib(struct admission *admission);
