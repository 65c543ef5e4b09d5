#include "cli/cli.h"

int logs_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    cli_say("PLACEHOLDER");
    return CLI_EXIT_FAILURE;
}
