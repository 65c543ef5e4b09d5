#include "base/text.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/orgs.h"
#include "cli/output.h"
#include "control/teams/teams.h"

#include <strings.h>

static json_t *make_row(const json_t *org)
{
    return json_pack("[ssoo]", reply_text(org, "id"), reply_text(org, "name"),
                     cell_amount(org, "rate_limit", "/s"), cell_age(org, "created_at"));
}

static const struct listing listing = {"ID,NAME,RATE LIMIT,CREATED", make_row, "id"};

static int list_main(int argc, char **argv)
{
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {LISTING_OPTIONS(&format), STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "org ls",
        .about = "List organisations. Only an operator sees others than their own.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autoclient struct client client = {0};
    json_auto_t *orgs = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_list(&client, ORGS_PATH "?limit=1000", orgs, &err))
        return cli_fail(&err);
    listing_print(&listing, &format, orgs);
    return 0;
}

static int create_org_main(int argc, char **argv)
{
    const char *state = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print it in full, as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "org create",
        .operands = "NAME",
        .about = "Create an organisation, with the stock template, and print its id.",
        .examples = "airlock org create research\n"
                    "airlock org users add --org research --role admin ada@example.com",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    autoclient struct client client = {0};
    json_auto_t *org = NULL;
    json_auto_t *body =
        json_pack("{so}", "name", json_repaired_string(text_slice(operands.item[0])));
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_call(&client, &(struct call){"POST", ORGS_PATH, body}, &org, &err))
        return cli_fail(&err);
    if (json)
        output_json(org);
    else
        output_line(reply_text(org, "id"));
    return 0;
}

static int change_one(const char *state, const char *org, const char *method, const json_t *body)
{
    autoorgclient struct org_client client = {state, org};
    struct error err = {0};
    if (!org_client_open(&client, &err) || !org_call(&client, method, "", NULL, body, NULL, &err)) {
        error_wrap(&err, "%s", org);
        return cli_fail(&err);
    }
    output_line(org);
    return 0;
}

static int remove_main(int argc, char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "org rm",
        .operands = "ORG...",
        .about = "Delete organisations that have no sandbox, snapshot, secret, template, pool or\n"
                 "user any more. Their keys end with them.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments orgs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &orgs, &status))
        return status;
    for (size_t i = 0; i < orgs.count; i++)
        status |= change_one(state, orgs.item[i], "DELETE", NULL);
    return status;
}

static int rate_main(int argc, char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "org rate",
        .operands = "ORG N|default",
        .about = "Set how many management requests an organisation may make in a second, on each\n"
                 "server. The default is that of 'airlock serve --rate-limit'.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    uint64_t limit = 0;
    if (strcasecmp(operands.item[1], "default") != 0 &&
        !(text_to_number(operands.item[1], RATE_LIMIT_MAX, &limit) && limit))
        return cli_misused(&syntax, "a rate is a whole number from 1 to a million, or 'default'");
    json_auto_t *body =
        json_pack("{so}", "rate_limit", limit ? json_integer((json_int_t)limit) : json_null());
    return change_one(state, operands.item[0], "PATCH", body);
}

int org_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"ls", list_main, "List organisations", "list"},
        {"create", create_org_main, "Create an organisation", "add"},
        {"rm", remove_main, "Delete organisations that are empty", "delete"},
        {"users", org_users_main, "Add, list, change and remove users", "user"},
        {"limits", org_limits_main, "Show and set quotas, private ranges and the egress ceiling",
         "quota"},
        {"rate", rate_main, "Limit an organisation's requests per second"},
    };
    static const struct command_group group = {
        "org", "Each organisation has its own sandboxes, templates, secrets, users and keys.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
