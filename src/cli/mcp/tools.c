#include "cli/mcp/tools.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/mcp/network.h"
#include "cli/sandboxes.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    const char *name;
    bool (*run)(struct mcp_call *call, struct error *err);
} tools[] = {
    {"run_command", mcp_run_command},
    {"read_output", mcp_read_output},
    {"stop_process", mcp_stop_process},
    {"read_file", mcp_read_file},
    {"write_file", mcp_write_file},
    {"list_folder", mcp_list_folder},
    {"checkpoint", mcp_checkpoint},
    {"rollback", mcp_rollback},
    {"fork", mcp_fork},
    {"list_sandboxes", mcp_list_sandboxes},
    {"delete_fork", mcp_delete_fork},
    {"delete_checkpoint", mcp_delete_checkpoint},
};

void mcp_call_free(struct mcp_call *call)
{
    json_decref(call->arguments);
    fd_drop(&call->cancel);
    client_free(&call->client);
    json_decref(call->policy);
    json_decref(call->outcome);
    buf_free(&call->text);
    buf_free(&call->note);
    json_decref(call->image);
}

const char *mcp_string(const struct mcp_call *call, const char *name)
{
    return json_text_at(call->arguments, name);
}

json_int_t mcp_integer(const struct mcp_call *call, const char *name)
{
    return json_integer_value(json_object_get(call->arguments, name));
}

bool mcp_flag(const struct mcp_call *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

json_t *mcp_guest_path(const struct mcp_call *call, const char *path)
{
    const char *folder = call->session->settings->folder;
    if (!path || !folder)
        return json_string(path ? path : folder);
    bool is_relative = *path != '/' && !text_equal(path, "~") && !text_starts(path, "~/");
    return is_relative ? json_sprintf("%s/%s", folder, path) : json_string(path);
}

void mcp_note(struct mcp_call *call, const char *format, ...)
{
    char *sentence = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&sentence, format, arguments) < 0)
        abort();
    va_end(arguments);
    buf_printf(&call->note, "%s%s", call->note.size ? " " : "", sentence);
    free(sentence);
}

bool mcp_advise(struct error *err, const char *advice)
{
    const struct error cause = *err;
    return fail(err, cause.kind, "%.340s. %s", cause.text, advice);
}

static bool get_sandbox(struct mcp_call *call, const struct handle *sandbox, json_t **out,
                        struct error *err)
{
    autofree char *path = sandbox_path(sandbox->id, "");
    if (client_get(&call->client, path, out, err))
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return false;
    /* A new one from the options could have a policy that the person has since narrowed. */
    if (text_equal(sandbox->id, call->first.id))
        return fail(err, ERR_PRECONDITION,
                    "the sandbox " MCP_FIRST_NAME
                    " was deleted, or its lifetime ran out. Ask " THE_PERSON
                    " to restart it, which makes a new one");
    return fail(err, ERR_PRECONDITION, "%s was deleted from outside. Forget it with delete_fork",
                sandbox->name);
}

static bool act_on(struct mcp_call *call, const struct handle *sandbox, const char *action,
                   const json_t *body, struct error *err)
{
    autofree char *path = sandbox_path(sandbox->id, action);
    json_auto_t *accepted = NULL;
    const struct call request = {*action ? "POST" : "PATCH", path, body, .patient = true};
    return client_call(&call->client, &request, &accepted, err) &&
           client_finish(&call->client, accepted, NULL, err);
}

bool mcp_act(struct mcp_call *call, const char *action, const json_t *body, struct error *err)
{
    return act_on(call, &call->sandbox, action, body, err);
}

bool mcp_adopt(struct mcp_call *call, const struct handle *fork, struct error *err)
{
    const struct mcp_settings *settings = call->session->settings;
    if (!settings->attach_to)
        return true;
    /* It has the idle policy of the person's sandbox, under which it might run for ever. */
    json_auto_t *body = json_pack("{s{ss so}}", "auto_lifecycle", "mode", "set", "policy",
                                  mcp_idle_policy(settings));
    return act_on(call, fork, "", body, err) ||
           fail_wrap(err, "%s was made, but not given its idle policy", fork->name);
}

