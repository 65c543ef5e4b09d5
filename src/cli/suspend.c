#include "cli/change.h"
#include "cli/cli.h"

int suspend_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "suspend",
        .about = "Save sandboxes to disk and free their memory. Their processes carry on when\n"
                 "they are woken.",
        .examples = "airlock suspend dev",
        .method = "POST",
        .path_suffix = ":suspend",
    };
    return change_main(&change, argc, argv);
}
