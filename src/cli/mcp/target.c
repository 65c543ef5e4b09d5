#include "cli/mcp/target.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/mcp/network.h"
#include "cli/sandboxes.h"

static bool get_sandbox(struct mcp_call *call, const struct handle *sandbox, json_t **out,
                        struct error *err)
{
    if (sandboxes_get(&call->client, sandbox->id, out, err))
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

/* Posts to `action`, or patches the sandbox for "". */
static bool act_on(struct mcp_call *call, const struct handle *sandbox, const char *action,
                   const json_t *body, struct error *err)
{
    autofree char *path = sandbox_path(sandbox->id, action);
    const struct call request = {*action ? "POST" : "PATCH", path, body, .patient = true};
    return client_operate(&call->client, &request, NULL, err);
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
 * reading of the policy could replace a newer. Of the forks, only the call's own can fail it.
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
    json_auto_t *sandbox = NULL;
    return sandboxes_get(&call->client, call->sandbox.id, &sandbox, err)
               ? check_brake(call, sandbox, err)
               : err->kind == ERR_NOT_FOUND;
}

/* mcp_connect spread the policy before the call had a sandbox, so that could not refuse a fork. */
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
bool mcp_connect(struct mcp_call *call, struct error *err)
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
