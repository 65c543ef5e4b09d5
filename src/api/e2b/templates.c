/* This server's templates, to read. A template's name is its id. */
#include "control/templates.h"
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "api/envd/envd.h"
#include "api/render.h"
#include "base/text.h"

/* Clients want a UUID, so it is the start of the digest of the release that `latest` names. */
static json_t *render_build_id(const struct template_status *status)
{
    const char *digest = status->variant[0].release.digest;
    for (size_t i = 0; i < status->variant_count; i++)
        if (text_equal(status->variant[i].release.tag, "latest"))
            digest = status->variant[i].release.digest;
    return json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", digest, digest + 8, digest + 12, digest + 16,
                        digest + 20);
}

static bool add_template(void *page, const struct template_status *status)
{
    const struct stored_template *template = &status->template;
    json_t *item =
        json_pack("{ss s[s] s[s] so ss ss sb}", "templateID", template->name, "names",
                  template->name, "aliases", template->name, "buildID", render_build_id(status),
                  "buildStatus", "ready", "envdVersion", ENVD_VERSION, "public", false);
    json_object_update_new(item,
                           json_pack("{si si si so so si}", "cpuCount", VCPUS_DEFAULT, "memoryMB",
                                     MEMORY_DEFAULT_MIB, "diskSizeMB", DISK_DEFAULT_MIB,
                                     "createdAt", render_time(template->created_at), "updatedAt",
                                     render_time(template->updated_at), "buildCount",
                                     (int)status->variant_count));
    /* Clients need these, of which there is no record. */
    json_object_update_new(item,
                           json_pack("{sn sn si}", "createdBy", "lastSpawnedAt", "spawnCount", 0));
    return e2b_page_add(page, template->name, item);
}

static bool respond_with_page(struct e2b_call *call, struct e2b_page *page)
{
    return control_list_templates(call->control, &call->caller, page->after, add_template, page,
                                  &call->problem.why.error) &&
           e2b_page_respond(call, page);
}

static bool list_all(struct e2b_call *call)
{
    autoe2bpage struct e2b_page page = {.limit = SIZE_MAX};
    return respond_with_page(call, &page);
}

static bool list_paged(struct e2b_call *call)
{
    autoe2bpage struct e2b_page page = {0};
    return e2b_page_open(call, "templates", &page) && respond_with_page(call, &page);
}

struct tag_search {
    const char *tag;
    bool found;
};

static bool find_tag(void *context, const struct template_status *status)
{
    struct tag_search *search = context;
    for (size_t i = 0; i < status->variant_count; i++)
        search->found |= text_equal(status->variant[i].release.tag, search->tag);
    return true;
}

static bool template_exists(struct e2b_call *call, const struct e2b_name *name, bool *out)
{
    if (!e2b_is_template(call, name->name, out))
        return false;
    if (!*out || !name->tag[0])
        return true;
    struct tag_search search = {text_equal(name->tag, E2B_DEFAULT_TAG) ? "latest" : name->tag};
    bool read = control_get_template(call->control, &call->caller, name->name, find_tag, &search,
                                     &call->problem.why.error);
    *out = search.found;
    return read;
}

static bool get_alias(struct e2b_call *call)
{
    struct e2b_name name;
    autonames struct names snapshots = {0};
    bool is_template = false;
    char id[ID_SIZE];
    if (!e2b_parse_name(call->name, &name, &call->problem) ||
        !e2b_find_snapshots(call, &name, &snapshots) || !template_exists(call, &name, &is_template))
        return false;
    if (!snapshots.count && !is_template)
        return reject(&call->problem, STATUS_NOT_FOUND, "template '%s' not found", call->name);
    if (snapshots.count)
        id_compact(snapshots.name[0], id);
    return e2b_respond(
        call, STATUS_OK,
        json_pack("{ss sb}", "templateID", snapshots.count ? id : name.name, "public", false));
}

const struct e2b_route e2b_template_routes[] = {
    {"GET", "/templates", list_all},
    {"GET", "/v2/templates", list_paged},
    {"GET", "/templates/aliases/{name}", get_alias},
    {0},
};
