#include "base/log.h"
#include "base/text.h"
#include "control/teams/internal.h"

bool control_find_org(struct control *control, const struct principal *who, const char *reference,
                      struct org *out, struct error *err)
{
    char folded[ORG_NAME_MAX + 1];
    name_fold(reference, folded, sizeof(folded));
    if (text_equal(folded, who->org.id) || text_equal(folded, who->org.name)) {
        *out = who->org;
        return true;
    }
    if (who->caller.role != ROLE_OPERATOR)
        return fail(err, ERR_NOT_FOUND, "no such organisation");
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_org(&tx, folded, out, err);
}

bool control_list_orgs(struct control *control, const struct principal *who, struct span span,
                       org_visitor *visit, void *context, struct error *err)
{
    if (who->caller.role != ROLE_OPERATOR) {
        visit(context, &who->org);
        return true;
    }
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_orgs(&tx, span, visit, context, err);
}

bool control_create_org(struct control *control, struct deed *deed, const char *name,
                        struct org *out, struct refusal *why)
{
    struct error *err = &why->error;
    char folded[ORG_NAME_MAX + 1], id[ID_SIZE];
    autorollback struct transaction tx = {0};
    if (!org_name_parse(name, folded, why) ||
        !store_begin(control->store, ACCESS_PROMISE, &tx, err))
        return false;
    text_copy(deed->entry.detail, AUDIT_DETAIL_SIZE, folded);
    if (store_get_org(&tx, folded, out, err))
        return refuse(why, ERR_CONFLICT, REASON_NAME_TAKEN, "there is already an organisation %s",
                      folded);
    if (err->kind != ERR_NOT_FOUND || !store_ensure_org(&tx, folded, id, err) ||
        !store_share_stock(&tx, control->default_org_id, id, err) ||
        !store_get_org(&tx, id, out, err))
        return false;
    deed_add_target(deed, id);
    return deed_commit(&tx, deed, deed->who.org.id, SHELF_ACCOUNTS, err);
}

bool control_revise_org(struct control *control, struct deed *deed, const struct org *org,
                        struct error *err)
{
    text_format(deed->entry.detail, AUDIT_DETAIL_SIZE, "%s, rate limit %u", org->name,
                org->rate_limit);
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) &&
           store_set_rate_limit(&tx, org, err) &&
           deed_commit(&tx, deed, org->id, SHELF_ACCOUNTS, err);
}

bool control_delete_org(struct control *control, struct deed *deed, const struct org *org,
                        struct refusal *why)
{
    struct error *err = &why->error;
    const char *belongings = NULL;
    uint64_t freed = 0;
    if (text_equal(org->id, control->default_org_id))
        return fail(err, ERR_CONFLICT, "the default organisation cannot be deleted");
    text_copy(deed->entry.detail, AUDIT_DETAIL_SIZE, org->name);
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_find_belongings(&tx, org->id, &belongings, err))
        return false;
    if (belongings)
        return refuse(why, ERR_PRECONDITION, REASON_ORG_IN_USE, "the organisation %s still has %s",
                      org->name, belongings);
    /* Nobody could read its own log any more. */
    if (!store_delete_org(&tx, org->id, err) ||
        !deed_commit(&tx, deed, control->default_org_id, SHELF_ACCOUNTS, err))
        return false;
    if (!collect_garbage(control, true, &freed, err))
        log_warning("remove the files of %s, which will be tried again: %s", org->name, err->text);
    return true;
}
