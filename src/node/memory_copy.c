#include "node/memory_copy.h"

#include "node/layout.h"

#include <sys/mman.h>

static bool make_sealed(int folder, int *out, struct error *err)
{
    autoclose int file = -1;
    autoclose int copy = memfd_create("guest-memory", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (copy < 0)
        return fail_errno(err, "create a memfd");
    if (!file_open(folder, MEMORY_FILE, O_RDONLY, &file, err) || !file_copy(file, copy, err))
        return fail_wrap(err, "load the template's memory");
    if (fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return fail_errno(err, "seal the template's memory");
    *out = fd_move(&copy);
    return true;
}

static struct memory_copy *add(struct memory_copies *copies, int fd, uint32_t mib)
{
    struct memory_copy *copy = must_alloc(sizeof(*copy));
    *copy = (struct memory_copy){.fd = fd, .mib = mib, .next = copies->first};
    copies->first = copy;
    return copy;
}

bool memory_copy_take(struct memory_copies *copies, const struct manifest *manifest, int folder,
                      struct memory_copy **out, struct error *err)
{
    HOLD(&copies->lock);
    struct memory_copy *copy = copies->first;
    while (copy && !text_equal(copy->base_id, manifest->base_id))
        copy = copy->next;
    if (!copy) {
        int fd = -1;
        uint32_t mib = manifest->spec.memory_mib;
        if (!admission_reserve(copies->admission, mib, err))
            return false;
        if (!make_sealed(folder, &fd, err)) {
            admission_release(copies->admission, mib);
            return false;
        }
        copy = add(copies, fd, mib);
        id_new(copy->id, "");
        text_copy(copy->base_id, sizeof(copy->base_id), manifest->base_id);
    }
    copy->users++;
    *out = copy;
    return true;
}

struct memory_copy *memory_copy_adopt(struct memory_copies *copies, const char *id, uint32_t mib)
{
    HOLD(&copies->lock);
    struct memory_copy *copy = copies->first;
    while (copy && !text_equal(copy->id, id))
        copy = copy->next;
    if (!copy) {
        admission_adopt(copies->admission, mib);
        copy = add(copies, -1, mib);
        text_copy(copy->id, sizeof(copy->id), id);
    }
    copy->users++;
    return copy;
}

static bool drop_idle(struct memory_copies *copies, const struct memory_copy *spared)
{
    bool dropped = false;
    for (struct memory_copy **link = &copies->first; *link;) {
        struct memory_copy *copy = *link;
        if (copy->users || copy == spared) {
            link = &copy->next;
            continue;
        }
        *link = copy->next;
        fd_drop(&copy->fd);
        admission_release(copies->admission, copy->mib);
        free(copy);
        dropped = true;
    }
    return dropped;
}

void memory_copy_release(struct memory_copies *copies, struct memory_copy *copy)
{
    HOLD(&copies->lock);
    if (copy && --copy->users == 0)
        drop_idle(copies, copy->fd >= 0 ? copy : NULL);
}

bool memory_copies_drop_idle(struct memory_copies *copies)
{
    HOLD(&copies->lock);
    return drop_idle(copies, NULL);
}
