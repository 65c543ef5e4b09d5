/*
 * A line with a gateway's configuration, then lines with an authority and a path. Its bounds have
 * a canonical form that is stable, and nothing passes that the policy or the ceiling refuses.
 */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/config.h"
#include "gateway/dialler/reach.h"

static void check_target(const struct config *config, const struct target *target, const char *path)
{
    const struct bounds *bounds = &config->bounds;
    const struct judgement own = policy_judge_request(&config->policy, target, "GET", path);
    const struct judgement ceiling = policy_judge_request(&bounds->ceiling, target, "GET", path);
    const struct judgement verdict =
        bounds_judge_request(bounds, &config->policy, target, "GET", path);
    bounds_judge_resolved(bounds, &config->policy, target, &target->address);
    bounds_judge_resolved(bounds, &config->policy, target, NULL);
    if (verdict.allowed != (own.allowed && (ceiling.allowed || !bounds->has_ceiling)) ||
        (verdict.allowed && (verdict.by_name != config_judge(config, target).by_name ||
                             !bounds_keep(bounds, bounds, target))))
        abort();
}

static void check_request(const struct config *config, const char *authority, const char *path)
{
    static const struct dialler_options no_options;
    struct host host;
    uint16_t port = 0;
    if (!host_parse_authority(text_slice(authority), &host, &port))
        return;
    struct target target = {.has_address = true, .address = host.address, .port = port};
    if (!host.is_address)
        text_copy(target.name, HOST_SIZE, host.text);
    else if (address_is_platform(&host.address) &&
             !reach_blocked(&no_options, &config->bounds.ranges, NULL, &host.address))
        abort();
    bounds_judge_fetch(&config->bounds, &host, port, path, NULL);
    for (target.carrier = CARRIER_OPAQUE; target.carrier <= CARRIER_HTTP; target.carrier++)
        check_target(config, &target, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, size);
    char *rest = text;
    autoconfig struct config *config = NULL;
    autobounds struct bounds again = {0};
    struct error err = {0};
    if (!config_parse(text_slice(strsep(&rest, "\n")), -1, -1, NULL, &config, &err)) {
        if (err.kind != ERR_INVALID || !utf8_valid(text_slice(err.text)))
            abort();
        return 0;
    }
    if (!bounds_parse(config->bounds.json, &again, NULL, &err) ||
        (again.json != config->bounds.json && !json_equal(again.json, config->bounds.json)))
        abort();
    while (rest) {
        const char *authority = strsep(&rest, " ");
        check_request(config, authority, rest ? strsep(&rest, "\n") : "/");
    }
    return 0;
}
