#include "cli/cli.h"
#include "cli/output.h"

int version_main(int argc, char **argv)
{
    bool json = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print a JSON object instead", .flag = &json},
    };
    const struct cli_syntax syntax = {
        .command = "version",
        .about = "Print this program's version.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    json_auto_t *object = json_pack("{s:s}", "version", AIRLOCK_VERSION);
    if (json)
        output_json(object);
    else
        output_line("airlock " AIRLOCK_VERSION);
    return 0;
}
