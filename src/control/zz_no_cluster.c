/* Lets the program link until cluster.h is implemented, which takes precedence. Delete it then. */
#include "control/cluster/cluster.h"

#define WEAK __attribute__((weak))
#define MISSING "this build cannot be a member of a cluster"

WEAK bool control_is_ready(struct control *control, struct error *why_not)
{
    (void)control, (void)why_not;
    return true;
}

WEAK bool control_list_workers(struct control *control, worker_visitor *visit, void *context,
                               struct error *err)
{
    (void)control, (void)visit, (void)context;
    return fail(err, ERR_PRECONDITION, MISSING);
}

WEAK bool control_drain_worker(struct control *control, const char *reference, enum drain drain,
                               struct error *err)
{
    (void)control, (void)reference, (void)drain;
    return fail(err, ERR_PRECONDITION, MISSING);
}

WEAK bool control_leave(struct control *control, struct wait wait, struct error *err)
{
    (void)control, (void)wait;
    return fail(err, ERR_PRECONDITION, MISSING);
}

WEAK bool control_remove_worker(struct control *control, const char *reference, struct error *err)
{
    (void)control, (void)reference;
    return fail(err, ERR_PRECONDITION, MISSING);
}
