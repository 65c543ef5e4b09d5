/* The tools that run commands. */
#include "base/text.h"
#include "cli/mcp/network.h"
#include "cli/mcp/processes.h"
#include "cli/mcp/target.h"
#include "cli/mcp/tools.h"
#include "cli/reference.h"
#include "cli/request.h"

enum {
    USUAL_TIMEOUT_SECONDS = 120,
    STOP_WAIT_MS = 10 * 1000,
};

static void put_stream(struct buf *text, const char *heading, const json_t *output)
{
    size_t size = json_string_length(output);
    if (!size)
        return;
    buf_append_text(text, heading);
    buf_append(text, json_string_value(output), size);
    if (text->data[text->size - 1] != '\n')
        buf_append_text(text, "\n");
}

static void tell_refusals(struct mcp_call *call, json_int_t since)
{
    json_auto_t *hosts =
        mcp_refusals_since(&call->session->holdings, &call->client, call->sandbox.id, since);
    if (!json_array_size(hosts))
        return;
    autobuf struct buf list = {0};
    for (size_t i = 0; i < json_array_size(hosts); i++)
        buf_printf(&list, "%s%s", i ? ", " : "", json_string_value(json_array_get(hosts, i)));
    json_object_set(call->outcome, "refused_hosts", hosts);
    mcp_note(call,
             "The network policy refused: %s. Trying again will not help. Only " THE_PERSON
             " can allow a host: if you need one, ask them to run: airlock net "
             "allow %s HOST",
             buf_text(&list), id_shortened(call->first.id));
}

static void tell_end(struct mcp_call *call, const json_t *end)
{
    json_int_t code = json_integer_value(json_object_get(end, "exit_code"));
    json_object_set_new(call->outcome, "exit_code", json_integer(code));
    buf_printf(&call->text, "[exit code %lld]", code);
    if (text_equal(reply_text(end, "status"), "timed_out"))
        mcp_note(call, "It was killed at its timeout. Give it a larger timeout_seconds, or run it "
                       "in the background.");
    else if (code && text_equal(reply_text(end, "cause"), "out_of_memory"))
        mcp_note(call, "The sandbox ran out of memory, and killed it or one of its children. Use "
                       "less, or ask " THE_PERSON " for a larger --memory.");
}

/* `name` is that of a background command, or NULL. */
static void conclude(struct mcp_call *call, const struct execution *execution, const char *name,
                     json_int_t refusals_told)
{
    uint64_t omitted = 0;
    json_t *out = excerpt_string(&execution->out, &omitted);
    json_t *errors = excerpt_string(&execution->errors, &omitted);
    put_stream(&call->text, "", out);
    put_stream(&call->text, "[stderr]\n", errors);
    call->outcome =
        json_pack("{ss ss ss* so so sI}", "sandbox", call->sandbox.name, "status",
                  execution->end ? reply_text(execution->end, "status") : "running", "process",
                  name, "stdout", out, "stderr", errors, "omitted_bytes", (json_int_t)omitted);
    if (execution->end)
        tell_end(call, execution->end);
    else
        buf_printf(&call->text, "[still running as %s: see read_output and stop_process]", name);
    if (omitted)
        mcp_note(call, "The middle of the output was left out. To see it all, send it to a file, "
                       "and search or read that.");
    if (execution->lost_output)
        mcp_note(call, "Some output was lost: the sandbox keeps only the last 1 MiB of it.");
    tell_refusals(call, refusals_told);
}

static bool run_in_shell(struct execution *execution, struct mcp_call *call, const char *shell,
                         struct error *err)
{
    json_int_t seconds = mcp_integer(call, "timeout_seconds");
    bool in_background = mcp_flag(call, "background");
    if (!seconds && !in_background)
        seconds = USUAL_TIMEOUT_SECONDS;
    json_auto_t *request = json_pack(
        "{s[s s s s] so* ss* sO* sb}", "command", shell, "-c", "--", mcp_string(call, "command"),
        "cwd", mcp_guest_path(call, mcp_string(call, "cwd")), "user", call->session->settings->user,
        "env", json_object_get(call->arguments, "env"), "stdin",
        json_string_length(json_object_get(call->arguments, "stdin")) > 0);
    request_set_seconds(request, "timeout", (uint32_t)seconds);
    return execution_run(execution, call, request, in_background ? 0 : seconds, err);
}

bool mcp_run_command(struct mcp_call *call, struct error *err)
{
    autoexecution struct execution execution = {0};
    if (!mcp_enter(call, mcp_string(call, "sandbox"), err))
        return false;
    json_int_t told = mcp_refusals_told(&call->session->holdings, call->sandbox.id);
    call->doing = "running the command";
    if (!run_in_shell(&execution, call, "bash", err) &&
        (err->kind != ERR_NOT_FOUND || *execution.process_id ||
         !run_in_shell(&execution, call, "/bin/sh", err)))
        return err->kind == ERR_NOT_FOUND && mcp_string(call, "cwd") &&
               mcp_advise(err, "Make the folder first, or leave cwd out");
    char name[MCP_NAME_SIZE];
    bool in_background = mcp_flag(call, "background");
    if (in_background)
        processes_add(call, &execution, name);
    conclude(call, &execution, in_background ? name : NULL, told);
    return true;
}

static bool follow_up(struct mcp_call *call, bool kills, int64_t patience_ms, struct error *err)
{
    const char *name = mcp_string(call, "process");
    autoexecution struct execution execution = {0};
    if (!processes_resume(call, &execution, err))
        return false;
    json_int_t told = mcp_refusals_told(&call->session->holdings, call->sandbox.id);
    call->doing = "waiting for the command";
    if ((kills && !execution_kill(&execution, call, err)) ||
        !execution_catch_up(&execution, call, patience_ms, err))
        return err->kind == ERR_NOT_FOUND &&
               fail(err, ERR_NOT_FOUND,
                    "%s is not in %s: it ended over 15 minutes ago, or was lost in a rollback or a "
                    "reboot, or started after the fork. Run it again if you need it",
                    name, call->sandbox.name);
    processes_mark_read(call, name, &execution);
    conclude(call, &execution, name, told);
    return true;
}

bool mcp_read_output(struct mcp_call *call, struct error *err)
{
    return follow_up(call, false, mcp_integer(call, "wait_seconds") * 1000, err);
}

bool mcp_stop_process(struct mcp_call *call, struct error *err)
{
    return follow_up(call, true, STOP_WAIT_MS, err);
}
