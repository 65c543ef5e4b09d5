#include "cli/change.h"
#include "cli/cli.h"

int pause_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "pause",
        .about = "Freeze sandboxes. They keep their memory, use no CPU, and wake at once.",
        .examples = "airlock pause dev",
        .method = "POST",
        .path_suffix = ":pause",
    };
    return change_main(&change, argc, argv);
}
