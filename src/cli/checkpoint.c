#include "cli/change.h"
#include "cli/checkpoints.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/quantity.h"
#include "cli/request.h"
#include "cli/sandboxes.h"

#include <strings.h>

enum {
    MAX_KEPT = 100
};

static int take_main(int argc, char **argv)
{
    const char *state = NULL, *name = NULL;
    bool disk_only = false, json = false;
    const struct cli_option options[] = {
        {"name", 0, "NAME", NULL, .text = &name},
        {"disk-only", 0, NULL, "leave its memory and processes out", .flag = &disk_only},
        {"json", 0, NULL, "print the whole checkpoint, as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "checkpoint create",
        .operands = "SANDBOX [NAME]",
        .about = "Save a sandbox's memory, processes and disk, and print the checkpoint's id.\n"
                 "The sandbox carries on. The checkpoint stays until 'airlock checkpoint rm',\n"
                 "even after the sandbox has gone.",
        .examples = "airlock checkpoint create dev ready\n"
                    "airlock rollback dev ready\n"
                    "airlock run --from ready -- make test",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *body = json_pack("{s:b}", "memory", !disk_only);
    json_auto_t *operation = NULL, *checkpoint = NULL;
    struct error err = {0};
    if (!request_set_text(body, "name", operands.count > 1 ? operands.item[1] : name, &err) ||
        !endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_act(&client, operands.item[0], ":checkpoint", body, &operation, &err))
        return cli_fail(&err);
    const char *id = reply_text(json_object_get(operation, "result"), "snapshot_id");
    if (!json)
        output_line(id);
    else if (checkpoints_find(&client, NULL, id, &checkpoint, &err))
        output_json(checkpoint);
    else
        return cli_fail(&err);
    return 0;
}

static json_t *make_row(const json_t *checkpoint)
{
    return json_pack("[osssssoo]", json_sprintf(CHECKPOINT_PREFIX "%s", short_id(checkpoint)),
                     reply_text(checkpoint, "label"),
                     id_shortened(reply_text(checkpoint, "sandbox_id")),
                     reply_text(checkpoint, "snapshot_type"),
                     reply_text(checkpoint, "retention_tier"), reply_text(checkpoint, "state"),
                     cell_bytes(checkpoint, "size_bytes"), cell_age(checkpoint, "created_at"));
}

static int list_main(int argc, char **argv)
{
    static const struct listing listing = {"ID,NAME,SANDBOX,TYPE,TAKEN,STATE,SIZE,CREATED",
                                           make_row, "id"};
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {LISTING_OPTIONS(&format), STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "checkpoint ls",
        .operands = "[SANDBOX]",
        .about = "List the checkpoints of one sandbox or of all, newest first.",
        .options = options,
        .option_count = COUNT_OF(options),
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *checkpoints = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !checkpoints_list(&client, operands.count ? operands.item[0] : NULL, checkpoints, &err))
        return cli_fail(&err);
    listing_print(&listing, &format, checkpoints);
    return 0;
}

static bool remove_checkpoint(struct client *client, const char *sandbox, const char *ref,
                              struct error *err)
{
    json_auto_t *checkpoint = NULL;
    if (!checkpoints_find(client, sandbox, ref, &checkpoint, err))
        return false;
    autofree char *path = checkpoint_path(reply_text(checkpoint, "id"));
    return client_call(client, &(struct call){"DELETE", path}, NULL, err) ||
           fail_wrap(err, "%s", ref);
}

static int remove_main(int argc, char **argv)
{
    const char *state = NULL, *sandbox = NULL;
    bool force = false, quiet = false;
    const struct cli_option options[] = {
        {"sandbox", 0, "SANDBOX", "look only among this sandbox's checkpoints", .text = &sandbox},
        {"force", 'f', NULL, "pass over a checkpoint that does not exist", .flag = &force},
        {"quiet", 'q', NULL, "print errors only", .flag = &quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "checkpoint rm",
        .operands = "CHECKPOINT...",
        .about = "Delete checkpoints. Sandboxes that came from them carry on.",
        .examples = "airlock checkpoint rm ready\n"
                    "airlock checkpoint rm $(airlock checkpoint ls -q dev)",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments refs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &refs, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < refs.count; i++) {
        bool removed = remove_checkpoint(&client, sandbox, refs.item[i], &err);
        if (removed && !quiet)
            output_line(refs.item[i]);
        if (!removed && (!force || err.kind != ERR_NOT_FOUND))
            status = cli_fail(&err);
    }
    return status;
}

static int every_main(int argc, char **argv)
{
    const char *state = NULL;
    uint32_t keep = 0, seconds = 0;
    const struct cli_option options[] = {
        {"keep", 0, "N", "keep this many of the newest (default: 3)", .number = &keep, .min = 1,
         .max = MAX_KEPT},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "checkpoint every",
        .operands = "SANDBOX TIME",
        .about = "Take a checkpoint at this interval for as long as the sandbox runs. These go\n"
                 "when the sandbox does. The time 'off' takes no more.",
        .examples = "airlock checkpoint every dev 5m --keep 12",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    const char *ref = operands.item[0], *interval = operands.item[1];
    struct error err = {0};
    if (strcasecmp(interval, "off") != 0 && !quantity_seconds(interval, &seconds)) {
        error_set(&err, ERR_INVALID, "the sandbox is followed by a time such as 5m, not by '%s'",
                  interval);
        return cli_misused(&syntax, err.text);
    }

    autoclient struct client client = {0};
    json_auto_t *body = keep ? json_pack("{s:i}", "keep", keep) : json_object();
    request_set_seconds(body, "interval", seconds);
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_act(&client, ref, seconds ? ":enable_snapshots" : ":disable_snapshots", body,
                       NULL, &err))
        return cli_fail(&err);
    output_line(ref);
    return 0;
}

static int off_main(int argc, char **argv)
{
    static const struct change change = {
        .command = "checkpoint off",
        .about = "Take no more periodic checkpoints. Those already taken stay.",
        .examples = "airlock checkpoint off dev",
        .method = "POST",
        .path_suffix = ":disable_snapshots",
    };
    return change_main(&change, argc, argv);
}

int checkpoint_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"create", take_main, "Take a checkpoint of a sandbox"},
        {"ls", list_main, "List checkpoints", "list"},
        {"rm", remove_main, "Delete checkpoints", "delete"},
        {"every", every_main, "Take checkpoints of a sandbox periodically"},
        {"off", off_main, "Take no more periodic checkpoints"},
    };
    static const struct command_group group = {
        "checkpoint",
        "A checkpoint holds a sandbox's memory, processes and disk. 'airlock rollback'\n"
        "goes back to one, and 'airlock create --from' makes a new sandbox of one.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
