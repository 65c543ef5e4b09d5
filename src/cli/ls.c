#include "base/text.h"
#include "cli/cli.h"
#include "cli/listing.h"
#include "cli/sandboxes.h"

#include <ctype.h>

static json_t *make_row(const json_t *sandbox)
{
    const json_t *allocated = json_object_get(sandbox, "allocated");
    return json_pack("[ssssooo]", short_id(sandbox), reply_text(sandbox, "name"),
                     reply_text(sandbox, "state"), reply_text(sandbox, "template"),
                     cell_amount(allocated, "vcpu", ""),
                     cell_amount(allocated, "memory_mib", "MiB"), cell_age(sandbox, "created_at"));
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

/* Every command has --state DIR. Here it also filters, as people expect of a list. */
static bool names_a_folder(const char *value)
{
    autofree char *socket = must_format("%s/" CLI_LOCAL_SOCKET, value);
    return strchr(value, '/') || access(socket, F_OK) == 0 || errno == EACCES;
}

static void add_states(struct buf *states, const char *value)
{
    if (states->size)
        buf_append_text(states, ",");
    for (; *value; value++)
        if (!isspace((uint8_t)*value))
            buf_printf(states, "%c", tolower((uint8_t)*value));
}

int ls_main(int argc, char **argv)
{
    static const struct listing listing = {"ID,NAME,STATE,TEMPLATE,CPUS,MEMORY,CREATED", make_row,
                                           "id"};
    autoarguments struct arguments labels = {0}, states_or_folders = {0};
    struct listing_options format = {0};
    bool always_so = false;
    const struct cli_option options[] = {
        {"label", 'l', "KEY[=VALUE]", "list only those with this label", .list = &labels},
        {"state", 0, "STATE|DIR", "list only those in this state; or a server's state folder",
         .list = &states_or_folders},
        LISTING_OPTIONS(&format),
        {"all", 'a', NULL, NULL, .flag = &always_so},
    };
    const struct cli_syntax syntax = {
        .command = "ls",
        .about = "List sandboxes in every state, newest first.",
        .examples = "airlock ls\n"
                    "airlock ls --label job=42 --state paused,suspended\n"
                    "airlock rm $(airlock ls -q --state failed)",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    const char *folder = NULL;
    autobuf struct buf states = {0};
    for (size_t i = 0; i < states_or_folders.count; i++) {
        const char *value = states_or_folders.item[i];
        if (!value[strspn(value, " ,")])
            return cli_misused(&syntax, "--state is empty");
        if (names_a_folder(value))
            folder = value;
        else
            add_states(&states, value);
    }

    autoclient struct client client = {0};
    json_auto_t *sandboxes = json_array();
    struct error err = {0};
    if (!endpoint_find(folder, IF_ABSENT_FAIL, &client.endpoint, &err) ||
        !sandboxes_list(&client, states.size ? "state" : NULL, buf_text(&states), sandboxes, &err))
        return cli_fail(&err);
    for (size_t i = 0; i < labels.count; i++)
        keep_labelled(sandboxes, labels.item[i]);
    listing_print(&listing, &format, sandboxes);
    return 0;
}
