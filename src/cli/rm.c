#include "cli/change.h"
#include "cli/cli.h"

int rm_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "rm",
        .about = "Delete sandboxes, running or not, with their processes and files.",
        .examples = "airlock rm dev\n"
                    "airlock rm --label job=42\n"
                    "airlock rm $(airlock ls -q)",
        .method = "DELETE",
        .path_suffix = "",
        .deletes = true,
    };
    return change_main(&change, argc, argv);
}
