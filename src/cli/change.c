#include "cli/change.h"

#include "cli/cli.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

struct batch {
    const struct change *change;
    struct client client;
    bool force, json, quiet;
    bool failed;
};

static void report(struct batch *batch, const struct error *err)
{
    if (batch->force && err->kind == ERR_NOT_FOUND)
        return;
    cli_say("%s", err->text);
    batch->failed = true;
}

static bool submit(struct batch *batch, const char *ref, json_t **accepted, struct error *err)
{
    json_auto_t *sandbox = NULL;
    if (!sandboxes_find(&batch->client, ref, &sandbox, err))
        return false;
    autofree char *path = sandbox_path(reply_text(sandbox, "id"), batch->change->path_suffix);
    return client_call(&batch->client, &(struct call){batch->change->method, path}, accepted,
                       err) ||
           fail_wrap(err, "%s", ref);
}

static void finish(struct batch *batch, const char *ref, const json_t *accepted, json_t *operations)
{
    json_auto_t *operation = NULL;
    struct error err = {0};
    if (!client_finish(&batch->client, accepted, &operation, &err)) {
        error_wrap(&err, "%s", ref);
        report(batch, &err);
    } else if (!batch->quiet && !batch->json) {
        output_line(ref);
    }
    if (operation)
        json_array_append(operations, operation);
}

/* All are submitted before any is awaited, so that they run side by side. */
static void change_all(struct batch *batch, const struct arguments *refs)
{
    json_auto_t *submitted = json_array(), *operations = json_array();
    for (size_t i = 0; i < refs->count; i++) {
        json_t *accepted = json_null();
        struct error err = {0};
        if (!submit(batch, refs->item[i], &accepted, &err))
            report(batch, &err);
        json_array_append_new(submitted, accepted);
        if (err.kind == ERR_CLOSED || err.kind == ERR_TIMEOUT || err.kind == ERR_DENIED)
            break;
    }
    for (size_t i = 0; i < json_array_size(submitted); i++)
        if (json_is_object(json_array_get(submitted, i)))
            finish(batch, refs->item[i], json_array_get(submitted, i), operations);
    if (batch->json)
        output_json(operations);
}

int change_main(const struct change *change, int argc, char **argv)
{
    struct batch batch = {.change = change};
    const char *state = NULL;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print the finished operations, as JSON", .flag = &batch.json},
        {"quiet", 'q', NULL, "print errors only", .flag = &batch.quiet},
        STATE_OPTION(&state),
        {"force", 'f', NULL, "pass over a sandbox that does not exist", .flag = &batch.force},
    };
    const struct cli_syntax syntax = {
        .command = change->command,
        .operands = "SANDBOX...",
        .about = change->about,
        .examples = change->examples,
        .options = options,
        .option_count = COUNT_OF(options) - !change->has_force,
        .min_operands = 1,
    };
    autoarguments struct arguments refs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &refs, &status))
        return status;

    struct error err = {0};
    if (endpoint_find(state, IF_ABSENT_FAIL, &batch.client.endpoint, &err)) {
        change_all(&batch, &refs);
    } else {
        cli_say("%s", err.text);
        batch.failed = true;
    }
    client_free(&batch.client);
    return batch.failed ? CLI_EXIT_FAILURE : 0;
}
