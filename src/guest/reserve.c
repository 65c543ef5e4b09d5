#include "guest/reserve.h"

#include "base/file.h"
#include "guest/figure.h"

#include <inttypes.h>
#include <sys/stat.h>

/* The blocks that ext4 keeps back for itself. */
#define CLUSTERS_SETTING "reserved_clusters"

/* Empty files, each of which holds an inode. */
static const char *const spares[] = {"spare-1", "spare-2", "spare-3", "spare-4"};

static void set_clusters(int settings, uint64_t clusters)
{
    autofree char *text = must_format("%" PRIu64, clusters);
    struct error ignored;
    IGNORE(file_set(settings, CLUSTERS_SETTING, text, &ignored));
}

struct reserve reserve_release(int disk, int settings)
{
    struct reserve reserve = {disk, settings, figure_read(settings, CLUSTERS_SETTING, "", 0)};
    if (reserve.clusters)
        set_clusters(settings, 0);
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        unlinkat(disk, spares[i], 0);
    return reserve;
}

void reserve_restore(struct reserve *reserve)
{
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        mknodat(reserve->disk, spares[i], S_IFREG | 0600, 0);
    if (reserve->clusters)
        set_clusters(reserve->settings, reserve->clusters);
    fd_drop(&reserve->settings);
}
