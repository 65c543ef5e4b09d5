#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/listing.h"
#include "cli/sandboxes.h"

#include <signal.h>

enum {
    POLL_MS = 300,
    COMMAND_SHOWN_SIZE = 72,
};

struct logs {
    struct client client;
    char *processes_path;
    bool follow, headings;
    json_t *cursors; /* by process id: the last chunk that was printed, or true once all were */
    char *last_heading;
};

static void logs_free(struct logs *logs)
{
    client_free(&logs->client);
    free(logs->processes_path);
    json_decref(logs->cursors);
    free(logs->last_heading);
}

static const char *id_of(const json_t *process)
{
    return reply_text(process, "process_id");
}

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool has_ended(const json_t *process)
{
    return json_object_get(process, "exit_code") != NULL;
}

static void spell_command(const json_t *process, char out[COMMAND_SHOWN_SIZE])
{
    const json_t *words = json_object_get(process, "command");
    autobuf struct buf line = {0};
    for (size_t i = 0; i < json_array_size(words) && line.size < COMMAND_SHOWN_SIZE; i++) {
        const char *word = json_string_value(json_array_get(words, i));
        buf_printf(&line, "%s%s", i ? " " : "", word ? word : "");
    }
    text_printable(out, COMMAND_SHOWN_SIZE, buf_text(&line), line.size);
}

static json_t *make_row(const json_t *process)
{
    char command[COMMAND_SHOWN_SIZE];
    spell_command(process, command);
    return json_pack("[s o o s]", id_shortened(id_of(process)), cell_amount(process, "pid", ""),
                     has_ended(process)
                         ? json_sprintf("exited (%d)", (int)number_at(process, "exit_code"))
                         : json_string("running"),
                     command);
}

static bool list_processes(struct logs *logs, json_t *into, struct error *err)
{
    autofree char *path = must_format("%s?include_exited=true", logs->processes_path);
    return client_list(&logs->client, path, into, err);
}

/* `ref` is an id, its start, its short form or a pid. */
static bool choose(const json_t *processes, const char *ref, json_t **out, struct error *err)
{
    static const struct reference_kind kind = {"process", "processes", "name"};
    json_auto_t *candidates = json_array();
    for (size_t i = 0; ref[0] && i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const char *id = id_of(process);
        json_auto_t *pid = cell_amount(process, "pid", "");
        if (text_starts(id, ref) || text_starts(id_shortened(id), ref) ||
            text_equal(json_string_value(pid), ref))
            json_array_append_new(candidates,
                                  json_pack("{ss ss sO}", "id", id, "process_id", id, "name", pid));
    }
    return reference_choose(&kind, ref, candidates, out, err) ||
           (err->kind == ERR_NOT_FOUND &&
            fail(
                err, ERR_NOT_FOUND,
                "no such process: %s. One that has ended is kept for 15 minutes; --list shows them",
                ref));
}

/* Like those of tail, but on stderr, so that stdout holds only what was printed there. */
static void put_heading(struct logs *logs, const json_t *process)
{
    const char *id = id_of(process);
    if (!logs->headings || (logs->last_heading && text_equal(logs->last_heading, id)))
        return;
    char command[COMMAND_SHOWN_SIZE];
    spell_command(process, command);
    cli_say("==> %s: %s <==", id_shortened(id), command);
    free(logs->last_heading);
    logs->last_heading = must_strdup(id);
}

static bool print_batch(struct logs *logs, const json_t *batch, struct error *err)
{
    const json_t *chunks = json_object_get(batch, "chunks");
    bool dropped = json_is_true(json_object_get(batch, "dropped"));
    if (dropped || json_array_size(chunks))
        put_heading(logs, json_object_get(batch, "process"));
    if (dropped)
        cli_say("earlier output was dropped: the sandbox keeps at most the last 1 MiB");
    for (size_t i = 0; i < json_array_size(chunks); i++) {
        const json_t *chunk = json_array_get(chunks, i);
        int fd = text_equal(reply_text(chunk, "stream"), "stderr") ? STDERR_FILENO : STDOUT_FILENO;
        autobuf struct buf data = {0};
        if (!base64_decode(&data, text_slice(reply_text(chunk, "data_base64"))))
            return fail(err, ERR_PROTOCOL, "the server sent output that is not base64");
        if (io_write_all(fd, data.data, data.size, wait_until_canceled(-1), err))
            continue;
        /* A reader that has had enough, as head soon has, ends us as it would any program. */
        if (err->sys == EPIPE && signal(SIGPIPE, SIG_DFL) != SIG_ERR)
            raise(SIGPIPE);
        return fail(err, ERR_SYSTEM, "write the output: %s", strerror(err->sys));
    }
    return true;
}

