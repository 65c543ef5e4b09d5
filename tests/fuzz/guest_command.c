/* The input is the fields of a request to start a process. */
#include "fuzz.h"

#include "guest/command.h"
#include "guest/login_path.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct wire_message request = {AGENT_ATTACH, {data, size}};
    struct command command;
    struct error err;
    if (!command_parse(&request, &command, &err))
        return 0;
    const struct account account = {.name = "user", .home = "/home/user"};
    autofree char *folder = command_folder(&command, &account);
    autofree char **argv = command_arguments(&command);
    size_t total = 0;
    for (char **each = argv; *each; each++)
        total += strlen(*each) + 1;
    if (folder[0] != '/' || total != command.argv.size || command.timeout_ms < 0)
        abort();

    is_login_shell(command.argv);
    autonames struct names variables = {0};
    command_environment(&command, &account, &variables);
    for (size_t i = 0; i < variables.count; i++)
        if (!strchr(variables.name[i], '='))
            abort();
    return 0;
}
