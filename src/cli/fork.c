#include "base/file.h"
#include "base/id.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/request.h"
#include "cli/sandboxes.h"

enum {
    MAX_CHILDREN = 100
};

/* The same call again gives the same operation. `children` gets their ids. */
static bool perform(struct client *client, const struct call *call, struct names *children,
                    struct error *err)
{
    json_auto_t *operation = NULL;
    if (!client_operate(client, call, &operation, err))
        return false;
    const json_t *results = json_object_get(json_object_get(operation, "result"), "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        names_add(children, reply_text(json_array_get(results, i), "sandbox_id"));
    return true;
}

/* A fork cannot be canceled, and one that fails removes its own children. */
static void undo(struct client *client, const struct call *call)
{
    autonames struct names children = {0};
    struct error err = {0};
    client->uninterruptible = true;
    if (!perform(client, call, &children, &err) && !client_was_refused(&err))
        cli_say("the fork may have left sandboxes: %s", err.text);
    for (size_t i = 0; i < children.count; i++)
        sandboxes_discard(client, children.name[i]);
}

static bool print_in_full(struct client *client, const struct names *children, struct error *err)
{
    json_auto_t *all = json_array();
    for (size_t i = 0; i < children->count; i++) {
        json_t *child = NULL;
        if (!sandboxes_get(client, children->name[i], &child, err))
            return false;
        json_array_append_new(all, child);
    }
    output_json(all);
    return true;
}

static int fork_and_print(struct client *client, const char *sandbox_id, const json_t *body,
                          bool json)
{
    char key[ID_SIZE];
    id_new(key, "cli_");
    autofree char *path = sandbox_path(sandbox_id, ":fork");
    const struct call call = {"POST", path, body, key, .patient = true};
    autonames struct names children = {0};
    struct error err = {0};
    if (perform(client, &call, &children, &err) &&
        (!json || print_in_full(client, &children, &err))) {
        for (size_t i = 0; !json && i < children.count; i++)
            output_line(children.name[i]);
        return 0;
    }
    int status = interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    if (!client_was_refused(&err))
        undo(client, &call);
    return status;
}

int fork_main(int argc, char **argv)
{
    autoarguments struct arguments labels = {0}, operands = {0};
    const char *state = NULL;
    uint32_t count = 1;
    bool json = false;
    const struct cli_option options[] = {
        {"count", 'n', "COUNT", "make this many (default: 1)", .number = &count, .min = 1,
         .max = MAX_CHILDREN},
        {"label", 'l', "KEY=VALUE", "add to the labels that they inherit", .list = &labels},
        {"json", 0, NULL, "print them in full, as a JSON array", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "fork",
        .operands = "SANDBOX",
        .about = "Copy a sandbox, with its memory, processes and disk, and print the ids of the\n"
                 "copies once they all run. The source carries on as it was.",
        .examples = "child=$(airlock fork dev)\n"
                    "airlock fork dev -n 8 --label try=1\n"
                    "airlock rm --label try=1",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 1,
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *body = json_pack("{s:i,s:{}}", "count", count, "metadata"), *source = NULL;
    struct error err = {0};
    if (!request_add_labels(&labels, json_object_get(body, "metadata"), &err) ||
        !endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_find(&client, operands.item[0], &source, &err) || !interrupts_catch(&err))
        return cli_fail(&err);
    return fork_and_print(&client, reply_text(source, "id"), body, json);
}
