#include "control/pools.h"

#include "base/text.h"
#include "control/internal.h"
#include "control/template.h"

bool pools_open(struct control *control, uint32_t stock_size, struct pools **out, struct error *err)
{
    struct machine_spec spec = {
        .vcpus = VCPUS_DEFAULT, .memory_mib = MEMORY_DEFAULT_MIB, .disk_mib = DISK_DEFAULT_MIB};
    automanifest struct manifest stock = {0};
    autorollback struct transaction tx = {0};
    char digest[DIGEST_SIZE];
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_get_tag(&tx, control->default_org_id, "seed", "latest", digest, err) ||
        !template_load(&tx, control->default_org_id, digest, &stock, err))
        return false;
    store_rollback(&tx);
    text_copy(spec.rootfs, DIGEST_SIZE, stock.rootfs);
    control->node->op->set_pool(control->node, &spec, stock_size);
    *out = NULL;
    return true;
}

void pools_close(struct pools *pools)
{
    (void)pools;
}