/* Prints what the process has said up to now, and no more: it may never stop talking. */
static bool catch_up(struct logs *logs, const char *id, struct error *err)
{
    for (json_int_t goal = INT64_MAX;;) {
        autofree char *suffix =
            must_format("/output?after=%" JSON_INTEGER_FORMAT, number_at(logs->cursors, id));
        autofree char *path = item_path(logs->processes_path, id, suffix);
        json_auto_t *batch = NULL;
        if (!client_get(&logs->client, path, &batch, err) || !print_batch(logs, batch, err))
            return false;
        json_int_t reached = number_at(batch, "next_after"), last = number_at(batch, "last_seq");
        bool complete = reached >= last && has_ended(json_object_get(batch, "process"));
        json_object_set_new(logs->cursors, id, complete ? json_true() : json_integer(reached));
        goal = MIN_OF(goal, last);
        if (reached >= goal || !json_array_size(json_object_get(batch, "chunks")))
            return true;
    }
}

static bool is_complete(const struct logs *logs, const char *id)
{
    return json_is_true(json_object_get(logs->cursors, id));
}

static bool catch_up_with_all(struct logs *logs, struct error *err)
{
    json_auto_t *processes = json_array(), *known = json_object();
    if (!list_processes(logs, processes, err))
        return false;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const char *id = id_of(json_array_get(processes, i));
        /* What was drawn on a shell's terminal would garble ours. */
        if (!text_starts(id, "term_") && !is_complete(logs, id) && !catch_up(logs, id, err) &&
            err->kind != ERR_NOT_FOUND)
            return false;
        json_object_set(known, id, json_object_get(logs->cursors, id));
    }
    json_object_clear(logs->cursors);
    json_object_update(logs->cursors, known);
    return true;
}

static bool outlast_restart(struct logs *logs, struct error *err)
{
    if (!logs->follow || err->kind != ERR_CLOSED)
        return false;
    cli_say("lost the server; waiting up to %d s for it to return", SERVER_RETURN_WAIT_MS / 1000);
    return client_await_server(&logs->client, wait_for(SERVER_RETURN_WAIT_MS), err) ||
           fail(err, ERR_TIMEOUT, "the server did not return");
}

/* With `id` NULL, of every process. */
static bool print_logs(struct logs *logs, const char *id, struct error *err)
{
    logs->headings = !id;
    do {
        if (!(id ? catch_up(logs, id, err) : catch_up_with_all(logs, err)) &&
            !outlast_restart(logs, err))
            return false;
        if (!logs->follow || (id && is_complete(logs, id)))
            return true;
    } while (wait_sleep(POLL_MS, wait_until_canceled(-1), err));
    return false;
}

static bool show(struct logs *logs, const char *ref, const struct listing_options *list,
                 struct error *err)
{
    static const struct listing listing = {"PROCESS,PID,STATE,COMMAND", make_row, "process_id"};
    json_auto_t *processes = json_array(), *chosen = NULL;
    if (!ref && !list)
        return print_logs(logs, NULL, err);
    if (!list_processes(logs, processes, err))
        return false;
    if (ref)
        return choose(processes, ref, &chosen, err) && print_logs(logs, id_of(chosen), err);
    listing_print(&listing, list, processes);
    return true;
}

int logs_main(int argc, char **argv)
{
    __attribute__((cleanup(logs_free))) struct logs logs = {.cursors = json_object()};
    struct listing_options form = {0};
    const char *state = NULL;
    bool list = false;
    const struct cli_option options[] = {
        {"follow", 'f', NULL, "go on until PROCESS ends, or Ctrl-C", .flag = &logs.follow},
        {"list", 'l', NULL, "list the processes instead", .flag = &list},
        LISTING_OPTIONS(&form),
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "logs",
        .operands = "SANDBOX [PROCESS]",
        .about = "Print what a sandbox's commands have printed, or just one, given by id or pid.\n"
                 "The sandbox keeps the last 1 MiB of each, until 15 minutes after its end.",
        .examples = "id=$(airlock exec --detach dev -- make test); airlock logs -f dev \"$id\"\n"
                    "airlock logs --list dev",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    const char *ref = operands.count > 1 ? operands.item[1] : NULL;
    if (list && (ref || logs.follow))
        return cli_misused(&syntax, "--list takes neither a PROCESS nor --follow");
    if (!list && (form.json || form.quiet))
        return cli_misused(&syntax, "--json and --quiet go with --list");

    json_auto_t *sandbox = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &logs.client.endpoint, &err) ||
        !sandboxes_find(&logs.client, operands.item[0], &sandbox, &err))
        return cli_fail(&err);
    logs.processes_path = sandbox_path(reply_text(sandbox, "id"), "/processes");
    return show(&logs, ref, list ? &form : NULL, &err) ? 0 : cli_fail(&err);
}
