#include "api/e2b/origin.h"

#include "api/e2b/objects.h"
#include "api/e2b/releases.h"
#include "base/text.h"
#include "control/checkpoints.h"
#include "control/templates.h"

struct search {
    const struct e2b_name *name;
    struct names *ids;
};

static bool add_if_fitting(void *context, const struct checkpoint *checkpoint)
{
    const struct search *search = context;
    if (checkpoint->state == CHECKPOINT_READY && e2b_name_fits(search->name, checkpoint))
        names_add(search->ids, checkpoint->id);
    return true;
}

bool e2b_find_snapshots(struct e2b_call *call, const struct e2b_name *name, struct names *ids)
{
    struct error *err = &call->problem.why.error;
    struct search search = {name, ids};
    autocheckpoint struct checkpoint checkpoint = {0};
    if (name->checkpoint_id[0])
        return control_get_checkpoint(call->control, &call->caller, "", name->checkpoint_id,
                                      &checkpoint, err)
                   ? add_if_fitting(&search, &checkpoint)
                   : err->kind == ERR_NOT_FOUND;
    autofree char *tagged = name->tag[0] ? must_format("%s:%s", name->name, name->tag) : NULL;
    const struct checkpoint_filter filter = {.name = tagged, .limit = INT64_MAX};
    return control_list_checkpoints(call->control, &call->caller, &filter, add_if_fitting, &search,
                                    err);
}

static bool visit_nothing(void *context, const struct template_status *status)
{
    (void)context, (void)status;
    return true;
}

bool e2b_is_template(struct e2b_call *call, const char *name, bool *out)
{
    struct error *err = &call->problem.why.error;
    *out = control_get_template(call->control, &call->caller, name, visit_nothing, NULL, err);
    return *out || err->kind == ERR_NOT_FOUND || err->kind == ERR_INVALID;
}

/* If the tag is the id of a release's build, sets `digest` to that release's. */
static bool find_built(struct e2b_call *call, const struct e2b_name *name, char digest[DIGEST_SIZE])
{
    autofree struct template_status *status = NULL;
    if (!id_valid(name->tag, ""))
        return true;
    if (!e2b_load_template(call, name->name, &status))
        return call->problem.why.error.kind == ERR_NOT_FOUND;
    for (size_t i = 0; !digest[0] && i < status->variant_count; i++) {
        const char *candidate = status->variant[i].release.digest;
        json_auto_t *id = e2b_release_id(call, name->name, candidate);
        if (text_equal(json_string_value(id), name->tag))
            text_copy(digest, DIGEST_SIZE, candidate);
    }
    return true;
}

static bool spell_reference(struct e2b_call *call, const struct e2b_name *name,
                            char out[TEMPLATE_REFERENCE_SIZE])
{
    char digest[DIGEST_SIZE] = "";
    if (!find_built(call, name, digest))
        return false;
    if (digest[0])
        return text_format(out, TEMPLATE_REFERENCE_SIZE, "%s@sha256:%s", name->name, digest);
    bool is_default = !name->tag[0] || text_equal(name->tag, E2B_DEFAULT_TAG);
    return text_format(out, TEMPLATE_REFERENCE_SIZE, "%s%s%s", name->name, is_default ? "" : ":",
                       is_default ? "" : name->tag);
}

bool e2b_resolve(struct e2b_call *call, const char *text, char out[TEMPLATE_REFERENCE_SIZE])
{
    struct e2b_name name;
    autonames struct names ids = {0};
    bool is_template = false;
    if (!e2b_parse_name(text, &name, &call->problem))
        return false;
    /* A template may be named by a hash, which looks like a snapshot's id. */
    if (name.checkpoint_id[0])
        return e2b_is_template(call, name.name, &is_template) &&
               (is_template ? spell_reference(call, &name, out)
                            : text_copy(out, TEMPLATE_REFERENCE_SIZE, name.checkpoint_id));
    if (!name.tag[0])
        text_copy(name.tag, sizeof(name.tag), E2B_DEFAULT_TAG);
    if (!e2b_find_snapshots(call, &name, &ids))
        return false;
    return ids.count ? text_copy(out, TEMPLATE_REFERENCE_SIZE, ids.name[0])
                     : spell_reference(call, &name, out);
}

bool e2b_resolve_template(struct e2b_call *call, const char *text,
                          char out[TEMPLATE_REFERENCE_SIZE])
{
    struct e2b_name name;
    autonames struct names ids = {0};
    if (!e2b_parse_name(text, &name, &call->problem) || !e2b_find_snapshots(call, &name, &ids))
        return false;
    return ids.count ? reject_unsupported(&call->problem, "a snapshot in a template's place here")
                     : spell_reference(call, &name, out);
}
