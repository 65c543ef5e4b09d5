#include "node/parts.h"

#include "base/fault.h"
#include "node/layout.h"
#include "node/machine_files.h"
#include "node/memories.h"

#include <stdio.h>

static const struct {
    const char *name;
    mode_t mode;
} part_files[PART_COUNT] = {
    [PART_MANIFEST] = {MANIFEST_FILE, 0600},   [PART_DISK] = {DISK_FILE, JAIL_MAY_WRITE},
    [PART_SNAPSHOT] = {SNAPSHOT_FILE, 0600},   [PART_UNFLUSHED] = {UNFLUSHED_FILE, 0600},
    [PART_DECISIONS] = {DECISIONS_FILE, 0600},
};

struct machine_parts machine_parts_none(void)
{
    struct machine_parts parts = {.memory = -1};
    for (size_t i = 0; i < PART_COUNT; i++)
        parts.fd[i] = -1;
    return parts;
}

void machine_parts_drop(struct machine_parts *parts)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        fd_drop(&parts->fd[i]);
    fd_drop(&parts->memory);
    names_free(&parts->blobs);
}

static void add_blob(struct names *digests, const char *digest)
{
    if (digest_valid(digest) && !names_have(digests, digest))
        names_add(digests, digest);
}

/* A boot takes its own node's modules, so only saved memory needs the old ones. */
static bool describe(int folder, struct machine_parts *parts, struct error *err)
{
    struct manifest manifest;
    bool readable = manifest_read(folder, &manifest, err);
    if (readable) {
        add_blob(&parts->blobs, manifest.spec.rootfs);
        add_blob(&parts->blobs, manifest.spec.startup);
    }
    if (!readable && err->kind != ERR_INVALID && err->sys != ENOENT)
        return false;
    if (parts->fd[PART_SNAPSHOT] < 0)
        return true;
    if (!readable || !memory_id_valid(manifest.base_id) || !file_exists(folder, MEMORY_FILE))
        return fail(err, ERR_UNUSABLE,
                    "the snapshot is damaged: one of its files is missing or unreadable");
    add_blob(&parts->blobs, manifest.modules);
    text_copy(parts->base_id, sizeof(parts->base_id), manifest.base_id);
    parts->shares_base = !text_starts(manifest.base_id, OWN_BASE_ID_PREFIX);
    parts->needs = manifest_traits(&manifest);
    return file_open(folder, MEMORY_FILE, O_RDONLY, &parts->memory, err);
}

bool machine_open_parts(int machines, const char *id, struct machine_parts *out, struct error *err)
{
    autoclose int folder = -1;
    if (!file_open(machines, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, &folder, err))
        return err->sys == ENOENT && fail(err, ERR_NOT_FOUND, "the files of %s are gone", id);
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!file_open(folder, part_files[i].name, O_RDONLY | O_NOFOLLOW, &out->fd[i], err) &&
            err->sys != ENOENT)
            return false;
    if (out->fd[PART_DISK] < 0)
        return fail(err, ERR_PRECONDITION, "its disk is damaged: the file is missing");
    return describe(folder, out, err);
}

static bool fill_folder(int folder, const char *base_id, const struct file_source *source,
                        struct error *err)
{
    autoparts struct machine_parts parts = machine_parts_none();
    unsigned present = 0;
    if (base_id[0] && !memory_share(base_id, folder, err))
        return false;
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!file_create(folder, part_files[i].name, part_files[i].mode, &parts.fd[i], err))
            return false;
    if (!source->fill(source->context, parts.fd, PART_COUNT, &present, err))
        return false;
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!(present >> i & 1 ? file_sync(parts.fd[i], err)
                               : file_remove_tree(folder, part_files[i].name, err)))
            return false;
    fault_point("receive.filled");
    return file_sync(folder, err);
}

bool machine_receive(int machines, const char *id, const char *base_id,
                     const struct file_source *source, struct error *err)
{
    if (!id_valid(id, MACHINE_ID_PREFIX))
        return fail(err, ERR_INVALID, "the machine id is malformed");
    /* No record names it, so after a crash the node's start discards it. */
    char draft[ID_SIZE];
    id_new(draft, MACHINE_ID_PREFIX);
    autoclose int folder = -1;
    if (folder_open(machines, draft, PRIVATE_FOLDER, &folder, err) &&
        fill_folder(folder, base_id, source, err) &&
        (renameat(machines, draft, machines, id) == 0 || fail_errno(err, "name %s", id)))
        return file_sync(machines, err);
    IGNORE(file_remove_tree(machines, draft, &(struct error){0}));
    return false;
}

static bool add_blobs_under(const char *path, struct names *digests, struct error *err)
{
    autoclose int parent = -1;
    autonames struct names entries = {0};
    if (!file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &parent, err) ||
        !folder_list(parent, &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++) {
        autoclose int folder = -1;
        struct manifest manifest;
        if (file_open(parent, entries.name[i], O_RDONLY | O_DIRECTORY, &folder, err) &&
            manifest_read(folder, &manifest, err)) {
            add_blob(digests, manifest.spec.rootfs);
            add_blob(digests, manifest.spec.startup);
            add_blob(digests, manifest.modules);
        } else if (err->sys && err->sys != ENOENT) {
            return false;
        }
    }
    return true;
}

/* In this order, since a base begins as a machine. */
bool machines_list_blobs(struct names *digests, struct error *err)
{
    return add_blobs_under(MACHINES_FOLDER, digests, err) &&
           add_blobs_under(BASES_FOLDER, digests, err);
}
