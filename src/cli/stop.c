#include "cli/change.h"
#include "cli/cli.h"

int stop_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "stop",
        .about = "Shut sandboxes down. Their processes and memory go, and all that they wrote to\n"
                 "their disks stays. 'airlock start' boots them again.",
        .examples = "airlock stop dev",
        .method = "POST",
        .path_suffix = ":stop",
    };
    return change_main(&change, argc, argv);
}
