#include "control/templates.h"

#include "api/fields.h"
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/render.h"
#include "api/template_names.h"
#include "base/text.h"

static json_t *size_or_null(uint64_t size)
{
    return size ? json_integer((json_int_t)size) : json_null();
}

static json_t *render_variant(const struct template_variant *variant, const char *runtime)
{
    const struct template_usage *usage = &variant->usage;
    json_t *snapshots = json_array();
    uint64_t size = 0;
    for (const struct base_info *base = usage->base; base < usage->base + usage->base_count;
         base++) {
        size += base->size;
        json_array_append_new(snapshots,
                              json_pack("{sI sI so}", "vcpu", (json_int_t)base->spec.vcpus,
                                        "memory_mib", (json_int_t)base->spec.memory_mib,
                                        "snapshot_hash", json_sprintf("sha256:%s", base->key)));
    }
    return json_pack("{ss so ss ss so so sb so so so}", "reference", variant->reference,
                     "content_hash", json_sprintf("sha256:%s", variant->release.digest), "runtime",
                     runtime, "arch", "x86_64", "built_at",
                     render_time(variant->release.created_at), "artifact_size_bytes",
                     size_or_null(usage->image_size), "has_base_snapshot", usage->base_count > 0,
                     "base_snapshot_size_bytes", size_or_null(size), "snapshots", snapshots,
                     "resources", render_resources(&variant->resources));
}

static json_t *render_template(const struct template_status *status)
{
    const struct stored_template *template = &status->template;
    json_t *variants = json_array();
    for (size_t i = 0; i < status->variant_count; i++)
        json_array_append_new(variants, render_variant(&status->variant[i], status->runtime));
    return json_pack("{ss ss? so so so}", "name", template->name, "description",
                     status->description[0] ? status->description : NULL, "created_at",
                     render_time(template->created_at), "updated_at",
                     render_time(template->updated_at), "variants", variants);
}

static bool add_template(void *page, const struct template_status *status)
{
    return page_add(page, status->template.name, render_template(status));
}

static bool list_templates(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "templates", &page) &&
           control_list_templates(call->control, &call->caller, page.after, add_template, &page,
                                  &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool respond_with_template(void *call, const struct template_status *status)
{
    return call_respond(call, STATUS_OK, render_template(status));
}

static bool get_template(struct call *call)
{
    return control_get_template(call->control, &call->caller, call->template_reference,
                                respond_with_template, call, &call->problem.why.error);
}

/* To a create, a tag that leads nowhere is a failed precondition. Here it is what was asked for. */
static bool release_refused(struct call *call)
{
    if (text_equal(call->problem.why.reason, REASON_NO_RELEASE))
        call->problem.status = STATUS_NOT_FOUND;
    return false;
}

static bool get_release(struct call *call)
{
    json_t *release = NULL;
    if (!control_inspect_release(call->control, &call->caller, call->template_reference, &release,
                                 &call->problem.why))
        return release_refused(call);
    json_object_set_new(release, "digest",
                        json_sprintf("sha256:%s", json_text_at(release, "digest")));
    json_object_set_new(release, "created_at",
                        render_time(json_integer_value(json_object_get(release, "created_at"))));
    return call_respond(call, STATUS_OK, release);
}

static bool put_tag(struct call *call)
{
    static const char *const fields[] = {"target", NULL};
    struct problem *problem = &call->problem;
    json_auto_t *body = NULL;
    json_auto_t *tags = json_pack("[s]", call->tag);
    const char *target = NULL;
    char digest[DIGEST_SIZE];
    if (!call_read_json(call, &body) || !fields_only(body, "the body", fields, problem) ||
        !field_required_text(body, "target", &target, problem) ||
        !check_template_name_free(call->control, &call->caller, call->template_name, problem))
        return false;
    if (!control_tag_release(call->control, &call->caller, target, call->template_name, tags,
                             digest, &problem->why))
        return release_refused(call);
    return call_respond(call, STATUS_OK,
                        json_pack("{so so}", "reference",
                                  json_sprintf("%s:%s", call->template_name, call->tag),
                                  "content_hash", json_sprintf("sha256:%s", digest)));
}

static bool delete_template(struct call *call)
{
    if (!control_remove_template(call->control, &call->caller, call->template_reference,
                                 &call->problem.why))
        return release_refused(call);
    return call_respond_with_nothing(call);
}

static bool prune_templates(struct call *call)
{
    static const char *const fields[] = {"cache", NULL};
    json_auto_t *body = NULL;
    bool cache = false;
    struct pruning pruned = {0};
    return call_read_optional_json(call, &body) &&
           fields_only(body, "the body", fields, &call->problem) &&
           field_flag(body, "cache", &cache, &call->problem) &&
           control_prune_templates(call->control, &call->caller, cache, &pruned,
                                   &call->problem.why.error) &&
           call_respond(call, STATUS_OK,
                        json_pack("{sI sI sI}", "releases", (json_int_t)pruned.releases,
                                  "cache_entries", (json_int_t)pruned.cache_entries, "freed_bytes",
                                  (json_int_t)pruned.freed_bytes));
}

const struct route template_routes[] = {
    {"GET", "/v1/templates", NULL, list_templates},
    {"POST", "/v1/templates:prune", NULL, prune_templates, .role = ROLE_ADMINISTRATOR},
    {"GET", "/v1/templates/{template_reference}", NULL, get_template},
    {"DELETE", "/v1/templates/{template_reference}", NULL, delete_template},
    {"GET", "/v1/templates/{template_reference}/release", NULL, get_release},
    {"PUT", "/v1/templates/{template}/tags/{tag}", NULL, put_tag},
    {0},
};
