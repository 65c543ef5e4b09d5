#include "base/text.h"
#include "cli/cli.h"
#include "cli/group.h"
#include "cli/listing.h"
#include "cli/nodes.h"
#include "cli/output.h"

enum {
    DRAIN_POLL_MS = 500,
    DRAIN_DEFAULT_SECONDS = 60 * 60,
};

bool nodes_list(struct client *client, json_t *into, struct error *err)
{
    return client_list(client, NODES_PATH "?limit=1000", into, err);
}

static bool has_state(const json_t *node, const char *state)
{
    return text_equal(reply_text(node, "state"), state);
}

static bool is_draining(const json_t *node)
{
    return json_is_true(json_object_get(node, "draining"));
}

bool node_takes_work(const json_t *node)
{
    return has_state(node, "ready") && !is_draining(node);
}

static long long amount_at(const json_t *node, const char *key)
{
    return json_integer_value(json_object_get(node, key));
}

static json_t *make_row(const json_t *node)
{
    return json_pack(
        "[sssosoooo]", reply_text(node, "id"), reply_text(node, "name"),
        reply_text(node, "address"),
        json_sprintf("%s%s", reply_text(node, "state"), is_draining(node) ? ",draining" : ""),
        reply_text(node, "runtime"), cell_amount(node, "sandboxes", ""),
        json_sprintf("%lld/%lldMiB", amount_at(node, "memory_reserved_mib"),
                     amount_at(node, "memory_capacity_mib")),
        cell_amount(node, "pool_ready", ""), cell_age(node, "renewed_at"));
}

static const struct listing listing = {"ID,NAME,ADDRESS,STATE,RUNTIME,SANDBOXES,MEMORY,POOL,SEEN",
                                       make_row, "id"};

static int list_main(int argc, char **argv)
{
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {LISTING_OPTIONS(&format), STATE_OPTION(&state)};
    const struct cli_syntax syntax = {
        .command = "node ls",
        .about = "List the workers. One is away while its server is stopped, and lost once its\n"
                 "lease has ended. A single machine shows as one worker.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *nodes = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !nodes_list(&client, nodes, &err))
        return cli_fail(&err);
    listing_print(&listing, &format, nodes);
    return 0;
}

static bool act(struct client *client, const char *method, const char *reference,
                const char *action, struct error *err)
{
    /* These would lead to another route. */
    if (!reference[strspn(reference, ".")] || strchr(reference, ':'))
        return fail(err, ERR_NOT_FOUND, "no such worker; `airlock node ls` lists them");
    autofree char *path = item_path(NODES_PATH, reference, action);
    return client_call(client, &(struct call){method, path}, NULL, err);
}

/* A host that lost its state folder comes back under its old name, beside its old record. */
static const json_t *find_node(const json_t *nodes, const char *reference)
{
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (strcasecmp(reply_text(node, "id"), reference) == 0)
            return node;
        if (strcasecmp(reply_text(node, "name"), reference) == 0 &&
            (!found || has_state(found, "lost")))
            found = node;
    }
    return found;
}

static bool any_takes_work(const json_t *nodes)
{
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (node_takes_work(json_array_get(nodes, i)))
            return true;
    return false;
}

static const char *obstacle_to_drain(const json_t *node, const json_t *nodes)
{
    if (!has_state(node, "ready"))
        return "; its server is not running";
    return any_takes_work(nodes) ? "" : "; no other worker is ready to take any";
}

/* `news` is "" once the worker is empty. */
static bool check_drain(const json_t *nodes, const char *reference, char news[ERROR_TEXT_SIZE],
                        struct error *err)
{
    const json_t *node = find_node(nodes, reference);
    long long sandboxes = amount_at(node, "sandboxes"), operations = amount_at(node, "operations");
    news[0] = '\0';
    if (!sandboxes && !operations)
        return true;
    if (has_state(node, "lost"))
        return fail(err, ERR_CONFLICT,
                    "%s is lost, so its sandboxes cannot move. Bring it back, or have `airlock "
                    "start` take each from its last copy in the bucket",
                    reference);
    if (!is_draining(node))
        return fail(err, ERR_CONFLICT, "the drain of %s was called off", reference);
    text_format(news, ERROR_TEXT_SIZE, "%s has %lld sandbox%s and %lld operation%s left%s",
                reference, sandboxes, sandboxes == 1 ? "" : "es", operations,
                operations == 1 ? "" : "s", obstacle_to_drain(node, nodes));
    return true;
}

