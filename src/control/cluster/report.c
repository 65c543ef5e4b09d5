#include "control/cluster/report.h"

#include "node/traits.h"

enum {
    BLOBS_REPORTED_MAX = 256,
};

struct report_key report_key_of_blob(const char *digest)
{
    struct report_key key;
    text_format(key.text, sizeof(key.text), "%.*s", REPORT_KEY_DIGITS, digest);
    return key;
}

struct report_key report_key_of_spec(const struct machine_spec *spec)
{
    autofree char *text = must_format("%s %s %u %u %u", spec->rootfs, spec->startup, spec->vcpus,
                                      spec->memory_mib, spec->disk_mib);
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(text));
    return report_key_of_blob(digest);
}

static void put_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void add_pools(json_t *report, struct control *control)
{
    struct node *node = control->node;
    struct pool_list list;
    json_t *pools = json_object();
    uint64_t pooled_mib = 0;
    pools_in_force(control->pools, &list);
    for (const struct pool_status *pool = list.pool; pool < list.pool + list.count; pool++) {
        struct report_key key = report_key_of_spec(&pool->spec);
        if (pool->from_flag)
            put_number(report, "flag_pool", pool->setting.size);
        if (!pool->template_digest[0] || json_object_get(pools, key.text))
            continue;
        uint32_t ready = node->op->pool_ready(node, &pool->spec);
        put_number(pools, key.text, ready);
        pooled_mib += node_memory_needed_mib(node, ready, pool->spec.memory_mib);
    }
    json_object_set_new(report, "pools", pools);
    put_number(report, "pooled_mib", pooled_mib);
}

static void add_blobs(json_t *report, struct library *library)
{
    autonames struct names digests = {0};
    autobuf struct buf keys = {0};
    library_list_cached(library, &digests);
    for (size_t i = 0; i < MIN_OF(digests.count, (size_t)BLOBS_REPORTED_MAX); i++)
        buf_printf(&keys, "%s ", report_key_of_blob(digests.name[i]).text);
    json_object_set_new(report, "blobs", json_string(buf_text(&keys)));
}

json_t *report_make(struct control *control)
{
    struct node *node = control->node;
    const struct node_info *info = &node->info;
    struct node_usage usage = {0};
    node->op->usage(node, &usage);
    json_t *report = json_pack("{ss sb sb sb so}", "runtime", info->runtime, "pinned", info->pinned,
                               "emulated", info->emulated, "copies_memory", info->copies_memory,
                               "traits", traits_to_json(&info->traits));
    put_number(report, "overhead_mib", info->machine_overhead_mib);
    put_number(report, "capacity_mib", usage.memory_capacity_mib);
    put_number(report, "reserved_mib", usage.memory_reserved_mib);
    put_number(report, "pool_target", usage.pool_target);
    put_number(report, "pool_ready", usage.pool_ready);
    put_number(report, "pool_hits", usage.pool_hits);
    put_number(report, "pool_misses", usage.pool_misses);
    add_pools(report, control);
    add_blobs(report, &control->library);
    return report;
}

static int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

struct node_info report_node(const json_t *report)
{
    const char *runtime = json_text_at(report, "runtime");
    return (struct node_info){
        .runtime = runtime ? runtime : "",
        .pinned = json_is_true(json_object_get(report, "pinned")),
        .emulated = json_is_true(json_object_get(report, "emulated")),
        .machine_overhead_mib = (uint32_t)number_at(report, "overhead_mib"),
        .copies_memory = json_is_true(json_object_get(report, "copies_memory")),
        .traits = traits_from_json(json_object_get(report, "traits")),
    };
}

struct node_usage report_usage(const json_t *report)
{
    return (struct node_usage){.memory_capacity_mib = (uint64_t)number_at(report, "capacity_mib"),
                               .memory_reserved_mib = (uint64_t)number_at(report, "reserved_mib"),
                               .pool_target = (uint32_t)number_at(report, "pool_target"),
                               .pool_ready = (uint32_t)number_at(report, "pool_ready"),
                               .pool_hits = (uint64_t)number_at(report, "pool_hits"),
                               .pool_misses = (uint64_t)number_at(report, "pool_misses")};
}

int64_t report_free_mib(const json_t *report)
{
    return number_at(report, "capacity_mib") - number_at(report, "reserved_mib") +
           number_at(report, "pooled_mib");
}

uint32_t report_pool_ready(const json_t *report, const struct machine_spec *spec)
{
    return (uint32_t)number_at(json_object_get(report, "pools"), report_key_of_spec(spec).text);
}

uint32_t report_flag_pool(const json_t *report)
{
    return (uint32_t)number_at(report, "flag_pool");
}

bool report_has_blob(const json_t *report, const char *digest)
{
    const char *keys = json_text_at(report, "blobs");
    return keys && digest[0] && strstr(keys, report_key_of_blob(digest).text);
}
