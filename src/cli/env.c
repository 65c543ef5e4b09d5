#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>

#define SAFE_IN_SHELL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:/"

/*
 * E2B's clients count on HTTP/2, and open at most 200 connections. Here each running command holds
 * one, so past that number every call would wait, even a kill.
 */
#define E2B_CLIENT_CONNECTIONS "2000"

/* Quoted only where it must be, so that the lines also suit tools that know no quotes. */
static void print_export(const char *name, const char *value)
{
    if (!value[strspn(value, SAFE_IN_SHELL)]) {
        printf("export %s=%s\n", name, value);
        return;
    }
    printf("export %s='", name);
    for (; *value; value++)
        printf(*value == '\'' ? "'\\%c'" : "%c", *value);
    puts("'");
}

static void print_variables(const struct endpoint *endpoint, bool json)
{
    const char *url = endpoint->public_url, *data_url = endpoint->public_data_url;
    const char *const variables[][2] = {
        {"AIRLOCK_URL", url},
        {"AIRLOCK_TOKEN", endpoint->token},
        {"SPACE_API_URL", url},
        {"SPACE_DATA_PLANE_URL", data_url},
        {"SPACE_API_TOKEN", endpoint->token},
        {"E2B_API_URL", url},
        {"E2B_SANDBOX_URL", data_url},
        {"E2B_VOLUME_API_URL", url},
        {"E2B_API_KEY", endpoint->token},
        {"E2B_MAX_CONNECTIONS", E2B_CLIENT_CONNECTIONS},
        {"E2B_ENVD_RPC_CONNECTIONS", E2B_CLIENT_CONNECTIONS},
    };
    json_auto_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (json)
            json_object_set_new(object, variables[i][0], json_string(variables[i][1]));
        else
            print_export(variables[i][0], variables[i][1]);
    if (json)
        output_json(object);
}

int env_main(int argc, char **argv)
{
    const char *state = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print a JSON object instead", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "env",
        .about = "Print shell commands that point the CLI and the SDKs at the local server.\n"
                 "They hold its token, so keep them to yourself.",
        .examples = "eval \"$(airlock env)\"",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoendpoint struct endpoint endpoint = {0};
    struct error err = {0};
    if (!endpoint_find_local(state, IF_ABSENT_WAIT, &endpoint, &err))
        return cli_fail(&err);
    print_variables(&endpoint, json);
    return 0;
}
