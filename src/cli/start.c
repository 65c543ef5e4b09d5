#include "cli/change.h"
#include "cli/cli.h"

int start_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "start",
        .about = "Let sandboxes run again. Stopped and failed ones boot from their disks. Paused\n"
                 "and suspended ones wake, or boot if their saved memory cannot be loaded.",
        .examples = "airlock start dev",
        .method = "POST",
        .path_suffix = ":start",
    };
    return change_main(&change, argc, argv);
}
