#include "base/text.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/interrupt.h"
#include "cli/orgs.h"
#include "cli/output.h"
#include "cli/passwords.h"

#include <strings.h>

#define USERS "/users"

static json_t *make_row(const json_t *user)
{
    return json_pack("[ssso]", reply_text(user, "id"), reply_text(user, "email"),
                     reply_text(user, "role"), cell_age(user, "created_at"));
}

static const struct listing listing = {"ID,EMAIL,ROLE,CREATED", make_row, "id"};

static int list_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    struct listing_options format = {0};
    const struct cli_option options[] = {LISTING_OPTIONS(&format), ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "org users ls",
        .about = "List an organisation's users.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    return org_print_list(&client, USERS, &listing, &format);
}

static int add_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    const char *typed_role = NULL, *role = NULL;
    bool from_stdin = false;
    const struct cli_option options[] = {
        {"role", 0, "ROLE", "read-only, member (default), administrator or operator",
         .text = &typed_role},
        PASSWORD_STDIN_OPTION(&from_stdin),
        ORG_OPTIONS(&client),
    };
    const struct cli_syntax syntax = {
        .command = "org users add",
        .operands = "EMAIL",
        .about = "Add a user, whose first password is asked for, and print the user's id.",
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
    autowipe struct buf password = {0};
    if (!org_client_open(&client, &err) ||
        !passwords_read(from_stdin, (const char *[]){"Their password: "}, &password, 1, &err) ||
        !password_confirm(from_stdin, &password, &err))
        return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    json_auto_t *user = NULL;
    json_auto_t *body =
        json_pack("{so ss ss*}", "email", json_repaired_string(text_slice(operands.item[0])),
                  "password", buf_text(&password), "role", role);
    if (!org_call(&client, "POST", USERS, NULL, body, &user, &err))
        return cli_fail(&err);
    output_line(reply_text(user, "id"));
    return 0;
}

static int remove_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    const struct cli_option options[] = {ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "org users rm",
        .operands = "USER...",
        .about = "Remove users, by e-mail address or id. Their logins end, and so do the keys\n"
                 "that they made as members.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments users = {0};
    int status = 0;
    struct error err = {0};
    if (!cli_parse(&syntax, argc, argv, &users, &status))
        return status;
    if (!org_client_open(&client, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < users.count; i++)
        if (org_call(&client, "DELETE", USERS, users.item[i], NULL, NULL, &err) ||
            fail_wrap(&err, "%s", users.item[i]))
            output_line(users.item[i]);
        else
            status = cli_fail(&err);
    return status;
}

static int role_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    const struct cli_option options[] = {ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "org users role",
        .operands = "USER ROLE",
        .about = "Make a user read-only, a member, an administrator or an operator, at once.",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    const char *role = NULL;
    int status = 0;
    struct error err = {0};
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    if (!role_parse(operands.item[1], &role, &err))
        return cli_misused(&syntax, err.text);
    json_auto_t *body = json_pack("{ss}", "role", role);
    if (!org_client_open(&client, &err) ||
        !org_call(&client, "PATCH", USERS, operands.item[0], body, NULL, &err))
        return cli_fail(&err);
    output_line(operands.item[0]);
    return 0;
}

static bool read_change(bool own, bool from_stdin, json_t **out, struct error *err)
{
    static const char *const prompts[] = {"Current password: ", "New password: "};
    struct buf typed[COUNT_OF(prompts)] = {0};
    const size_t skipped = own ? 0 : 1;
    bool ok = passwords_read(from_stdin, prompts + skipped, typed + skipped,
                             COUNT_OF(prompts) - skipped, err) &&
              password_confirm(from_stdin, &typed[1], err);
    if (ok)
        *out = json_pack("{ss* ss}", "current_password", own ? buf_text(&typed[0]) : NULL,
                         "password", buf_text(&typed[1]));
    buf_wipe(&typed[0]);
    buf_wipe(&typed[1]);
    return ok;
}

/* `user` is NULL for the caller. */
static bool change_password(struct org_client *client, const char *user, bool from_stdin,
                            struct error *err)
{
    json_auto_t *me = NULL, *body = NULL;
    if (!org_client_open(client, err) || !client_get(&client->client, "/auth/v1/me", &me, err))
        return false;
    const json_t *self = json_object_get(me, "user");
    if (!user && !(user = json_text_at(self, "email")))
        return fail(err, ERR_INVALID, "name the user, since you have not logged in as one");
    bool own = strcasecmp(user, reply_text(self, "email")) == 0 ||
               strcasecmp(user, reply_text(self, "id")) == 0;
    if (!read_change(own, from_stdin, &body, err) ||
        !org_call(client, "PATCH", USERS, user, body, NULL, err))
        return false;
    cli_say("the password is changed, and %s has to log in again", user);
    return true;
}

static int password_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    bool from_stdin = false;
    const struct cli_option options[] = {PASSWORD_STDIN_OPTION(&from_stdin), ORG_OPTIONS(&client)};
    const struct cli_syntax syntax = {
        .command = "org users password",
        .operands = "[USER]",
        .about = "Change your password, or a user's, which ends that user's logins. For your own,\n"
                 "the current one is needed too: with --password-stdin, on the first line.",
        .options = options,
        .option_count = COUNT_OF(options),
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    struct error err = {0};
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    return change_password(&client, operands.count ? operands.item[0] : NULL, from_stdin, &err)
               ? 0
               : interrupts_exit_status(&err, CLI_EXIT_FAILURE);
}

int org_users_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"ls", list_main, "List users", "list"},
        {"add", add_main, "Add a user", "create"},
        {"rm", remove_main, "Remove users", "delete"},
        {"role", role_main, "Change a user's role"},
        {"password", password_main, "Change a password", "passwd"},
    };
    static const struct command_group group = {
        "org users", "A user belongs to one organisation, and has one role there.", subcommands,
        COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
