#include "control/templates.h"

#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/render.h"

static json_t *size_or_null(uint64_t size)
{
    return size ? json_integer((json_int_t)size) : json_null();
}

static json_t *render_variant(const struct template_variant *variant, const char *runtime)
{
    static const struct resources usual = {VCPUS_DEFAULT, MEMORY_DEFAULT_MIB, DISK_DEFAULT_MIB};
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
                     "resources", render_resources(&usual));
}

static json_t *render_template(const struct template_status *status)
{
    const struct stored_template *template = &status->template;
    json_t *variants = json_array();
    for (size_t i = 0; i < status->variant_count; i++)
        json_array_append_new(variants, render_variant(&status->variant[i], status->runtime));
    return json_pack("{ss sn so so so}", "name", template->name, "description", "created_at",
                     render_time(template->created_at), "updated_at",
                     render_time(template->updated_at), "variants", variants);
}

static bool add_template(void *page, const struct template_status *status)
{
    return page_add(page, status->template.name, render_template(status));
}

bool list_templates(struct call *call)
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

bool get_template(struct call *call)
{
    return control_get_template(call->control, &call->caller, call->template_name,
                                respond_with_template, call, &call->problem.why.error);
}
