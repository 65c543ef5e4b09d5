/* A template's builds, each with the tags that lead to it now. */
#include "api/e2b/page.h"
#include "api/e2b/releases.h"
#include "api/e2b/requests.h"
#include "api/render.h"
#include "base/text.h"

struct listing {
    struct e2b_page *page;
    const struct template_status *template; /* NULL until a build has succeeded */
    const char *statuses, *tags;            /* joined by commas; NULL for any */
    bool any;
};

static bool is_listed(const char *list, const char *word)
{
    autofree char *padded = must_format(",%s,", list);
    autofree char *wanted = must_format(",%s,", word);
    return strstr(padded, wanted) != NULL;
}

static struct resources planned_resources(const json_t *plan)
{
    const json_t *given = json_object_get(plan, "resources");
    return (struct resources){(uint32_t)json_integer_value(json_object_get(given, "vcpu")),
                              (uint32_t)json_integer_value(json_object_get(given, "memory_mib")),
                              (uint32_t)json_integer_value(json_object_get(given, "disk_mib"))};
}

static bool add_if_fitting(void *context, const struct build *build)
{
    struct listing *listing = context;
    const char *status = e2b_build_status(build->state);
    struct resources resources = planned_resources(build->plan);
    json_auto_t *tags = json_array();
    bool has_wanted_tag = !listing->tags;
    listing->any = true;
    for (size_t i = 0; listing->template && i < listing->template->variant_count; i++) {
        const struct template_variant *variant = &listing->template->variant[i];
        const char *tag = variant->release.tag;
        if (!text_equal(variant->release.digest, build->digest))
            continue;
        resources = variant->resources;
        if (!tag[0])
            continue;
        json_array_append_new(tags, json_string(e2b_tag_from_ours(tag)));
        has_wanted_tag = has_wanted_tag || is_listed(listing->tags, tag) ||
                         is_listed(listing->tags, e2b_tag_from_ours(tag));
    }
    if (!has_wanted_tag || (listing->statuses && !is_listed(listing->statuses, status)))
        return true;
    int64_t updated_at = MAX_OF(build->created_at, MAX_OF(build->started_at, build->completed_at));
    json_t *item =
        json_pack("{ss ss sO so so so*}", "buildID", build->id, "status", status, "tags", tags,
                  "createdAt", render_time(build->created_at), "updatedAt", render_time(updated_at),
                  "finishedAt", build->completed_at ? render_time(build->completed_at) : NULL);
    json_object_update_new(item, e2b_render_size(resources));
    return e2b_page_add(listing->page, build->id, item);
}

static bool list_builds(struct e2b_call *call)
{
    struct error *err = &call->problem.why.error;
    autoe2bpage struct e2b_page page = {0};
    autofree struct template_status *template = NULL;
    struct e2b_name name;
    if (!e2b_page_open(call, "builds", &page) ||
        !e2b_parse_name(call->name, &name, &call->problem) ||
        (!e2b_load_template(call, name.name, &template) && err->kind != ERR_NOT_FOUND))
        return false;
    struct listing listing = {&page, template, e2b_query(call, "statuses"),
                              e2b_query(call, "tags")};
    if (!control_list_builds(call->control, &call->caller, name.name, page.after, INT32_MAX,
                             add_if_fitting, &listing, err))
        return false;
    return template || listing.any ? e2b_page_respond(call, &page)
                                   : fail(err, ERR_NOT_FOUND, "template '%s' not found", name.name);
}

const struct e2b_route e2b_build_list_routes[] = {
    {"GET", "/templates/{name}/builds", list_builds},
    {0},
};
