#include "node/bases.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/trace.h"
#include "node/boot.h"
#include "node/layout.h"
#include "node/machine.h"
#include "node/machine_files.h"

#include <stdio.h>
#include <sys/stat.h>

struct base {
    char key[DIGEST_SIZE];
    size_t users;
    bool ready;
    struct machine_spec spec; /* once it is ready */
    struct boot *boot;        /* while someone is booting it */
    struct base *next;
};

/* One attempt to boot a base, shared by all who wait for it. */
struct boot {
    int done; /* an event */
    size_t users;
    struct error result;
};

static struct manifest manifest_for(const struct bases *bases, const struct machine_spec *spec)
{
    struct manifest manifest = bases->site->host;
    manifest.spec = spec_of_base(*spec);
    return manifest;
}

static void remove_files(struct bases *bases, const char *key)
{
    /* Moved away first, so that a crash leaves garbage and never half a base. */
    char garbage[ID_SIZE];
    id_new(garbage, MACHINE_ID_PREFIX);
    struct error err;
    if (renameat(bases->folder, key, bases->site->machines, garbage) == 0 &&
        !file_remove_tree(bases->site->machines, garbage, &err))
        log_warning("remove base %s: %s", key, err.text);
}

/* Those with start commands are counted apart, so that the bases of builds do not push them out. */
static void evict(struct bases *bases)
{
    size_t plain = 0, started = 0;
    for (struct base **link = &bases->first; *link;) {
        struct base *base = *link;
        size_t *kept = base->spec.startup[0] ? &started : &plain;
        if (base->users || (base->ready && *kept < BASES_MAX)) {
            ++*kept;
            link = &base->next;
            continue;
        }
        *link = base->next;
        remove_files(bases, base->key);
        free(base);
    }
}

static struct base *take(struct bases *bases, const char *key)
{
    HOLD(&bases->lock);
    struct base **link = &bases->first;
    while (*link && !text_equal((*link)->key, key))
        link = &(*link)->next;
    struct base *base = *link;
    if (base) {
        *link = base->next;
    } else {
        base = must_alloc(sizeof(*base));
        text_copy(base->key, sizeof(base->key), key);
    }
    base->next = bases->first;
    bases->first = base;
    base->users++;
    return base;
}

static void release(struct bases *bases, struct base *base)
{
    HOLD(&bases->lock);
    base->users--;
    evict(bases);
}

static bool open_saved(struct bases *bases, const char *key, int *folder, struct manifest *saved)
{
    struct error unreadable;
    return file_open(bases->folder, key, O_RDONLY | O_DIRECTORY, folder, &unreadable) &&
           manifest_read(*folder, saved, &unreadable);
}

static bool is_current(struct bases *bases, const char *key, struct machine_spec *spec)
{
    autoclose int folder = -1;
    struct manifest saved;
    if (!open_saved(bases, key, &folder, &saved))
        return false;
    *spec = saved.spec;
    struct manifest wanted = manifest_for(bases, spec);
    char wanted_key[DIGEST_SIZE];
    manifest_key(&wanted, wanted_key);
    return text_equal(key, wanted_key);
}

bool bases_open(struct bases *bases, struct site *site, struct blank_disks blanks,
                struct error *err)
{
    *bases = (struct bases){site, blanks, -1, PTHREAD_MUTEX_INITIALIZER};
    autonames struct names keys = {0};
    if (!folder_open(AT_FDCWD, BASES_FOLDER, PRIVATE_FOLDER, &bases->folder, err) ||
        !folder_list(bases->folder, &keys, err))
        return false;
    for (size_t i = 0; i < keys.count; i++) {
        struct base *base = take(bases, keys.name[i]);
        base->ready = is_current(bases, keys.name[i], &base->spec);
        release(bases, base);
    }
    return true;
}

void bases_close(struct bases *bases)
{
    while (bases->first) {
        struct base *base = bases->first;
        bases->first = base->next;
        free(base);
    }
    fd_drop(&bases->folder);
}

struct request {
    struct bases *bases;
    struct base *base;
    struct manifest manifest;
    bool spare_only;
    struct wait wait;
    const struct boot_listener *listener;
};

static bool make(const struct request *request, struct error *err)
{
    struct bases *bases = request->bases;
    const struct machine_spec *spec = &request->manifest.spec;
    int blank = spec->disk_mib < DISK_DEFAULT_MIB ? bases->blanks.smallest : bases->blanks.usual;
    const struct blob_supplier *supplier = &bases->site->supplier;
    if (supplier->supply && !supplier->supply(supplier->context, spec, request->wait, err))
        return fail_wrap(err, "fetch the template");
    int64_t started = clock_steady_ms();
    char id[ID_SIZE];
    remove_files(bases, request->base->key);
    if (!machine_make_base(bases->site, &request->manifest, blank, request->spare_only,
                           request->listener, id, request->wait, err))
        return err->kind != ERR_CAPACITY && fail_wrap(err, "boot the template");
    if (renameat(bases->site->machines, id, bases->folder, request->base->key) < 0) {
        error_set_errno(err, "store the booted template");
        machine_discard(bases->site, id);
        return false;
    }
    log_info("booted template %.12s with %u vCPU and %u MiB in %ld ms", spec->rootfs, spec->vcpus,
             spec->memory_mib, clock_steady_ms() - started);
    return true;
}

