#include "base/text.h"
#include "cli/checkpoints.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

int rollback_main(int argc, char **argv)
{
    const char *state = NULL;
    bool start = false, disk_only = false, json = false, quiet = false;
    const struct cli_option options[] = {
        {"start", 0, NULL, "leave it running, whatever its state was", .flag = &start},
        {"disk-only", 0, NULL, "take only the disk back; its processes end", .flag = &disk_only},
        {"json", 0, NULL, "print the finished operation, as JSON", .flag = &json},
        {"quiet", 'q', NULL, "print errors only", .flag = &quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "rollback",
        .operands = "SANDBOX CHECKPOINT",
        .about = "Take a sandbox back to one of its checkpoints. What it did since then is lost.\n"
                 "It keeps its id, its network policy and all its checkpoints. A running sandbox\n"
                 "goes on running, unless only the disk comes back.",
        .examples = "airlock checkpoint ls dev\n"
                    "airlock rollback dev ready",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    const char *ref = operands.item[0];
    autoclient struct client client = {0};
    json_auto_t *checkpoint = NULL, *operation = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !checkpoints_find(&client, ref, operands.item[1], &checkpoint, &err))
        return cli_fail(&err);
    json_auto_t *body = json_pack("{s:s,s:b,s:b}", "snapshot_name", reply_text(checkpoint, "id"),
                                  "auto_restart", start, "memory", !disk_only);
    if (!sandboxes_act(&client, ref, ":rollback", body, &operation, &err))
        return cli_fail(&err);
    const char *outcome = reply_text(json_object_get(operation, "result"), "state");
    if (json) {
        output_json(operation);
    } else if (!quiet) {
        output_line(ref);
        if (!text_equal(outcome, "running"))
            cli_say("%s is now %s: 'airlock start' lets it run", ref, outcome);
    }
    return 0;
}
