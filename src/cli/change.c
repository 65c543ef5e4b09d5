#include "cli/change.h"

#include "cli/cli.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "http/url.h"

enum {
    MAX_ROUNDS = 1000 /* of a delete by label */
};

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
static void change_all(struct batch *batch, const struct arguments *refs, json_t *operations)
{
    json_auto_t *submitted = json_array();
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
}

static void delete_labelled(struct batch *batch, const struct arguments *labels, json_t *operations)
{
    autobuf struct buf path = {0};
    for (size_t i = 0; i < labels->count; i++) {
        buf_printf(&path, "%slabel=", i ? "&" : "/v1/sandboxes?");
        url_encode(&path, labels->item[i]);
    }
    struct error err = {0};
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        json_auto_t *answer = NULL;
        if (!client_call(&batch->client, &(struct call){"DELETE", buf_text(&path)}, &answer,
                         &err)) {
            report(batch, &err);
            return;
        }
        const json_t *all = json_object_get(answer, "data");
        for (size_t i = 0; i < json_array_size(all); i++) {
            const json_t *accepted = json_array_get(all, i);
            finish(batch, reply_text(accepted, "sandbox_id"), accepted, operations);
        }
        if (batch->failed || !json_is_true(json_object_get(answer, "more")))
            return;
    }
    error_set(&err, ERR_LIMIT, "sandboxes with this label keep appearing");
    report(batch, &err);
}

int change_main(const struct change *change, int argc, char **argv)
{
    struct batch batch = {.change = change};
    autoarguments struct arguments labels = {0};
    const char *state = NULL;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print the finished operations, as JSON", .flag = &batch.json},
        {"quiet", 'q', NULL, "print errors only", .flag = &batch.quiet},
        STATE_OPTION(&state),
        {"force", 'f', NULL, "pass over a sandbox that does not exist", .flag = &batch.force},
        {"label", 'l', "KEY=VALUE", "delete all that have this label", .list = &labels},
    };
    const struct cli_syntax syntax = {
        .command = change->command,
        .operands = "SANDBOX...",
        .about = change->about,
        .examples = change->examples,
        .options = options,
        .option_count = COUNT_OF(options) - (change->deletes ? 0 : 2),
        .min_operands = !change->deletes,
    };
    autoarguments struct arguments refs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &refs, &status))
        return status;
    if (!refs.count == !labels.count)
        return cli_misused(&syntax, refs.count ? "give sandboxes or --label, not both"
                                               : "'rm' needs SANDBOX... or --label KEY=VALUE");

    struct error err = {0};
    if (endpoint_find(state, IF_ABSENT_FAIL, &batch.client.endpoint, &err)) {
        json_auto_t *operations = json_array();
        if (labels.count)
            delete_labelled(&batch, &labels, operations);
        else
            change_all(&batch, &refs, operations);
        if (batch.json)
            output_json(operations);
    } else {
        cli_say("%s", err.text);
        batch.failed = true;
    }
    client_free(&batch.client);
    return batch.failed ? CLI_EXIT_FAILURE : 0;
}
