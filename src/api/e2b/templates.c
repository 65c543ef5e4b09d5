/* This server's templates. A template's name is its id. */
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "api/e2b/page.h"
#include "api/e2b/releases.h"
#include "api/render.h"
#include "base/text.h"
#include "control/checkpoints.h"

enum {
    BUILDS_COUNTED_MAX = 1000
};

static const struct template_variant *default_variant(const struct template_status *status)
{
    return e2b_tagged(status, e2b_tag_to_ours(E2B_DEFAULT_TAG));
}

struct history {
    int count;
    const char *status; /* of the newest that is for the default tag, or NULL */
};

static bool add_to_history(void *context, const struct build *build)
{
    struct history *history = context;
    history->count++;
    if (!history->status && e2b_has_tag(build->tags, e2b_tag_to_ours(E2B_DEFAULT_TAG)))
        history->status = e2b_build_status(build->state);
    return true;
}

/* What both versions of the object have. */
static bool render_template(struct e2b_call *call, const struct template_status *status,
                            json_t **out)
{
    const struct stored_template *template = &status->template;
    struct history history = {0};
    if (!control_list_builds(call->control, &call->caller, template->name, "", BUILDS_COUNTED_MAX,
                             add_to_history, &history, &call->problem.why.error))
        return false;
    bool is_stock = template_is_stock(template->name);
    *out = json_pack(
        "{ss s[s] ss* sb sb so so si ss}", "templateID", template->name, "names", template->name,
        "description", status->description[0] ? status->description : NULL, "public", false,
        "isDefault", is_stock, "createdAt", render_time(template->created_at), "updatedAt",
        render_time(template->updated_at), "buildCount", MAX_OF(history.count, 1), "buildStatus",
        history.status ? history.status : e2b_build_status(BUILD_SUCCEEDED));
    /* Clients need these, of which there is no record. */
    json_object_update_new(*out,
                           json_pack("{sn sn si}", "createdBy", "lastSpawnedAt", "spawnCount", 0));
    return true;
}

static json_t *render_variant(struct e2b_call *call, const struct template_status *status,
                              const struct template_variant *variant)
{
    json_t *object = e2b_render_size(variant->resources);
    json_object_set_new(object, "buildID",
                        e2b_release_id(call, status->template.name, variant->release.digest));
    return object;
}

struct listing {
    struct e2b_call *call;
    struct e2b_page *page;
    bool failed;
};

static bool add_template(void *context, const struct template_status *status)
{
    struct listing *listing = context;
    const struct template_variant *variant = default_variant(status);
    json_t *item = NULL;
    listing->failed = !render_template(listing->call, status, &item);
    if (listing->failed)
        return false;
    json_object_set(item, "aliases", json_object_get(item, "names"));
    json_object_update_new(
        item, render_variant(listing->call, status, variant ? variant : status->variant));
    return e2b_page_add(listing->page, status->template.name, item);
}

static bool respond_with_page(struct e2b_call *call, struct e2b_page *page)
{
    struct listing listing = {call, page};
    return control_list_templates(call->control, &call->caller, page->after, add_template, &listing,
                                  &call->problem.why.error) &&
           !listing.failed && e2b_page_respond(call, page);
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

static bool load_named(struct e2b_call *call, struct template_status **out)
{
    struct e2b_name name;
    return e2b_parse_name(call->name, &name, &call->problem) &&
           e2b_load_template(call, name.name, out);
}

static bool get_template(struct e2b_call *call)
{
    autofree struct template_status *status = NULL;
    json_t *object = NULL;
    if (!load_named(call, &status) || !render_template(call, status, &object))
        return false;
    const struct template_variant *variant = default_variant(status);
    if (variant) {
        json_auto_t *made = render_time(variant->release.created_at);
        json_t *build = json_pack("{ss sO sO sO}", "status", e2b_build_status(BUILD_SUCCEEDED),
                                  "createdAt", made, "updatedAt", made, "finishedAt", made);
        json_object_update_new(build, render_variant(call, status, variant));
        json_object_set_new(object, "defaultBuild", build);
    }
    return e2b_respond(call, STATUS_OK, object);
}

static bool update_template(struct e2b_call *call)
{
    autofree struct template_status *status = NULL;
    json_auto_t *body = NULL;
    bool is_public = false;
    if (!e2b_read_json(call, &body) || !field_flag(body, "public", &is_public, &call->problem) ||
        !load_named(call, &status))
        return false;
    return is_public
               ? reject_unsupported(&call->problem, "publishing a template to other organisations")
               : e2b_respond(call, STATUS_OK, json_pack("{s[s]}", "names", status->template.name));
}

static bool get_alias(struct e2b_call *call)
{
    char reference[TEMPLATE_REFERENCE_SIZE], id[ID_SIZE];
    autonames struct names snapshots = {0};
    autofree struct template_status *status = NULL;
    json_auto_t *release = NULL;
    struct e2b_name name;
    if (!e2b_parse_name(call->name, &name, &call->problem) ||
        !e2b_find_snapshots(call, &name, &snapshots))
        return false;
    if (snapshots.count)
        id_compact(snapshots.name[0], id);
    else if (!e2b_load_template(call, name.name, &status) ||
             (name.tag[0] && (!e2b_resolve_template(call, call->name, reference) ||
                              !control_inspect_release(call->control, &call->caller, reference,
                                                       &release, &call->problem.why))))
        return false;
    return e2b_respond(
        call, STATUS_OK,
        json_pack("{ss sb}", "templateID", snapshots.count ? id : name.name, "public", false));
}

/* With a tag, only that. */
static bool remove_template(struct e2b_call *call, const struct e2b_name *name)
{
    autofree struct template_status *status = NULL;
    autofree char *reference =
        must_format("%s%s%s", name->name, name->tag[0] ? ":" : "", e2b_tag_to_ours(name->tag));
    return e2b_load_template(call, name->name, &status) &&
           control_remove_template(call->control, &call->caller, reference, &call->problem.why);
}

static bool delete_named(struct e2b_call *call)
{
    struct error *err = &call->problem.why.error;
    autonames struct names ids = {0};
    struct e2b_name name;
    if (!e2b_parse_name(call->name, &name, &call->problem) ||
        !e2b_find_snapshots(call, &name, &ids))
        return false;
    for (size_t i = 0; i < ids.count; i++)
        if (!control_delete_checkpoint(call->control, &call->caller, "", ids.name[i], err) &&
            err->kind != ERR_NOT_FOUND)
            return false;
    return (ids.count || remove_template(call, &name)) &&
           e2b_respond(call, STATUS_NO_CONTENT, NULL);
}

const struct e2b_route e2b_template_routes[] = {
    {"GET", "/templates", list_all},
    {"GET", "/v2/templates", list_paged},
    {"GET", "/templates/aliases/{name}", get_alias},
    {"GET", "/v2/templates/{name}", get_template},
    {"PATCH", "/templates/{name}", update_template},
    {"PATCH", "/v2/templates/{name}", update_template},
    {"DELETE", "/templates/{name}", delete_named},
    /* Older clients do not encode the slash in a snapshot's id. */
    {"DELETE", "/templates/{team}/{name}", delete_named},
    {0},
};
