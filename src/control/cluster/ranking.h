/* Which worker suits a sandbox best. No I/O. */
#pragma once

#include "node/node.h"
#include "store/workers.h"

struct demand {
    struct machine_spec spec; /* `rootfs` is "" where having it is to give no advantage */
    bool from_template;       /* so that a pooled VM will do */
    bool restores_memory;
    struct host_traits needs; /* for that */
    const char *avoided_id;   /* may be NULL */
};

struct candidate {
    const struct worker_record *worker;
    int64_t starts; /* VMs on their way to it, which its report may not count yet */
};

struct choice {
    const struct worker_record *worker; /* NULL if none takes work */
    bool fits;                          /* it can restore the memory, and has room for it */
};

/* One that does not fit is still chosen where none does: it can say why the operation fails. */
struct choice rank_workers(const struct demand *demand, const struct candidate *candidate,
                           size_t count);
bool worker_takes_work(const struct worker_record *worker);
