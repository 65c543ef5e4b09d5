#include "api/e2b/origin.h"

#include "api/e2b/objects.h"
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

bool e2b_resolve(struct e2b_call *call, const char *text, char out[TEMPLATE_REFERENCE_SIZE])
{
    struct e2b_name name;
    autonames struct names ids = {0};
    if (!e2b_parse_name(text, &name, &call->problem))
        return false;
    if (name.checkpoint_id[0])
        return text_copy(out, TEMPLATE_REFERENCE_SIZE, name.checkpoint_id);
    if (!name.tag[0])
        text_copy(name.tag, sizeof(name.tag), E2B_DEFAULT_TAG);
    if (!e2b_find_snapshots(call, &name, &ids))
        return false;
    if (ids.count)
        return text_copy(out, TEMPLATE_REFERENCE_SIZE, ids.name[0]);
    bool is_default = text_equal(name.tag, E2B_DEFAULT_TAG);
    return text_format(out, TEMPLATE_REFERENCE_SIZE, "%s%s%s", name.name, is_default ? "" : ":",
                       is_default ? "" : name.tag);
}
