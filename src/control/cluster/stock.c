#include "control/cluster/stock.h"

#include "store/sharing.h"
#include "store/templates.h"

/* One that was seen and has been pruned since would only be garbage. */
static bool find_if_wanted(struct control *control, const char *digest, bool *wanted,
                           struct error *err)
{
    json_auto_t *release = NULL;
    bool seen = false;
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_has_seen_stock(&tx, digest, &seen, err))
        return false;
    *wanted = !seen || store_get_manifest(&tx, control->default_org_id, digest, &release, err);
    return *wanted || err->kind == ERR_NOT_FOUND;
}

static bool register_if_new(struct control *control, const char *digest, struct slice manifest,
                            struct error *err)
{
    automanifest struct manifest stock = {0};
    bool seen = false;
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_PROMISE, &tx, err) &&
           store_has_seen_stock(&tx, digest, &seen, err) &&
           (seen || (store_see_stock(&tx, digest, err) &&
                     template_register_stock(&tx, control->default_org_id, manifest, &stock, err) &&
                     store_notify(&tx, TOPIC_POOLS, "", err) && store_commit(&tx, err)));
}

bool stock_offer(struct control *control, struct slice manifest, struct error *err)
{
    char digest[DIGEST_SIZE];
    json_auto_t *object = NULL;
    if (!json_parse(manifest, &object, err))
        return false;
    const char *rootfs = json_text_at(object, "rootfs");
    if (!rootfs || !digest_valid(rootfs))
        return fail(err, ERR_PRECONDITION, "the stock template names no root filesystem");
    digest_bytes(digest, manifest);
    text_copy(control->library.stock_rootfs, DIGEST_SIZE, rootfs);

    bool wanted = false;
    autoloan struct loan loan = {0};
    loan_begin(&control->library, &loan);
    return (find_if_wanted(control, digest, &wanted, err) &&
            (!wanted || (loan_share(&loan, rootfs, err) &&
                         register_if_new(control, digest, manifest, err)))) ||
           fail_wrap(err, "share the stock template");
}
