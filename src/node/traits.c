#include "node/traits.h"

bool traits_fit(const struct host_traits *saved, const struct host_traits *host)
{
    return text_equal(saved->runtime, host->runtime) &&
           text_equal(saved->snapshot_format, host->snapshot_format) &&
           text_equal(saved->cpu, host->cpu) &&
           host_features_cover(host->cpu_features, saved->cpu_features);
}

json_t *traits_to_json(const struct host_traits *traits)
{
    return json_pack("{ss ss so ss}", "runtime", traits->runtime, "snapshot_format",
                     traits->snapshot_format, "cpu", json_repaired_string(text_slice(traits->cpu)),
                     "cpu_features", traits->cpu_features);
}

static void take(char out[HOST_TEXT_SIZE], const json_t *object, const char *key)
{
    const char *text = json_text_at(object, key);
    text_copy(out, HOST_TEXT_SIZE, text ? text : "");
}

struct host_traits traits_from_json(const json_t *object)
{
    struct host_traits traits;
    take(traits.runtime, object, "runtime");
    take(traits.snapshot_format, object, "snapshot_format");
    take(traits.cpu, object, "cpu");
    take(traits.cpu_features, object, "cpu_features");
    return traits;
}
