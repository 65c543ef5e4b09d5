#include "control/templates.h"

#include "base/text.h"
#include "control/internal.h"
#include "control/reach.h"
#include "control/template.h"

struct survey {
    struct template_status status;
    struct template_scout scout;
    struct stored_release release[TEMPLATE_VARIANTS_MAX];
    struct machine_spec spec[TEMPLATE_VARIANTS_MAX]; /* empty if this build cannot use it */
};

static bool read_records(struct control *control, const char *org_id, const char *from,
                         bool inclusive, struct survey *out, struct error *err)
{
    struct template_status *status = &out->status;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_find_template(&tx, org_id, from, inclusive, &status->template, err) ||
        !store_list_releases(&tx, org_id, status->template.name, TEMPLATE_VARIANTS_MAX,
                             out->release, &status->variant_count, err))
        return false;
    for (size_t i = 0; i < status->variant_count; i++) {
        automanifest struct manifest manifest = {0};
        bool usable = template_load(&tx, org_id, out->release[i].digest, &manifest, err);
        if (!usable && err->kind != ERR_PRECONDITION)
            return false;
        const struct resources shape = manifest_resources(&manifest, (struct resources){0});
        out->spec[i] = usable ? manifest_spec(&manifest, shape) : (struct machine_spec){0};
    }
    const struct release_key first = {org_id, status->template.name, out->release[0].digest};
    json_auto_t *provenance = NULL;
    int64_t created_at = 0;
    if (!store_get_provenance(&tx, first, &provenance, &created_at, err))
        return false;
    const char *description = json_text_at(provenance, "description");
    text_copy(status->description, sizeof(status->description), description ? description : "");
    return true;
}

static const struct template_status *describe(struct control *control, struct survey *survey)
{
    struct template_status *status = &survey->status;
    status->runtime = control->node ? control->node->info.runtime : survey->scout.runtime;
    for (size_t i = 0; i < status->variant_count; i++) {
        const struct stored_release *release = &survey->release[i];
        struct template_variant *variant = &status->variant[i];
        const struct machine_spec *spec = &survey->spec[i];
        *variant = (struct template_variant){
            *release, .resources = {spec->vcpus, spec->memory_mib, spec->disk_mib}};
        template_spell_reference(variant->reference, status->template.name, release->tag,
                                 release->digest);
        if (spec->rootfs[0])
            reach_template(control, &survey->scout, spec, &variant->usage);
        /* The worker that was asked may have no copy. */
        if (control->cluster && spec->rootfs[0] && !variant->usage.image_size)
            IGNORE(library_blob_size(&control->library, spec->rootfs, &variant->usage.image_size,
                                     &(struct error){0}));
    }
    return status;
}

bool control_list_templates(struct control *control, const struct caller *caller,
                            const char *after_name, template_visitor *visit, void *context,
                            struct error *err)
{
    autofree struct survey *survey = must_alloc(sizeof(*survey));
    char after[TEMPLATE_NAME_MAX + 1];
    text_copy(after, sizeof(after), after_name);
    while (read_records(control, caller->org_id, after, false, survey, err)) {
        if (!visit(context, describe(control, survey)))
            return true;
        text_copy(after, sizeof(after), survey->status.template.name);
    }
    return err->kind == ERR_NOT_FOUND;
}

bool control_get_template(struct control *control, const struct caller *caller, const char *name,
                          template_visitor *visit, void *context, struct error *err)
{
    if (!template_check_name(name, err))
        return false;
    autofree struct survey *survey = must_alloc(sizeof(*survey));
    bool found = read_records(control, caller->org_id, name, true, survey, err);
    if (!found && err->kind != ERR_NOT_FOUND)
        return false;
    if (!found || !text_equal(survey->status.template.name, name))
        return fail(err, ERR_NOT_FOUND, "there is no template named %s", name);
    visit(context, describe(control, survey));
    return true;
}