/* Returns what it was. */
static bool exchange_astray(struct holdings *holdings, const struct handle *fork, bool is_astray)
{
    HOLD(&holdings->lock);
    struct holding *entry = holdings_entry(holdings, fork->id);
    bool was_astray = !entry || entry->is_astray;
    if (entry)
        entry->is_astray = is_astray;
    return was_astray;
}

/* Its background commands could still reach what the person has denied. */
static void halt_astray(struct mcp_call *call, const struct handle *fork, const struct error *cause)
{
    json_auto_t *sandbox = NULL;
    struct error err = {0};
    bool is_still = get_sandbox(call, fork, &sandbox, &err) &&
                    (!text_equal(reply_text(sandbox, "state"), "running") ||
                     act_on(call, fork, ":pause", NULL, &err));
    if (!exchange_astray(&call->session->holdings, fork, true))
        cli_say("the fork %s lacks the network policy of %s, and %s%s. The cause: %s", fork->id,
                call->first.id,
                is_still ? "is held still" : "could not be paused: ", is_still ? "" : err.text,
                cause->text);
}

static bool align_fork(struct mcp_call *call, const struct handle *fork, struct error *err)
{
    struct holdings *holdings = &call->session->holdings;
    bool is_aligned = mcp_align_policy(holdings, &call->client, fork, call->policy, err);
    if (is_aligned)
        exchange_astray(holdings, fork, false);
    else if (err->kind != ERR_NOT_FOUND && err->kind != ERR_CANCELED)
        halt_astray(call, fork, err);
    return is_aligned;
}

/*
 * To all forks, as their background commands use the network too. One call at a time, or an older
 * reading of the policy could replace a newer.
 */
static bool spread_policy(struct mcp_call *call, struct error *err)
{
    struct holdings *holdings = &call->session->holdings;
    HOLD(&call->session->policy_lock);
    json_auto_t *first = NULL;
    if (!get_sandbox(call, &call->first, &first, err))
        return false;
    json_decref(call->policy);
    call->policy = json_incref(json_object_get(first, "network_policy"));
    struct handle fork;
    bool is_usable = true;
    for (size_t i = 1; i < holdings->count; i++) {
        struct error cause = {0};
        if (!holdings_at(holdings, i, HOLDING_SANDBOX, &fork, NULL) ||
            align_fork(call, &fork, &cause) || !text_equal(fork.id, call->sandbox.id))
            continue;
        *err = cause;
        is_usable = false;
    }
    return is_usable;
}

/* A pause is the person's brake, unless their own sandbox wakes by itself. So is a stop of that. */
static bool is_held_back(const struct mcp_call *call, const json_t *sandbox)
{
    const char *state = reply_text(sandbox, "state");
    bool is_paused = text_equal(state, "paused") || text_equal(state, "pausing");
    if (!call->session->settings->attach_to || !text_equal(call->sandbox.id, call->first.id))
        return is_paused;
    const json_t *wake = json_object_get(json_object_get(sandbox, "auto_lifecycle"), "wake");
    return text_equal(state, "stopped") ||
           (is_paused && !json_array_size(json_object_get(wake, "on")));
}

static bool check_brake(const struct mcp_call *call, const json_t *sandbox, struct error *err)
{
    return !is_held_back(call, sandbox) ||
           fail(err, ERR_CONFLICT,
                "%s is %s. Only " THE_PERSON " can let it run again, with: airlock start %s",
                call->sandbox.name, reply_text(sandbox, "state"), id_shortened(call->sandbox.id));
}

bool mcp_check_brake(struct mcp_call *call, struct error *err)
{
    autofree char *path = sandbox_path(call->sandbox.id, "");
    json_auto_t *sandbox = NULL;
    return client_get(&call->client, path, &sandbox, err) ? check_brake(call, sandbox, err)
                                                          : err->kind == ERR_NOT_FOUND;
}

static bool select_sandbox(struct mcp_call *call, const char *name, json_t **out, struct error *err)
{
    return holdings_find(&call->session->holdings, HOLDING_SANDBOX, name ? name : MCP_FIRST_NAME,
                         &call->sandbox, NULL, err) &&
           get_sandbox(call, &call->sandbox, out, err) &&
           (text_equal(call->sandbox.id, call->first.id) || spread_policy(call, err)) &&
           check_brake(call, *out, err);
}