static bool await_drain(struct client *client, const char *reference, struct wait wait,
                        struct error *err)
{
    char told[ERROR_TEXT_SIZE] = "", news[ERROR_TEXT_SIZE];
    do {
        json_auto_t *nodes = json_array();
        /* A drain may outlast a replica, or a restart of the database. */
        if (!nodes_list(client, nodes, err) &&
            !(client_await_server(client, wait_within(wait, SERVER_RETURN_WAIT_MS),
                                  &(struct error){0}) &&
              json_array_clear(nodes) == 0 && nodes_list(client, nodes, err)))
            return false;
        if (!check_drain(nodes, reference, news, err))
            return false;
        if (!news[0])
            return true;
        if (!text_equal(news, told))
            cli_say("%s", news);
        text_copy(told, sizeof(told), news);
    } while (wait_sleep(DRAIN_POLL_MS, wait, err));
    return fail(err, ERR_TIMEOUT, "timed out, and the drain goes on: %s", told);
}

static int drain_main(int argc, char **argv)
{
    const char *state = NULL;
    bool no_wait = false;
    struct duration_option timeout = {.seconds = DRAIN_DEFAULT_SECONDS};
    const struct cli_option options[] = {
        {"no-wait", 0, NULL, "return once the drain has begun", .flag = &no_wait},
        {"timeout", 0, "DURATION", "give up waiting after this long (default 1h)",
         .duration = &timeout},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "node drain",
        .operands = "NODE...",
        .about = "Move workers' sandboxes to others, with their processes alive, and wait until\n"
                 "none is left. The workers get no new ones until 'airlock node undrain'.",
        .examples = "airlock node drain worker-3",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    autoarguments struct arguments nodes = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &nodes, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    /* All first, so that no sandbox moves to one that is next. */
    for (size_t i = 0; i < nodes.count; i++)
        if (!act(&client, "POST", nodes.item[i], ":drain", &err))
            return cli_fail(&err);
    struct wait wait = wait_for(timeout.seconds * (int64_t)1000);
    for (size_t i = 0; i < nodes.count; i++)
        if (no_wait || await_drain(&client, nodes.item[i], wait, &err))
            output_line(nodes.item[i]);
        else
            status = cli_fail(&err);
    return status;
}

static int act_on_each(struct cli_syntax syntax, const char *method, const char *action, int argc,
                       char **argv)
{
    const char *state = NULL;
    const struct cli_option options[] = {STATE_OPTION(&state)};
    syntax.operands = "NODE...";
    syntax.options = options;
    syntax.option_count = COUNT_OF(options);
    syntax.min_operands = 1;
    autoarguments struct arguments nodes = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &nodes, &status))
        return status;

    autoclient struct client client = {0};
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < nodes.count; i++)
        if (act(&client, method, nodes.item[i], action, &err))
            output_line(nodes.item[i]);
        else
            status = cli_fail(&err);
    return status;
}

static int undrain_main(int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "node undrain",
        .about = "Let workers take sandboxes again. Those that have moved stay where they are.",
    };
    return act_on_each(syntax, "POST", ":undrain", argc, argv);
}

static int remove_main(int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "node rm",
        .about = "Forget workers that are lost, or that were drained and have stopped.",
    };
    return act_on_each(syntax, "DELETE", "", argc, argv);
}

int node_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"ls", list_main, "List the workers", "list"},
        {"drain", drain_main, "Move workers' sandboxes to others"},
        {"undrain", undrain_main, "Let workers take sandboxes again"},
        {"rm", remove_main, "Forget workers that are gone", "delete"},
    };
    static const struct command_group group = {
        "node", "A node is a cluster's worker: a host that runs sandboxes. Give its name or id.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
