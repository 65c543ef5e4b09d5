#include "cli/request.h"

#include "base/text.h"
#include "cli/destination.h"

#include <inttypes.h>

static void set_resource(json_t *resources, const char *key, uint32_t amount)
{
    if (amount)
        json_object_set_new(resources, key, json_integer(amount));
}

json_t *request_resources(const struct shape_options *shape)
{
    json_t *resources = json_object();
    set_resource(resources, "vcpu", shape->vcpus);
    set_resource(resources, "memory_mib", shape->memory_mib);
    set_resource(resources, "disk_mib", shape->disk_mib);
    return resources;
}

bool request_add_labels(const struct arguments *labels, json_t *metadata, struct error *err)
{
    for (size_t i = 0; i < labels->count; i++) {
        autofree char *key = must_strdup(labels->item[i]);
        char *value = key;
        strsep(&value, "=");
        if (!*key || json_object_set_new(metadata, key, json_string(value ? value : "")) != 0)
            return fail(err, ERR_INVALID, "--label takes KEY=VALUE in UTF-8, not '%s'",
                        labels->item[i]);
    }
    return true;
}

bool request_add_profiles(const struct arguments *profiles, json_t *array, struct error *err)
{
    autonames struct names names = {0};
    if (!destinations_split(profiles, &names, err))
        return fail(err, ERR_INVALID, "--profile needs a name");
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(array, json_repaired_string(text_slice(names.name[i])));
    return true;
}

void request_set_seconds(json_t *request, const char *key, uint32_t seconds)
{
    if (seconds)
        json_object_set_new(request, key, json_sprintf("%" PRIu32 "s", seconds));
}

bool request_set_text(json_t *request, const char *key, const char *text, struct error *err)
{
    return !text || json_object_set_new(request, key, json_string(text)) == 0 ||
           fail(err, ERR_INVALID, "'%s' is not UTF-8", text);
}
