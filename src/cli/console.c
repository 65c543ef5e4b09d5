/* `airlock console`. */
#include "base/program.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/output.h"

#include <fcntl.h>
#include <stdio.h>

#define OPENER "xdg-open"
#define DETOUR_FILE "airlock-console.html"

enum {
    OPENER_WAIT_MS = 10 * 1000
};

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0];
}

static bool make_link(struct client *client, const char *url, char **out, struct error *err)
{
    json_auto_t *made = NULL;
    if (!client_call(client, &(struct call){"POST", "/auth/v1/login-links"}, &made, err))
        return fail_wrap(err, "make a login link");
    const char *code = reply_text(made, "code");
    if (!code[0] || !text_is_hex(code, strlen(code)))
        return fail(err, ERR_PROTOCOL, "the server gave no code for a login link");
    *out = must_format("%s/console/#login=%s", url, code);
    return true;
}

static bool write_detour(const char *folder_path, const char *link, struct error *err)
{
    autoclose int folder = -1;
    autowipe struct buf page = {0};
    buf_append_text(&page, "<!doctype html>\n<meta http-equiv=\"refresh\" content=\"0; url=");
    for (const char *at = link; *at; at++)
        buf_printf(&page, strchr("\"&<>", *at) ? "&#%d;" : "%c", *at);
    buf_append_text(&page, "\">\n");
    return file_open(AT_FDCWD, folder_path, O_RDONLY | O_DIRECTORY, &folder, err) &&
           file_replace(folder, DETOUR_FILE, buf_slice(&page), 0600, err);
}

/* Any user can read a command line, so the browser gets a private file that leads to the link. */
static bool open_browser(const char *link, struct error *err)
{
    const char *folder = getenv("XDG_RUNTIME_DIR");
    autofree char *opener = program_find(OPENER);
    if (geteuid() == 0 && is_set("SUDO_USER"))
        return fail(err, ERR_DENIED, "under sudo it would run as root");
    if (!opener)
        return fail(err, ERR_PRECONDITION, OPENER " is not installed");
    if (!folder || folder[0] != '/')
        return fail(err, ERR_PRECONDITION, "XDG_RUNTIME_DIR is not set");
    autofree char *detour = must_format("%s/" DETOUR_FILE, folder);
    autobuf struct buf chatter = {0};
    /* The opener may last as long as the browser does. */
    const char *const argv[] = {"setsid", "--fork", opener, detour, NULL};
    return write_detour(folder, link, err) &&
           program_run(argv, &chatter, wait_for(OPENER_WAIT_MS), err);
}

/* Both ports keep their numbers, since the console finds the data plane by its own. */
static void suggest_tunnel(struct client *client, const char *url)
{
    struct error ignored;
    autofree char *host = transport_url_part(url, CURLUPART_HOST);
    if (!host || !transport_is_loopback(host) || !client_find_data_plane(client, &ignored))
        return;
    autofree char *port = transport_url_part(url, CURLUPART_PORT);
    autofree char *data_port = transport_url_part(client->endpoint.data_url, CURLUPART_PORT);
    /* Without the bind address, ssh is content with ::1 while a stranger holds 127.0.0.1. */
    if (port && data_port)
        cli_say("to open it on another machine, first run there: "
                "ssh -N -o ExitOnForwardFailure=yes -L %s:%s:%s:%s -L %s:%s:%s:%s USER@THIS_HOST",
                host, port, host, port, host, data_port, host, data_port);
}

int console_main(int argc, char **argv)
{
    const char *state = NULL;
    bool no_open = false;
    const struct cli_option options[] = {
        {"no-open", 0, NULL, "only print the link", .flag = &no_open},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "console",
        .about = "Print a link that logs in to the web console as you, and open it in a browser\n"
                 "if there is one. It works once, within 2 minutes.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    autoclient struct client client = {0};
    const struct endpoint *endpoint = &client.endpoint;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    autofree char *url = must_strdup(endpoint->public_url ? endpoint->public_url : endpoint->url);
    autofree char *link = NULL;
    if (!make_link(&client, url, &link, &err))
        return cli_fail(&err);
    output_line(link);
    fflush(stdout);
    cli_say("the link works once, within 2 minutes");
    if (no_open || !(is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")))
        suggest_tunnel(&client, url);
    else if (!open_browser(link, &err))
        cli_say("opened no browser: %s", err.text);
    return 0;
}
