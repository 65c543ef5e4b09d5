#include "cli/template_job.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "store/builds.h"

#include <stdio.h>

enum {
    /* For a server that answers at once with nothing. */
    POLL_PAUSE_MS = 100,
    CANCEL_WAIT_MS = 10 * 1000,
    STATUS_OK = 200,
    STATUS_BAD_GATEWAY = 502,
};

void template_job_free(struct template_job *job)
{
    free(job->id);
    json_decref(job->build);
}

char *template_builds_path(const char *name)
{
    return item_path("/admin/api/v1/templates", name, "/builds");
}

static char *job_path(const struct template_job *job, const char *suffix)
{
    autofree char *builds = template_builds_path(job->name);
    return item_path(builds, job->id, suffix);
}

bool template_job_start(struct template_job *job, const json_t *request, struct error *err)
{
    autofree char *path = template_builds_path(job->name);
    json_auto_t *accepted = NULL;
    job->client->uninterruptible = true;
    bool ok = client_call(job->client, &(struct call){"POST", path, request}, &accepted, err);
    job->client->uninterruptible = false;
    if (ok)
        job->id = must_strdup(reply_text(accepted, "job_id"));
    return ok;
}

/* ERR_CLOSED if the server is away, or on its way. */
static bool ask_once(struct client *client, const struct call *call, json_t **out,
                     struct error *err)
{
    long status = 0;
    autobuf struct buf reply = {0};
    json_auto_t *body = NULL;
    if (!client_send(client, call, &status, &reply, err))
        return fail_wrap(err, "cannot reach %s", client->endpoint.url);
    if (json_parse(buf_slice(&reply), &body, err) && status == STATUS_OK) {
        *out = json_incref(body);
        return true;
    }
    client_explain_refusal(client, status, body, err);
    if (status >= STATUS_BAD_GATEWAY)
        err->kind = ERR_CLOSED;
    return false;
}

static bool ask_through_restart(struct client *client, const struct call *call, bool is_quiet,
                                json_t **out, struct error *err)
{
    if (ask_once(client, call, out, err))
        return true;
    if (err->kind == ERR_CLOSED && !is_quiet)
        cli_say("the server has gone away: waiting for it, since the build will resume");
    struct wait wait = wait_interruptibly(SERVER_RETURN_WAIT_MS);
    while (err->kind == ERR_CLOSED) {
        if (!wait_sleep(POLL_PAUSE_MS, wait, err) || !client_await_server(client, wait, err))
            return fail_wrap(err, "the server has not come back. Once it has, 'airlock template "
                                  "logs' shows the build");
        if (ask_once(client, call, out, err))
            return true;
    }
    return false;
}

static void print_line(const json_t *line, FILE *to)
{
    const char *kind = reply_text(line, "kind"), *text = reply_text(line, "text");
    char safe[BUILD_LINE_SIZE];
    text_printable(safe, sizeof(safe), text, strlen(text));
    fprintf(to, "%s%s\n",
            text_equal(kind, "step")      ? "=> "
            : text_equal(kind, "output")  ? "   | "
            : text_equal(kind, "warning") ? "   warning: "
                                          : "   ",
            safe);
}

static bool has_ended(const json_t *build)
{
    const char *state = reply_text(build, "state");
    return !text_equal(state, "pending") && !text_equal(state, "running");
}

static void print_lines(const json_t *lines, enum log_place place)
{
    for (size_t i = 0; place != LOG_NOWHERE && i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        /* That kind is the build's outcome, which callers say last, also if the log lacks it. */
        if (!text_equal(reply_text(line, "kind"), "error"))
            print_line(line, place == LOG_STDOUT ? stdout : stderr);
    }
    fflush(stdout);
}

bool template_job_show(struct template_job *job, enum log_place place, bool follow,
                       struct error *err)
{
    for (json_int_t after = 0; !ferror(stdout);) {
        autofree char *suffix = must_format("/logs?limit=1000&after=%" JSON_INTEGER_FORMAT, after);
        autofree char *path = job_path(job, suffix);
        const struct call call = {"GET", path, .patient = follow};
        json_auto_t *page = NULL;
        if (!(follow ? ask_through_restart(job->client, &call, place == LOG_NOWHERE, &page, err)
                     : ask_once(job->client, &call, &page, err)))
            return false;
        json_decref(job->build);
        job->build = json_incref(json_object_get(page, "build"));
        const json_t *lines = json_object_get(page, "data");
        size_t count = json_array_size(lines);
        print_lines(lines, place);
        if (count)
            after = json_integer_value(json_object_get(json_array_get(lines, count - 1), "seq"));
        else if (!follow || has_ended(job->build))
            break;
        else if (!wait_sleep(POLL_PAUSE_MS, wait_until_canceled(interrupts_fd()), err))
            return false;
    }
    return true;
}

bool template_job_outcome(const struct template_job *job, struct error *err)
{
    const char *reason = json_text_at(job->build, "error");
    return text_equal(reply_text(job->build, "state"), "succeeded") ||
           fail(err, ERR_INVALID, "%s", reason ? reason : "the build failed");
}

void template_job_cancel(struct template_job *job)
{
    autofree char *path = job_path(job, ":cancel");
    const struct call call = {"POST", path, .timeout_ms = CANCEL_WAIT_MS};
    struct error err = {0};
    job->client->uninterruptible = true;
    if (client_call(job->client, &call, NULL, &err))
        cli_say("the build is canceled");
    else
        cli_say("the build goes on, since it could not be canceled: %s", err.text);
}
