#include "node/memory_copy.h"

#include "node/layout.h"
#include "node/machine_files.h"

#include <sys/mman.h>

static bool open_memfd(const char *name, int *out, struct error *err)
{
    *out = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return *out >= 0 || fail_errno(err, "create a memfd");
}

static bool seal(int fd, struct error *err)
{
    return fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 ||
           fail_errno(err, "seal the saved memory");
}

bool memory_copy_seal(struct memory_copy *copy, struct error *err)
{
    return seal(copy->outline, err) && (!copy->mib || seal(copy->fd, err));
}

static bool fill(struct memory_copy *copy, const struct memory_source *source, struct error *err)
{
    autoclose int base = -1;
    if (!file_open(source->folder, MEMORY_FILE, O_RDONLY, &base, err) ||
        (source->capture_id && !open_memfd("outline", &copy->outline, err)))
        return false;
    if (source->in_memory)
        return open_memfd("guest-memory", &copy->fd, err) && file_copy(base, copy->fd, err) &&
               (source->capture_id || seal(copy->fd, err));
    struct machine_path path = machine_path(copy->source_id, MERGED_FILE);
    return machine_copy_in(base, AT_FDCWD, path.text, JAIL_MAY_READ, err) &&
           file_open(AT_FDCWD, path.text, O_RDWR, &copy->fd, err);
}

static struct memory_copy *add(struct memory_copies *copies, uint32_t mib)
{
    struct memory_copy *copy = must_alloc(sizeof(*copy));
    *copy = (struct memory_copy){.fd = -1,
                                 .mib = mib,
                                 .next = copies->first,
                                 .fill_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .merge_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .outline = -1};
    copies->first = copy;
    return copy;
}

static void drop(struct memory_copies *copies, struct memory_copy *copy)
{
    struct memory_copy **link = &copies->first;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
    if (!copy->mib)
        unlink(machine_path(copy->source_id, MERGED_FILE).text);
    fd_drop(&copy->fd);
    fd_drop(&copy->outline);
    admission_release(copies->admission, copy->mib);
    free(copy);
}

static bool find_or_add(struct memory_copies *copies, const struct memory_source *source,
                        struct memory_copy **out, struct error *err)
{
    const char *source_id = source->capture_id ? source->capture_id : source->manifest->base_id;
    HOLD(&copies->lock);
    struct memory_copy *copy = copies->first;
    while (copy && !text_equal(copy->source_id, source_id))
        copy = copy->next;
    if (!copy) {
        uint32_t mib = source->in_memory ? source->manifest->spec.memory_mib : 0;
        if (!admission_reserve(copies->admission, mib, err))
            return false;
        copy = add(copies, mib);
        id_new(copy->id, "");
        text_copy(copy->source_id, sizeof(copy->source_id), source_id);
    }
    copy->users++;
    *out = copy;
    return true;
}

/* This takes a while, so it holds up only those who want the same copy. */
static bool fill_once(struct memory_copy *copy, const struct memory_source *source,
                      struct error *err)
{
    HOLD(&copy->fill_lock);
    if (copy->fd >= 0)
        return true;
    if (fill(copy, source, err)) {
        copy->worth_keeping =
            !source->capture_id && !text_starts(copy->source_id, OWN_BASE_ID_PREFIX);
        return true;
    }
    fd_drop(&copy->fd);
    fd_drop(&copy->outline);
    return fail_wrap(err, "load the saved memory");
}

bool memory_copy_take(struct memory_copies *copies, const struct memory_source *source,
                      struct memory_copy **out, struct error *err)
{
    struct memory_copy *copy = NULL;
    if (!find_or_add(copies, source, &copy, err))
        return false;
    if (!fill_once(copy, source, err)) {
        memory_copy_release(copies, copy);
        return false;
    }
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
        copy = add(copies, mib);
        text_copy(copy->id, sizeof(copy->id), id);
    }
    copy->users++;
    return copy;
}

static bool drop_idle(struct memory_copies *copies, const struct memory_copy *spared)
{
    bool dropped = false;
    for (struct memory_copy *copy = copies->first, *next = NULL; copy; copy = next) {
        next = copy->next;
        if (copy->users || copy == spared)
            continue;
        drop(copies, copy);
        dropped = true;
    }
    return dropped;
}

void memory_copy_release(struct memory_copies *copies, struct memory_copy *copy)
{
    HOLD(&copies->lock);
    if (!copy || --copy->users)
        return;
    if (copy->worth_keeping)
        drop_idle(copies, copy);
    else
        drop(copies, copy);
}

bool memory_copies_drop_idle(struct memory_copies *copies)
{
    HOLD(&copies->lock);
    return drop_idle(copies, NULL);
}
