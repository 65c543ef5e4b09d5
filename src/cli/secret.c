/* `airlock secret`. A value never comes from an argument, which other users could read. */
#include "base/id.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/destination.h"
#include "cli/group.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "control/network.h"
#include "control/vault.h"

#define SECRETS_PATH "/v1/credential-references"

enum {
    INPUT_MAX_SIZE = 4 * SECRET_VALUE_MAX, /* UTF-16 and line ends take more room */
};

static bool check_name(const char *name, struct error *err)
{
    return secret_name_valid(name) || id_valid(name, "") ||
           fail(err, ERR_INVALID, "%s", SECRET_NAME_RULE);
}

static bool gather_hosts(const struct arguments *arguments, json_t **out, struct error *err)
{
    autonames struct names texts = {0};
    if (!destinations_split(arguments, &texts, err))
        return fail_wrap(err, "--host");
    *out = texts.count ? json_array() : NULL;
    for (size_t i = 0; i < texts.count; i++) {
        struct destination host;
        if (!destination_parse(texts.name[i], &host, err))
            return fail_wrap(err, "--host");
        if (!host.kind || text_equal(host.kind, "cidr") || host.port || host.path[0])
            return fail(err, ERR_INVALID,
                        "--host takes a name, a wildcard or an address, without a port or path; "
                        "'--secret NAME@HOST:PORT/PATH' narrows it for a sandbox");
        json_array_append_new(*out, json_string(host.subject));
    }
    return true;
}

static bool read_value(const char *name, json_t **out, struct error *err)
{
    autofree char *prompt = must_format("Value of %s (not shown): ", name);
    return read_hidden_string(prompt, "value", INPUT_MAX_SIZE, out, err);
}

/* `hosts` may be NULL. */
static bool store(struct client *client, const char *name, json_t *value, json_t *hosts,
                  json_t **out, struct error *err)
{
    autofree char *path = item_path(SECRETS_PATH, name, "");
    json_auto_t *body = json_pack("{sO sO*}", "value", value, "hosts", hosts);
    if (client_call(client, &(struct call){"PUT", path, body}, out, err))
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return false;
    char request_id[ID_SIZE];
    id_new(request_id, "cli_");
    json_object_update_new(
        body, json_pack("{ss ss ss}", "provider", "local", "request_id", request_id, "name", name));
    return client_call(client, &(struct call){"POST", SECRETS_PATH, body}, out, err);
}

static int set_main(int argc, char **argv)
{
    autoarguments struct arguments operands = {0}, hosts = {0};
    const char *state = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"host", 0, "HOST", "let no policy send it anywhere else", .list = &hosts},
        {"json", 0, NULL, "print the secret's details, as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "secret set",
        .operands = "NAME",
        .about = "Store a secret, which is read from standard input or asked for. If NAME exists,\n"
                 "replace its value, and return once running sandboxes use the new one. Starts a\n"
                 "local server if none is running.",
        .examples = "airlock secret set GIT_TOKEN --host git.example.com < token.txt\n"
                    "airlock create --secret GIT_TOKEN@git.example.com/team/repo",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    const char *name = operands.item[0];
    if (operands.count > 1 || strchr(name, '=')) {
        cli_say("'secret set' takes one NAME. The value comes from standard input, since other "
                "users can read a command's arguments");
        return CLI_EXIT_USAGE;
    }
    autoclient struct client client = {0};
    json_auto_t *bound = NULL, *value = NULL, *secret = NULL;
    struct error err = {0};
    if (!check_name(name, &err) || !gather_hosts(&hosts, &bound, &err) ||
        !read_value(name, &value, &err) ||
        !endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !store(&client, name, value, bound, &secret, &err))
        return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    if (json)
        output_json(secret);
    else
        output_line(name);
    return 0;
}

static const char *label_of(const json_t *secret)
{
    const char *name = json_text_at(secret, "name");
    return name ? name : reply_text(secret, "credential_reference_id");
}

static void print_table(const json_t *secrets)
{
    static const char *const headings[] = {"NAME", "HOSTS", "UPDATED"};
    autonames struct names cells = {0};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        names_add(&cells, headings[i]);
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const json_t *hosts = json_object_get(secret, "hosts");
        autobuf struct buf list = {0};
        for (size_t j = 0; j < json_array_size(hosts); j++) {
            const char *host = json_string_value(json_array_get(hosts, j));
            buf_printf(&list, "%s%s", j ? "," : "", host ? host : "");
        }
        names_add(&cells, label_of(secret));
        names_add(&cells, list.size ? buf_text(&list) : "any");
        names_add(&cells, reply_text(secret, "updated_at"));
    }
    output_table(&cells, COUNT_OF(headings));
}

static int list_main(int argc, char **argv)
{
    const char *state = NULL;
    bool json = false, quiet = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print a JSON array", .flag = &json},
        {"quiet", 'q', NULL, "print names only", .flag = &quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "secret ls",
        .about = "List secrets. Nothing ever shows their values.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autoclient struct client client = {0};
    json_auto_t *secrets = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_list(&client, SECRETS_PATH "?limit=1000", secrets, &err))
        return cli_fail(&err);
    if (quiet)
        for (size_t i = 0; i < json_array_size(secrets); i++)
            output_line(label_of(json_array_get(secrets, i)));
    else if (json)
        output_json(secrets);
    else
        print_table(secrets);
    return 0;
}

static bool remove_secret(struct client *client, const char *name, struct error *err)
{
    autofree char *path = item_path(SECRETS_PATH, name, "");
    return (check_name(name, err) &&
            client_call(client, &(struct call){"DELETE", path}, NULL, err)) ||
           fail_wrap(err, "%s", name);
}

static int remove_main(int argc, char **argv)
{
    const char *state = NULL;
    bool force = false;
    const struct cli_option options[] = {
        {"force", 'f', NULL, "pass over a secret that does not exist", .flag = &force},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "secret rm",
        .operands = "NAME...",
        .about = "Delete secrets, unless a sandbox's policy uses them.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments names = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &names, &status))
        return status;
    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < names.count; i++)
        if (remove_secret(&client, names.item[i], &err))
            output_line(names.item[i]);
        else if (!force || err.kind != ERR_NOT_FOUND)
            status = cli_fail(&err);
    return status;
}

int secret_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"set", set_main, "Store a secret, or replace its value"},
        {"ls", list_main, "List secrets, without their values", "list"},
        {"rm", remove_main, "Delete secrets", "delete"},
    };
    static const struct command_group group = {
        "secret", "Secrets are added to a sandbox's requests outside it, so it never holds them.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
