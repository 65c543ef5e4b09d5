#include "base/text.h"
#include "cli/cli.h"
#include "cli/orgs.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "cli/quantity.h"
#include "control/limits.h"
#include "gateway/bounds.h"

#include <strings.h>

enum {
    SET_TIMEOUT_MS = ROTATION_WAIT_MS + 30 * 1000
};

static const struct {
    const char *option, *key;
    bool is_size;
} quotas[AMOUNT_COUNT] = {
    [AMOUNT_SANDBOXES] = {"sandboxes", "sandboxes", false},
    [AMOUNT_VCPUS] = {"cpus", "vcpu", false},
    [AMOUNT_MEMORY] = {"memory", "memory_mib", true},
    [AMOUNT_STORAGE] = {"storage", "storage_mib", true},
};

struct wishes {
    const char *quota[AMOUNT_COUNT];
    const char *ceiling;
    struct arguments ranges;
};

static void wishes_free(struct wishes *wishes)
{
    arguments_free(&wishes->ranges);
}

static bool is_none(const char *text)
{
    return strcasecmp(text, "none") == 0;
}

static bool read_quotas(const struct wishes *wishes, json_t *into, struct error *err)
{
    for (int i = 0; i < AMOUNT_COUNT; i++) {
        const char *text = wishes->quota[i];
        uint64_t value = 0;
        if (!text)
            continue;
        bool valid = quotas[i].is_size ? quantity_mebibytes(text, &value)
                                       : text_to_number(text, INT32_MAX, &value);
        if (!is_none(text) && (!valid || value > INT32_MAX))
            return fail(err, ERR_INVALID, "--%s takes %s or 'none', not '%s'", quotas[i].option,
                        quotas[i].is_size ? "a size such as 64g" : "a whole number", text);
        json_object_set_new(into, quotas[i].key,
                            is_none(text) ? json_null() : json_integer((json_int_t)value));
    }
    return true;
}

static json_t *list_ranges(const struct arguments *given)
{
    json_t *ranges = json_array();
    for (size_t i = 0; i < given->count; i++) {
        autofree char *list = must_strdup(given->item[i]);
        char *rest = NULL;
        for (char *word = strtok_r(list, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
            if (!is_none(word))
                json_array_append_new(ranges, json_repaired_string(text_slice(word)));
    }
    return ranges;
}

/* Adds to an object just what is to change. */
static bool read_wishes(const struct wishes *wishes, json_t *changes, struct error *err)
{
    json_auto_t *amounts = json_object();
    json_t *ceiling = json_null();
    if (!read_quotas(wishes, amounts, err) ||
        (wishes->ceiling && !is_none(wishes->ceiling) &&
         !policy_file_read("--ceiling", wishes->ceiling, &ceiling, err)))
        return false;
    if (json_object_size(amounts))
        json_object_set(changes, "quotas", amounts);
    if (wishes->ceiling)
        json_object_set_new(changes, BOUNDS_CEILING, ceiling);
    if (wishes->ranges.count)
        json_object_set_new(changes, BOUNDS_RANGES, list_ranges(&wishes->ranges));
    return true;
}

static bool change_limits(struct org_client *client, json_t *changes, json_t **limits,
                          struct error *err)
{
    json_auto_t *body = pointer_move(limits);
    json_object_update_missing(json_object_get(changes, "quotas"), json_object_get(body, "quotas"));
    json_object_update(body, changes);
    autofree char *path = must_format("%s/limits", buf_text(&client->path));
    return client_call(&client->client,
                       &(struct call){"PUT", path, body, .timeout_ms = SET_TIMEOUT_MS}, limits,
                       err);
}

static void add_amount(struct names *cells, const json_t *value, bool is_size)
{
    autofree char *text = must_format("%lld%s", json_integer_value(value), is_size ? "MiB" : "");
    names_add(cells, json_is_integer(value) ? text : "none");
}

static void print_limits(const json_t *limits)
{
    static const char *const headings[] = {"QUOTA", "USED", "LIMIT"};
    autonames struct names cells = {0};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        names_add(&cells, headings[i]);
    for (int i = 0; i < AMOUNT_COUNT; i++) {
        const json_t *limit = json_object_get(json_object_get(limits, "quotas"), quotas[i].key);
        if (i == AMOUNT_SANDBOXES && json_is_null(limit))
            limit = json_object_get(limits, "default_sandboxes");
        names_add(&cells, quotas[i].option);
        add_amount(&cells, json_object_get(json_object_get(limits, "usage"), quotas[i].key),
                   quotas[i].is_size);
        add_amount(&cells, limit, quotas[i].is_size);
    }
    output_table(&cells, COUNT_OF(headings));

    const json_t *ranges = json_object_get(limits, BOUNDS_RANGES);
    const json_t *ceiling = json_object_get(limits, BOUNDS_CEILING);
    autobuf struct buf line = {0};
    buf_printf(&line, "Private ranges:%s", json_array_size(ranges) ? "" : " none");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const char *range = json_string_value(json_array_get(ranges, i));
        buf_printf(&line, " %s", range ? range : "");
    }
    output_line("");
    output_line(buf_text(&line));
    output_line(json_is_object(ceiling) ? "Egress ceiling:" : "Egress ceiling: none");
    if (json_is_object(ceiling))
        output_json(ceiling);
}

int org_limits_main(int argc, char **argv)
{
    autoorgclient struct org_client client = {0};
    __attribute__((cleanup(wishes_free))) struct wishes wishes = {0};
    bool json = false;
    const struct cli_option options[] = {
        {"sandboxes", 0, "N", "sandboxes in any state", .text = &wishes.quota[AMOUNT_SANDBOXES]},
        {"cpus", 0, "N", "vCPUs of all its VMs", .text = &wishes.quota[AMOUNT_VCPUS]},
        {"memory", 0, "SIZE", "memory of all its VMs", .text = &wishes.quota[AMOUNT_MEMORY]},
        {"storage", 0, "SIZE", "disks, snapshots, templates and build cache",
         .text = &wishes.quota[AMOUNT_STORAGE]},
        {"ceiling", 0, "FILE", "a network policy that bounds all others", .text = &wishes.ceiling},
        {"private", 0, "CIDR", "the private ranges that its policies may allow",
         .list = &wishes.ranges},
        {"json", 0, NULL, "print them as JSON", .flag = &json},
        ORG_OPTIONS(&client),
    };
    const struct cli_syntax syntax = {
        .command = "org limits",
        .about = "Show an organisation's quotas with their use, its private ranges and its egress\n"
                 "ceiling. With options, an operator sets those and leaves the others; 'none'\n"
                 "removes one.",
        .examples =
            "airlock org limits\n"
            "airlock org limits --org research --cpus 64 --memory 128g --storage none\n"
            "airlock org limits --org research --ceiling ceiling.json --private 10.2.0.0/16",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    json_auto_t *changes = json_object();
    json_auto_t *limits = NULL;
    struct error err = {0};
    if (!read_wishes(&wishes, changes, &err))
        return cli_misused(&syntax, err.text);
    if (!org_client_open(&client, &err) ||
        !org_call(&client, "GET", "/limits", NULL, NULL, &limits, &err) ||
        (json_object_size(changes) && !change_limits(&client, changes, &limits, &err)))
        return cli_fail(&err);
    if (json)
        output_json(limits);
    else
        print_limits(limits);
    return 0;
}
