#include "base/text.h"
#include "cli/cli.h"
#include "cli/client.h"
#include "cli/group.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/request.h"

#define POOLS_PATH "/v1/pools"

enum {
    MAX_SIZE = 1024
};

static json_t *make_row(const json_t *pool)
{
    const json_t *resources = json_object_get(pool, "resources");
    return json_pack("[sooooos]", reply_text(pool, "template"), cell_amount(resources, "vcpu", ""),
                     cell_amount(resources, "memory_mib", "MiB"),
                     cell_amount(resources, "disk_mib", "MiB"), cell_amount(pool, "ready", ""),
                     cell_amount(pool, "size", ""), reply_text(pool, "source"));
}

static const struct listing listing = {"TEMPLATE,CPUS,MEMORY,DISK,READY,SIZE,SOURCE", make_row};

static bool list_pools(struct client *client, json_t *into, struct error *err)
{
    return client_list(client, POOLS_PATH "?limit=1000", into, err);
}

static bool put_pool(struct client *client, const char *template, const struct shape_options *shape,
                     uint64_t size, json_t **out, struct error *err)
{
    json_auto_t *body =
        json_pack("{s:I,s:o}", "size", (json_int_t)size, "resources", request_resources(shape));
    return request_set_text(body, "template", template, err) &&
           client_call(client, &(struct call){"PUT", POOLS_PATH, body}, out, err);
}

static int list_main(int argc, char **argv)
{
    const char *state = NULL;
    struct listing_options format = {0};
    const struct cli_option options[] = {
        {"json", 0, NULL, "print them in full, as a JSON array", .flag = &format.json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "pool ls",
        .about = "List pools. Fewer VMs than a pool's size are ready while it fills, and while\n"
                 "sandboxes need the memory.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *pools = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !list_pools(&client, pools, &err))
        return cli_fail(&err);
    listing_print(&listing, &format, pools);
    return 0;
}

static int set_main(int argc, char **argv)
{
    const char *state = NULL;
    struct shape_options shape = {0};
    bool json = false;
    const struct cli_option options[] = {
        SHAPE_OPTIONS(&shape),
        {"json", 0, NULL, "print the pool, as JSON", .flag = &json},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "pool set",
        .operands = "TEMPLATE SIZE",
        .about = "Keep SIZE VMs of a template and shape ready. The pool fills in the background,\n"
                 "and lasts through restarts. Starts a local server if none is running.",
        .examples = "airlock pool set seed 8 --cpus 2 --memory 2g",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    uint64_t size = 0;
    struct error err = {0};
    if (!text_to_number(operands.item[1], MAX_SIZE, &size)) {
        error_set(&err, ERR_INVALID, "the template is followed by a size from 0 to %d, not by '%s'",
                  MAX_SIZE, operands.item[1]);
        return cli_misused(&syntax, err.text);
    }

    autoclient struct client client = {0};
    json_auto_t *pool = NULL;
    if (!endpoint_find(state, IF_ABSENT_START, &client.endpoint, &err) ||
        !put_pool(&client, operands.item[0], &shape, size, &pool, &err))
        return cli_fail(&err);
    if (json)
        output_json(pool);
    else
        output_line(operands.item[0]);
    return 0;
}

static bool is_among(const json_t *pool, const json_t *pools)
{
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *other = json_array_get(pools, i);
        if (text_equal(reply_text(pool, "template"), reply_text(other, "template")) &&
            json_equal(json_object_get(pool, "resources"), json_object_get(other, "resources")))
            return true;
    }
    return false;
}

static int remove_main(int argc, char **argv)
{
    const char *state = NULL;
    struct shape_options shape = {0};
    bool force = false;
    const struct cli_option options[] = {
        SHAPE_OPTIONS(&shape),
        {"force", 'f', NULL, "pass over a pool that does not exist", .flag = &force},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "pool rm",
        .operands = "TEMPLATE",
        .about = "Remove the pool of a template and shape, and free its memory.",
        .examples = "airlock pool rm seed --cpus 2 --memory 2g",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *before = json_array(), *pool = NULL;
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !list_pools(&client, before, &err) ||
        !put_pool(&client, operands.item[0], &shape, 0, &pool, &err))
        return force && err.kind == ERR_NOT_FOUND ? 0 : cli_fail(&err);
    if (is_among(pool, before)) {
        output_line(operands.item[0]);
    } else if (!force) {
        cli_say("%s has no pool of this shape. Give the --cpus, --memory and --disk that "
                "'airlock pool ls' shows",
                operands.item[0]);
        return CLI_EXIT_FAILURE;
    }
    return 0;
}

int pool_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"ls", list_main, "List pools, and how full they are", "list"},
        {"set", set_main, "Make a pool, or change its size"},
        {"rm", remove_main, "Remove a pool", "delete"},
    };
    static const struct command_group group = {
        "pool", "A pool holds paused VMs of one template and shape, so a create only resumes one.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
