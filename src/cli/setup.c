#include "cli/cli.h"
#include "image/stock.h"

int setup_main(int argc, char **argv)
{
    bool refresh = false;
    const struct cli_option options[] = {
        {"refresh", 0, NULL, "make them anew, from Debian's current packages", .flag = &refresh},
    };
    const struct cli_syntax syntax = {
        .command = "setup",
        .about = "Fetch the guest kernel and make the stock template, in " STOCK_DEFAULT_CACHE "\n"
                 "(or $AIRLOCK_CACHE). A server does this by itself if they are missing.",
        .examples = "sudo airlock setup --refresh",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    if (!refresh && stock_ready())
        return 0;

    struct error err;
    if (geteuid() != 0)
        error_set(&err, ERR_DENIED, "making the template needs root: run this with sudo");
    else if (stock_prepare(refresh, &err))
        return 0;
    return cli_fail(&err);
}
