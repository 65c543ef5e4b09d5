#include "cli/change.h"
#include "cli/cli.h"

int wake_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "wake",
        .about = "Let paused or suspended sandboxes run again.",
        .examples = "airlock wake dev",
        .method = "POST",
        .path_suffix = ":wake",
    };
    return change_main(&change, argc, argv);
}
