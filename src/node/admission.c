#include "node/admission.h"

#include "node/host.h"

enum {
    HOST_SHARE_MIN_MIB = 384,
    HOST_SHARE_DIVISOR = 16,
    /* Other programs use memory too. Below this, no VM starts, whatever our own count says. */
    AVAILABLE_MIN_MIB = 256,
};

uint64_t admission_host_capacity_mib(void)
{
    uint64_t total = host_memory_mib();
    uint64_t host_share = MAX_OF(total / HOST_SHARE_DIVISOR, (uint64_t)HOST_SHARE_MIN_MIB);
    return total > host_share ? total - host_share : 0;
}

bool admission_reserve(struct admission *admission, uint64_t mib, struct error *err)
{
    uint64_t available = host_memory_available_mib();
    if (available < AVAILABLE_MIN_MIB)
        return fail(err, ERR_CAPACITY, "the host has only %lu MiB of memory left", available);
    HOLD(&admission->lock);
    if (admission->reserved_mib + mib > admission->capacity_mib)
        return fail(err, ERR_CAPACITY,
                    "the host is full: %lu MiB are needed, and %lu of its %lu MiB are taken", mib,
                    admission->reserved_mib, admission->capacity_mib);
    admission->reserved_mib += mib;
    return true;
}

void admission_adopt(struct admission *admission, uint64_t mib)
{
    HOLD(&admission->lock);
    admission->reserved_mib += mib;
}

void admission_release(struct admission *admission, uint64_t mib)
{
    HOLD(&admission->lock);
    admission->reserved_mib -= mib;
}

uint64_t admission_reserved_mib(struct admission *admission)
{
    HOLD(&admission->lock);
    return admission->reserved_mib;
}