bool mcp_select(struct mcp_call *call, const char *name, struct error *err)
{
    json_auto_t *sandbox = NULL;
    return select_sandbox(call, name, &sandbox, err);
}

bool mcp_enter(struct mcp_call *call, const char *name, struct error *err)
{
    json_auto_t *sandbox = NULL;
    if (!select_sandbox(call, name, &sandbox, err))
        return false;
    const char *state = reply_text(sandbox, "state");
    bool is_down = text_equal(state, "stopped") || text_equal(state, "failed");
    if (!is_down && !text_equal(state, "suspended") && !text_equal(state, "suspending"))
        return true;
    call->doing = "waking the sandbox";
    if (!mcp_act(call, ":start", NULL, err))
        return mcp_advise(err, "Try again, or roll back to a checkpoint");
    call->doing = NULL;
    if (is_down)
        mcp_note(call,
                 "%s had %s, and was booted again: it has its files, but its processes are gone.",
                 call->sandbox.name, state);
    return true;
}

/* Forks and checkpoints whose answers were lost. One that stays unknown waits for the next call. */
static void recover_lost(struct mcp_call *call)
{
    struct holdings *holdings = &call->session->holdings;
    for (size_t i = 1; i < holdings->count; i++) {
        struct handle made;
        struct error err = {0};
        bool is_fork = holdings_recover(holdings, &call->client, i, HOLDING_SANDBOX, &made);
        if (is_fork || holdings_recover(holdings, &call->client, i, HOLDING_CHECKPOINT, &made))
            mcp_note(call, "The %s %s, which you asked for earlier, has been made.",
                     is_fork ? "fork" : "checkpoint", made.name);
        if (is_fork && !mcp_adopt(call, &made, &err))
            cli_say("%s: %s", made.id, err.text);
    }
}

/* A client that gives up on a slow first call must find the sandbox there for the next. */
static bool connect_call(struct mcp_call *call, struct error *err)
{
    call->doing = "starting the sandbox";
    interrupts_redirect(call->session->ending);
    if (!mcp_session_open(call->session, &call->client, err))
        return fail_wrap(err, "there is no sandbox to work in, which only " THE_PERSON " can mend");
    call->doing = NULL;
    call->first = call->session->holdings.entry->handle;
    interrupts_redirect(call->cancel);
    if (!wait_sleep(0, wait_until_canceled(call->cancel), err))
        return false;
    recover_lost(call);
    return spread_policy(call, err);
}

static bool run(struct mcp_call *call, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (text_equal(tools[i].name, call->tool))
            return connect_call(call, err) && tools[i].run(call, err);
    return fail(err, ERR_UNSUPPORTED, "this build lacks the tool %s", call->tool);
}

static json_t *text_content(struct slice text)
{
    return json_pack("{ss so}", "type", "text", "text", json_repaired_string(text));
}

json_t *mcp_tool_error(const struct error *err)
{
    return json_pack("{s[o] sb}", "content", text_content(text_slice(err->text)), "isError", true);
}

json_t *mcp_call_perform(struct mcp_call *call)
{
    struct error err = {0};
    bool succeeded = run(call, &err);
    if (!succeeded && !client_was_refused(&err))
        mcp_advise(&err, "It may or may not have taken effect: check before you try again");
    json_t *result = succeeded ? json_pack("{s[] sO sb}", "content", "structuredContent",
                                           call->outcome, "isError", false)
                               : mcp_tool_error(&err);
    json_t *content = json_object_get(result, "content");
    if (succeeded) {
        if (!call->text.size)
            json_append(&call->text, call->outcome);
        json_array_append_new(content, text_content(buf_slice(&call->text)));
        if (call->image)
            json_array_append(content, call->image);
    }
    if (call->note.size) {
        json_object_set_new(call->outcome, "note", json_repaired_string(buf_slice(&call->note)));
        json_array_append_new(content, text_content(buf_slice(&call->note)));
    }
    return result;
}
