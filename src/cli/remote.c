#include "cli/remote.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/grant.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/quantity.h"
#include "cli/relay.h"
#include "cli/request.h"
#include "cli/sandboxes.h"
#include "cli/terminal.h"

#include <inttypes.h>

enum {
    CLOSE_WAIT_MS = 100,
    RETURN_RETRY_MS = 200,
    MAX_EXIT_CODE = 255,
};

void remote_free(struct remote *remote)
{
    json_decref(remote->request);
}

static bool set_timeout(json_t *request, const char *text, struct error *err)
{
    uint64_t ms = 0;
    if (text && !quantity_milliseconds(text, &ms))
        return fail(err, ERR_INVALID, "--timeout takes a time such as 30s, 5m or 1h30m, not '%s'",
                    text);
    if (ms)
        json_object_set_new(request, "timeout",
                            json_sprintf("%" PRIu64 ".%03" PRIu64 "s", ms / 1000, ms % 1000));
    return true;
}

static bool forwards_input(const struct remote *remote)
{
    return !remote->detach && (remote->interactive || remote->terminal || !isatty(STDIN_FILENO));
}

bool remote_prepare(struct remote *remote, const char *const *argv, size_t argc, json_t *env,
                    struct error *err)
{
    json_auto_t *command = json_array();
    for (size_t i = 0; i < argc; i++)
        if (json_array_append_new(command, json_string(argv[i])) != 0)
            return fail(err, ERR_INVALID, "word %zu of the command is not UTF-8", i + 1);
    remote->request = json_pack("{s:O,s:O*,s:b}", "command", command, "env", env, "stdin",
                                forwards_input(remote));
    if (remote->terminal)
        json_object_set_new(remote->request, "size", terminal_size());
    id_new(remote->key, "cli_");
    return request_set_text(remote->request, "user", remote->user, err) &&
           request_set_text(remote->request, "cwd", remote->folder, err) &&
           set_timeout(remote->request, remote->timeout, err);
}

static bool attach(const struct remote *remote, struct client *client, const char *sandbox_id,
                   struct transport *transport, struct websocket **out, struct error *err)
{
    autofree char *path =
        sandbox_path(sandbox_id, remote->terminal ? "/terminal-sessions" : "/commands");
    autogrant struct grant grant = {0};
    return grant_obtain(client, &(struct call){"POST", path, remote->request, remote->key}, &grant,
                        err) &&
           grant_connect(&grant, "", transport, out, err);
}

static bool reattach(const struct remote *remote, struct client *client, const char *sandbox_id,
                     struct transport *transport, struct websocket **out, struct error *err)
{
    if (!remote->quiet)
        cli_say("lost the server; waiting up to %d s for it to return",
                SERVER_RETURN_WAIT_MS / 1000);
    struct wait wait = wait_interruptibly(SERVER_RETURN_WAIT_MS);
    /* The pause lets a server that is stopping finish, and not answer as if it were back. */
    while (wait_sleep(RETURN_RETRY_MS, wait, err) && client_await_server(client, wait, err)) {
        transport_free(transport);
        if (attach(remote, client, sandbox_id, transport, out, err))
            return true;
        if (client_was_refused(err))
            return false;
    }
    return err->kind == ERR_TIMEOUT &&
           fail(err, ERR_TIMEOUT,
                "the server did not return. The command goes on for as long as its sandbox does");
}

static void print_result(const struct relay *relay)
{
    json_t *result = relay->exit;
    json_object_del(result, "type");
    json_object_set_new(result, "stdout", json_repaired_string(buf_slice(&relay->captured[0])));
    json_object_set_new(result, "stderr", json_repaired_string(buf_slice(&relay->captured[1])));
    if (relay->capture_truncated)
        json_object_set_new(result, "output_truncated", json_true());
    output_json(result);
}

static void explain_exit(const struct remote *remote, const json_t *exit, int code)
{
    if (text_equal(reply_text(exit, "status"), "timed_out"))
        cli_say("the command was killed after its timeout of %s",
                remote->timeout ? remote->timeout : "unknown length");
    else if (code && text_equal(reply_text(exit, "cause"), "out_of_memory"))
        cli_say("the sandbox ran out of memory, and killed the command or one of its children. "
                "--memory gives a new sandbox more");
}

static int conclude(const struct remote *remote, const struct relay *relay)
{
    const json_t *code = json_object_get(relay->exit, "exit_code");
    json_int_t value = json_integer_value(code);
    bool sound = json_is_integer(code) && value >= 0 && value <= MAX_EXIT_CODE;
    int status = sound ? (int)value : CLI_EXIT_OWN_FAILURE;
    /* On a new connection, the server also counts as missed what we had already. */
    if (relay->resumed)
        json_object_set_new(relay->exit, "output_truncated", json_boolean(relay->output_lost));
    if (!remote->terminal && json_is_true(json_object_get(relay->exit, "output_truncated"))) {
        cli_say("part of the command's output was lost, as %s",
                relay->resumed ? "it wrote much while the server was away"
                               : "another reader got ahead");
        status = status ? status : CLI_EXIT_OWN_FAILURE;
    }
    if (!remote->quiet)
        explain_exit(remote, relay->exit, status);
    if (remote->json)
        print_result(relay);
    return status;
}

static int report_start(const struct remote *remote, const struct relay *relay)
{
    json_object_del(relay->start, "type");
    if (remote->json)
        output_json(relay->start);
    else
        output_line(reply_text(relay->start, "process_id"));
    return 0;
}

int remote_run(const struct remote *remote, struct client *client, const char *sandbox_id)
{
    autotransport struct transport transport = {0};
    autowebsocket struct websocket *socket = NULL;
    struct error err = {0};
    if (!attach(remote, client, sandbox_id, &transport, &socket, &err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    autorelay struct relay relay = {.socket = socket,
                                    .input_open = forwards_input(remote),
                                    .capture = remote->json,
                                    .detach = remote->detach,
                                    .terminal = remote->terminal};
    for (relay_run(&relay); relay.broken; relay_run(&relay)) {
        websocket_drop(&socket);
        socket = NULL;
        if (!reattach(remote, client, sandbox_id, &transport, &socket, &err))
            return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
        relay.socket = socket;
    }
    websocket_close(socket, WEBSOCKET_NORMAL, wait_for(CLOSE_WAIT_MS));
    if (relay.status)
        return relay.status;
    return remote->detach ? report_start(remote, &relay) : conclude(remote, &relay);
}

int remote_run_in(const struct remote *remote, const char *state, const char *reference)
{
    autoclient struct client client = {0};
    json_auto_t *sandbox = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_find(&client, reference, &sandbox, &err) || !interrupts_catch(&err))
        return interrupts_exit_status(&err, CLI_EXIT_OWN_FAILURE);
    return remote_run(remote, &client, reply_text(sandbox, "id"));
}
