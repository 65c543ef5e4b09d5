/* `airlock login`, `logout` and `whoami`. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/passwords.h"
#include "cli/saved_login.h"
#include "control/teams/teams.h"

#include <stdio.h>

static bool ask_for_email(struct buf *out, struct error *err)
{
    char line[EMAIL_MAX + sizeof("\r\n")];
    if (!isatty(STDIN_FILENO))
        return fail(err, ERR_INVALID, "there is no terminal to ask who you are: give --email");
    fputs("E-mail: ", stderr);
    if (!fgets(line, sizeof(line), stdin))
        return fail(err, ERR_INVALID, "no e-mail address was given");
    utf8_repair(out, text_slice(line));
    return true;
}

static void warn_if_unencrypted(const char *url)
{
    autofree char *scheme = transport_url_part(url, CURLUPART_SCHEME);
    autofree char *host = transport_url_part(url, CURLUPART_HOST);
    if (scheme && host && text_equal(scheme, "http") && !transport_is_loopback(host))
        cli_say("%s is plain HTTP, so the password crosses the network unencrypted", url);
}

static bool open_login(struct client *client, const char *email, bool from_stdin, json_t **out,
                       struct error *err)
{
    autobuf struct buf address = {0};
    autowipe struct buf password = {0};
    warn_if_unencrypted(client->endpoint.url);
    if (email)
        utf8_repair(&address, text_slice(email));
    if ((!email && !ask_for_email(&address, err)) ||
        !passwords_read(from_stdin, (const char *[]){"Password: "}, &password, 1, err))
        return false;
    json_auto_t *body =
        json_pack("{ss ss}", "email", buf_text(&address), "password", buf_text(&password));
    return client_call(client, &(struct call){"POST", "/auth/v1/sessions", body}, out, err);
}

static bool save(const struct endpoint *endpoint, const json_t *answer, struct error *err)
{
    autofree char *state = endpoint->state ? realpath(endpoint->state, NULL) : NULL;
    json_auto_t *login = json_pack("{ss ss ss*}", "url", endpoint->url, "token",
                                   reply_text(answer, "token"), "state", state);
    return login ? saved_login_write(login, err)
                 : fail(err, ERR_INVALID, "the server's address is not UTF-8");
}

int login_main(int argc, char **argv)
{
    const char *state = NULL, *email = NULL;
    bool from_stdin = false;
    const struct cli_option options[] = {
        {"email", 'u', "ADDRESS", "who you are; otherwise it is asked for", .text = &email},
        PASSWORD_STDIN_OPTION(&from_stdin),
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "login",
        .operands = "[URL]",
        .about = "Log in to a server for 7 days. Other commands then use it, unless --state,\n"
                 "AIRLOCK_URL or AIRLOCK_STATE names another. Without a URL, log in to the server\n"
                 "that they would use now.",
        .examples = "airlock login https://airlock.example.com\n"
                    "airlock login --email ada@example.com --password-stdin < password.txt",
        .options = options,
        .option_count = COUNT_OF(options),
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    if (operands.count && state)
        return cli_misused(&syntax, "give a URL or --state, not both");
    autoclient struct client client = {0};
    json_auto_t *answer = NULL;
    struct error err = {0};
    if (!endpoint_find_anonymous(operands.count ? operands.item[0] : NULL, state, &client.endpoint,
                                 &err) ||
        !open_login(&client, email, from_stdin, &answer, &err) ||
        !save(&client.endpoint, answer, &err))
        return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    const json_t *user = json_object_get(answer, "user");
    cli_say("logged in to %s as %s, %s of %s", client.endpoint.url, reply_text(user, "email"),
            reply_text(user, "role"), reply_text(json_object_get(answer, "org"), "name"));
    const char *overriding = endpoint_overriding_variable();
    if (overriding)
        cli_say("%s is set, and wins over this login until you unset it", overriding);
    return 0;
}

int logout_main(int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "logout",
        .about = "End the saved login on its server, and forget it.",
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autoclient struct client client = {0};
    struct error err = {0}, unsent = {0};
    bool found = false;
    bool ended =
        endpoint_find_saved(IF_ABSENT_FAIL, &client.endpoint, &found, &unsent) &&
        (!found ||
         client_call(&client, &(struct call){"DELETE", "/auth/v1/session"}, NULL, &unsent) ||
         unsent.kind == ERR_DENIED);
    if (!saved_login_remove(&err))
        return cli_fail(&err);
    if (!ended)
        cli_say("forgot the login, but it lasts until it expires, since its server was not told");
    else
        cli_say(found ? "logged out" : "there is no saved login");
    return ended ? 0 : CLI_EXIT_FAILURE;
}

int whoami_main(int argc, char **argv)
{
    const char *state = NULL;
    bool json = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print it in full, as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "whoami",
        .about = "Show which server commands go to, and as whom.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autoclient struct client client = {0};
    json_auto_t *me = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !client_get(&client, "/auth/v1/me", &me, &err))
        return cli_fail(&err);
    const char *key = json_text_at(json_object_get(me, "key"), "name");
    const char *user = json_text_at(json_object_get(me, "user"), "email");
    const char *name = key ? key : user;
    autofree char *line =
        must_format("%s%s, %s of %s at %s", key ? "the key " : "", name ? name : "the host's owner",
                    reply_text(me, "role"), reply_text(json_object_get(me, "org"), "name"),
                    client.endpoint.url);
    if (json)
        output_json(me);
    else
        output_line(line);
    return 0;
}
