#include "node/stats.h"

bool stats_gather(struct fleet *fleet, const char *machine_id, struct machine_stats *out,
                  struct wait wait, struct error *err)
{
    (void)fleet, (void)machine_id, (void)out, (void)wait;
    return fail(err, ERR_UNSUPPORTED, "there are no stats");
}
