#include "cli/change.h"
#include "cli/cli.h"

int kill_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "kill",
        .about = "Cut sandboxes' power. Their disks keep what was synced. 'airlock start' boots\n"
                 "them again, and 'airlock rm' deletes them.",
        .examples = "airlock kill dev",
        .method = "POST",
        .path_suffix = ":kill",
    };
    return change_main(&change, argc, argv);
}