/* `*out` is NULL if the base is ready. */
static bool join_boot(const struct request *request, struct boot **out, bool *leads,
                      struct error *err)
{
    struct base *base = request->base;
    HOLD(&request->bases->lock);
    *leads = !base->ready && !base->boot;
    if (*leads) {
        int done = -1;
        if (!event_open(&done, err))
            return false;
        base->boot = must_alloc(sizeof(*base->boot));
        base->boot->done = done;
    }
    *out = base->boot;
    if (*out)
        (*out)->users++;
    return true;
}

static void lead_boot(const struct request *request, struct boot *boot)
{
    struct error result = {0};
    bool made = make(request, &result);
    HOLD(&request->bases->lock);
    boot->result = made ? (struct error){0} : result;
    request->base->ready = made;
    request->base->spec = request->manifest.spec;
    request->base->boot = NULL;
    event_raise(boot->done);
}

static struct error leave_boot(const struct request *request, struct boot *boot)
{
    HOLD(&request->bases->lock);
    struct error result = boot->result;
    if (--boot->users == 0) {
        close(boot->done);
        free(boot);
    }
    return result;
}

static bool await_ready(const struct request *request, struct error *err)
{
    SPAN("await the template's boot");
    for (;;) {
        struct boot *boot = NULL;
        bool leads = false;
        if (!join_boot(request, &boot, &leads, err))
            return false;
        if (!boot)
            return true;
        if (leads)
            lead_boot(request, boot);
        bool ended = leads || wait_fd(boot->done, POLLIN, request->wait, err);
        struct error result = leave_boot(request, boot);
        if (!ended)
            return false;
        /* These two were the leader's own circumstances, so a follower tries for itself. */
        bool personal = result.kind == ERR_CANCELED || result.kind == ERR_CAPACITY;
        if (result.kind != ERR_NONE && (leads || !personal)) {
            *err = result;
            return false;
        }
    }
}

bool bases_clone(struct bases *bases, const struct machine_spec *spec, bool spare_only,
                 char id[ID_SIZE], struct wait wait, struct error *err)
{
    struct request request = {bases, NULL, manifest_for(bases, spec), spare_only, wait};
    char key[DIGEST_SIZE];
    manifest_key(&request.manifest, key);
    request.base = take(bases, key);
    autoclose int folder = -1;
    bool cloned = await_ready(&request, err) &&
                  file_open(bases->folder, key, O_RDONLY | O_DIRECTORY, &folder, err) &&
                  machine_clone(bases->site, folder, spec->disk_mib, spare_only, id, wait, err);
    release(bases, request.base);
    return cloned;
}

bool bases_prepare(struct bases *bases, const struct machine_spec *spec,
                   const struct boot_listener *listener, struct wait wait, struct error *err)
{
    struct request request = {bases, NULL, manifest_for(bases, spec), false, wait, listener};
    char key[DIGEST_SIZE];
    manifest_key(&request.manifest, key);
    request.base = take(bases, key);
    bool ready = await_ready(&request, err);
    release(bases, request.base);
    return ready;
}

void bases_forget(struct bases *bases, const char *digest)
{
    HOLD(&bases->lock);
    for (struct base *base = bases->first; base; base = base->next)
        if (!base->users &&
            (text_equal(base->spec.rootfs, digest) || text_equal(base->spec.startup, digest)))
            base->ready = false;
    evict(bases);
}

static void list_ready(struct bases *bases, struct names *keys)
{
    HOLD(&bases->lock);
    for (const struct base *base = bases->first; base; base = base->next)
        if (base->ready)
            names_add(keys, base->key);
}

bool bases_have(struct bases *bases, const struct machine_spec *spec)
{
    struct manifest manifest = manifest_for(bases, spec);
    char key[DIGEST_SIZE];
    manifest_key(&manifest, key);
    autonames struct names keys = {0};
    list_ready(bases, &keys);
    return names_have(&keys, key);
}

static uint64_t space_taken(int folder)
{
    autonames struct names files = {0};
    struct error unreadable;
    IGNORE(folder_list(folder, &files, &unreadable));
    uint64_t size = 0;
    for (size_t i = 0; i < files.count; i++)
        size += machine_file_size(folder, files.name[i]);
    return size;
}

static void list_bases_of(struct bases *bases, const struct machine_spec *spec,
                          struct template_usage *out)
{
    HOLD(&bases->lock);
    for (const struct base *base = bases->first; base && out->base_count < BASES_MAX;
         base = base->next) {
        if (!base->ready || !text_equal(base->spec.rootfs, spec->rootfs) ||
            !text_equal(base->spec.startup, spec->startup))
            continue;
        struct base_info *info = &out->base[out->base_count++];
        info->spec = base->spec;
        text_copy(info->key, sizeof(info->key), base->key);
    }
}

void bases_describe(struct bases *bases, const struct machine_spec *spec,
                    struct template_usage *out)
{
    *out = (struct template_usage){0};
    autofree char *image = must_format(BLOBS_FOLDER "/%s", spec->rootfs);
    struct stat status;
    if (stat(image, &status) == 0)
        out->image_size = (uint64_t)status.st_size;
    list_bases_of(bases, spec, out);
    for (struct base_info *info = out->base; info < out->base + out->base_count; info++) {
        autoclose int folder = openat(bases->folder, info->key, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        info->size = folder < 0 ? 0 : space_taken(folder);
    }
}
