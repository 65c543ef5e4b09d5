#include "cli/cli.h"
#include "cli/listing.h"
#include "cli/sandboxes.h"

static json_t *cell_pair(const json_t *stats, const char *first_key, const char *second_key)
{
    json_auto_t *first = cell_bytes(stats, first_key), *second = cell_bytes(stats, second_key);
    return json_sprintf("%s / %s", json_string_value(first), json_string_value(second));
}

static json_t *make_row(const json_t *stats)
{
    double cpu_seconds = json_number_value(json_object_get(stats, "cpu_usage_usec")) / 1e6;
    return json_pack(
        "[ssoooooo]", id_shortened(reply_text(stats, "sandbox_id")), reply_text(stats, "name"),
        json_sprintf("%.1fs", cpu_seconds), cell_pair(stats, "memory_current", "memory_max"),
        cell_pair(stats, "disk_used_bytes", "disk_total_bytes"),
        cell_pair(stats, "network_rx_bytes", "network_tx_bytes"),
        cell_amount(stats, "tcp_active_connections", ""), cell_amount(stats, "pids_current", ""));
}

static bool add_stats(struct client *client, const json_t *sandbox, json_t *into, struct error *err)
{
    autofree char *path = sandbox_path(reply_text(sandbox, "id"), "/stats");
    json_t *stats = NULL;
    if (!client_get(client, path, &stats, err))
        return fail_wrap(err, "%s", short_id(sandbox));
    json_object_set(stats, "name", json_object_get(sandbox, "name"));
    json_array_append_new(into, stats);
    return true;
}

int stats_main(int argc, char **argv)
{
    static const struct listing listing = {
        "ID,NAME,CPU TIME,MEMORY,DISK,NET IN / OUT,CONNECTIONS,PIDS", make_row};
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {
        {"json", 0, NULL, "print every figure, as a JSON array", .flag = &format.json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "stats",
        .operands = "[SANDBOX...]",
        .about = "Show what these sandboxes use, or all that run. Most figures come from the\n"
                 "guest, whose root can falsify them.",
        .examples = "airlock stats dev\n"
                    "watch airlock stats",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    autoarguments struct arguments refs = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &refs, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *running = json_array(), *all = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        (!refs.count && !sandboxes_list(&client, "state", "running", running, &err)))
        return cli_fail(&err);
    /* One of these may have stopped running since it was listed, which is no failure. */
    for (size_t i = 0; i < json_array_size(running); i++)
        if (!add_stats(&client, json_array_get(running, i), all, &err)) {
            cli_say("%s", err.text);
            status |= client_was_refused(&err) ? 0 : CLI_EXIT_FAILURE;
        }
    for (size_t i = 0; i < refs.count; i++) {
        json_auto_t *sandbox = NULL;
        if (!sandboxes_find(&client, refs.item[i], &sandbox, &err) ||
            !add_stats(&client, sandbox, all, &err))
            status = cli_fail(&err);
    }
    if (!status || format.json || json_array_size(all))
        listing_print(&listing, &format, all);
    return status;
}
