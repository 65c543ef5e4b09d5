#include "base/text.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/orgs.h"
#include "cli/output.h"

#define KEYS "/api-keys"

static int create_key_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    const char *typed_role = NULL, *role = NULL;
    struct duration_option lasts = {0};
    bool trusted = false, json = false;
    const struct cli_option options[] = {
        {"role", 0, "ROLE", "read-only, member (default), administrator or operator",
         .text = &typed_role},
        {"expires", 0, "DURATION", "end it after so long, such as 90d (default: never)",
         .duration = &lasts},
        {"trusted", 0, NULL, "let it act for users", .flag = &trusted},
        {"json", 0, NULL, "print it in full, as JSON", .flag = &json},
        ORG_OPTIONS(&client),
    };
    const struct cli_syntax syntax = {
        .command = "key create",
        .operands = "NAME",
        .about = "Make a service key, and print its token, which is never shown again. It works\n"
                 "as AIRLOCK_TOKEN, SPACE_API_TOKEN and E2B_API_KEY.",
        .examples = "airlock key create ci --expires 90d\n"
                    "airlock key create dashboard --role read-only --org research",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    struct error err = {0};
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    if (!role_parse(typed_role, &role, &err))
        return cli_misused(&syntax, err.text);
    if (lasts.given && !lasts.seconds)
        return cli_misused(&syntax, "--expires must be above 0; without it, a key never expires");
    json_auto_t *key = NULL;
    json_auto_t *body = json_pack(
        "{so ss* sb so*}", "name", json_repaired_string(text_slice(operands.item[0])), "role", role,
        "trusted", trusted, "expires_in", lasts.given ? json_sprintf("%us", lasts.seconds) : NULL);
    if (!org_client_open(&client, &err) || !org_call(&client, "POST", KEYS, NULL, body, &key, &err))
        return cli_fail(&err);
    if (json)
        output_json(key);
    else
        output_line(reply_text(key, "token"));
    return 0;
}

static json_t *make_row(const json_t *key)
{
    bool trusted = json_is_true(json_object_get(key, "trusted"));
    return json_pack("[ssoososs]", reply_text(key, "id"), reply_text(key, "name"),
                     json_sprintf("...%s", reply_text(key, "token_suffix")),
                     json_sprintf("%s%s", reply_text(key, "role"), trusted ? ",trusted" : ""),
                     reply_text(key, "state"), cell_age(key, "last_used_at"),
                     reply_text(key, "expires_at"), reply_text(key, "created_by"));
}

static const struct listing listing = {"ID,NAME,TOKEN,ROLE,STATE,USED,EXPIRES,MADE BY", make_row,
                                       "id"};

static int list_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    struct listing_options format = {0};
    const struct cli_option options[] = {LISTING_OPTIONS(&format), ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "key ls",
        .about = "List your keys or, for an administrator, all of the organisation's.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    return org_print_list(&client, KEYS, &listing, &format);
}

/* An id, or the name of one active key. */
static bool find_key(const json_t *keys, const char *reference, const char **id, struct error *err)
{
    size_t named = 0;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        if (strcasecmp(reference, reply_text(key, "id")) == 0) {
            *id = reply_text(key, "id");
            return true;
        }
        if (text_equal(reference, reply_text(key, "name")) &&
            text_equal(reply_text(key, "state"), "active")) {
            *id = reply_text(key, "id");
            named++;
        }
    }
    /* What was typed may be a token, so it is not repeated. */
    if (!named)
        return fail(err, ERR_NOT_FOUND, "no active key has that id or name; see 'airlock key ls'");
    return named == 1 ||
           fail(err, ERR_INVALID, "%zu keys are called '%s': give an id", named, reference);
}

static int revoke_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    const struct cli_option options[] = {ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "key revoke",
        .operands = "KEY...",
        .about = "End keys, by id or name. The next request with one is refused, on every server.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments references = {0};
    json_auto_t *keys = json_array();
    int status = 0;
    struct error err = {0};
    if (!cli_parse(&syntax, argc, argv, &references, &status))
        return status;
    if (!org_client_open(&client, &err) || !org_list(&client, KEYS, keys, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < references.count; i++) {
        const char *id = NULL;
        if (find_key(keys, references.item[i], &id, &err) &&
            org_call(&client, "DELETE", KEYS, id, NULL, NULL, &err))
            output_line(id);
        else
            status = cli_fail(&err);
    }
    return status;
}

int key_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"create", create_key_main, "Make a key, and print its token", "add"},
        {"ls", list_main, "List keys, without their tokens", "list"},
        {"revoke", revoke_main, "End keys", "rm"},
    };
    static const struct command_group group = {
        "key", "A service key lets a program use an organisation, with a role of its own.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
