#include "cli/cli.h"

int cp_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    cli_say("PLACEHOLDER");
    return CLI_EXIT_FAILURE;
}
