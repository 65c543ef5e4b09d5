#include "base/text.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

#include <time.h>

static const char *const headings[] = {"ID",   "NAME",   "STATE",  "TEMPLATE",
                                       "CPUS", "MEMORY", "CREATED"};

static char *describe_age(const char *timestamp)
{
    static const struct {
        long seconds;
        const char *name;
    } units[] = {{86400, "day"}, {3600, "hour"}, {60, "minute"}, {1, "second"}};
    struct tm parts = {0};
    if (!strptime(timestamp, "%Y-%m-%dT%T", &parts))
        return must_strdup("-");
    long age = time(NULL) - timegm(&parts);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        long count = age / units[i].seconds;
        if (count > 0)
            return must_format("%ld %s%s ago", count, units[i].name, count == 1 ? "" : "s");
    }
    return must_strdup("just now");
}

static char *describe_amount(const json_t *sandbox, const char *key, const char *unit)
{
    json_int_t amount =
        json_integer_value(json_object_get(json_object_get(sandbox, "allocated"), key));
    return amount ? must_format("%" JSON_INTEGER_FORMAT "%s", amount, unit) : must_strdup("");
}

static void add_row(struct names *cells, const json_t *sandbox)
{
    autofree char *cpus = describe_amount(sandbox, "vcpu", "");
    autofree char *memory = describe_amount(sandbox, "memory_mib", "MiB");
    autofree char *age = describe_age(reply_text(sandbox, "created_at"));
    const char *row[COUNT_OF(headings)] = {
        sandbox_short_id(sandbox),
        reply_text(sandbox, "name"),
        reply_text(sandbox, "state"),
        reply_text(sandbox, "template"),
        cpus,
        memory,
        age,
    };
    for (size_t i = 0; i < COUNT_OF(row); i++)
        names_add(cells, *row[i] ? row[i] : "-");
}

static void print_table(const json_t *sandboxes)
{
    autonames struct names cells = {0};
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        names_add(&cells, headings[i]);
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        add_row(&cells, json_array_get(sandboxes, i));
    output_table(&cells, COUNT_OF(headings));
}

static bool has_label(const json_t *sandbox, const char *label)
{
    size_t size = strcspn(label, "=");
    const json_t *value = json_object_getn(json_object_get(sandbox, "metadata"), label, size);
    if (!value || !label[size])
        return value != NULL;
    autobuf struct buf text = {0};
    if (json_is_string(value))
        buf_append_text(&text, json_string_value(value));
    else
        json_append(&text, value);
    return text_equal(buf_text(&text), label + size + 1);
}

static void keep_labelled(json_t *sandboxes, const char *label)
{
    for (size_t i = json_array_size(sandboxes); i > 0; i--)
        if (!has_label(json_array_get(sandboxes, i - 1), label))
            json_array_remove(sandboxes, i - 1);
}

int ls_main(int argc, char **argv)
{
    autoarguments struct arguments labels = {0};
    const char *state = NULL;
    bool json = false, quiet = false, always_so = false;
    const struct cli_option options[] = {
        {"label", 'l', "KEY[=VALUE]", "list only those with this label", .list = &labels},
        {"json", 0, NULL, "print them in full, as a JSON array", .flag = &json},
        {"quiet", 'q', NULL, "print their ids only", .flag = &quiet},
        {"all", 'a', NULL, NULL, .flag = &always_so},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "ls",
        .about = "List sandboxes in every state, newest first.",
        .examples = "airlock ls\n"
                    "airlock rm $(airlock ls -q --label job=42)",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoclient struct client client = {0};
    json_auto_t *sandboxes = json_array();
    struct error err = {0};
    if (!endpoint_find(state, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_list(&client, NULL, sandboxes, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < labels.count; i++)
        keep_labelled(sandboxes, labels.item[i]);
    if (quiet)
        for (size_t i = 0; i < json_array_size(sandboxes); i++)
            output_line(reply_text(json_array_get(sandboxes, i), "id"));
    else if (json)
        output_json(sandboxes);
    else
        print_table(sandboxes);
    return 0;
}
