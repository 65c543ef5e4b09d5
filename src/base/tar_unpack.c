#include "base/file.h"
#include "base/tar.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    IMPLIED_FOLDER_MODE = 0755,
    /* The kernel gives up on a path with ".." when any rename happens meanwhile. */
    RESOLVE_TRIES = 64,
};

/* A new folder gets its exact mode and time once the archive has left it. */
struct new_folder {
    char *path;
    mode_t mode;
    struct timespec modified;
    struct new_folder *outer;
};

struct unpacker {
    const struct tar_unpacking *unpacking;
    struct archive *archive;
    struct new_folder *innermost;
    struct error *err;
    bool read_failed; /* and `err` says why */
    bool read_all;
    bool in_header;
    size_t header_size; /* of the pieces that were read for it */
};

/* Paths here are relative and clean: "." or "./a/b". */
struct place {
    char *folder_path;
    const char *name;
    int folder;
};

#define autoplace __attribute__((cleanup(place_free)))

static void place_free(struct place *place)
{
    free(place->folder_path);
    fd_drop(&place->folder);
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct unpacker *unpacker = context;
    const struct tar_unpacking *unpacking = unpacker->unpacking;
    struct slice piece = {0};
    if (unpacker->in_header && unpacker->header_size > TAR_HEADER_MAX_SIZE)
        unpacker->read_failed =
            !fail(unpacker->err, ERR_INVALID, "a header in the archive is larger than %d bytes",
                  TAR_HEADER_MAX_SIZE);
    if (!unpacker->read_all && !unpacker->read_failed)
        unpacker->read_failed = !unpacking->read(unpacking->context, &piece, unpacker->err);
    unpacker->read_all = !piece.size;
    unpacker->header_size += piece.size;
    *data = piece.data;
    return unpacker->read_failed ? -1 : (la_ssize_t)piece.size;
}

static bool malformed(const struct unpacker *unpacker)
{
    const char *reason = archive_error_string(unpacker->archive);
    return !unpacker->read_failed &&
           fail(unpacker->err, ERR_INVALID, "cannot read the tar archive: %s",
                reason ? reason : "damaged");
}

static bool cannot_unpack(const struct unpacker *unpacker, const char *path)
{
    if (errno == EXDEV)
        return fail(unpacker->err, ERR_INVALID,
                    "cannot unpack %s: a link on its way leads out of the folder", path);
    return fail_errno(unpacker->err, "cannot unpack %s", path);
}

/* As tar does, it takes an absolute name for a relative one. */
static bool clean_name(const char *name, char **out, struct error *err)
{
    if (!name || strlen(name) >= PATH_MAX)
        return fail(err, ERR_INVALID, "a name in the archive is missing or too long");
    autobuf struct buf path = {0};
    buf_append_text(&path, ".");
    autofree char *parts = must_strdup(name);
    for (char *rest = parts, *part = NULL; (part = strsep(&rest, "/"));) {
        if (text_equal(part, ".."))
            return fail(err, ERR_INVALID, "cannot unpack %s: its name has \"..\"", name);
        if (part[0] && !text_equal(part, "."))
            buf_printf(&path, "/%s", part);
    }
    *out = must_strdup(buf_text(&path));
    return true;
}

/* Every folder is reached through here, where the kernel refuses any way that leads out. */
static int open_beneath(const struct unpacker *unpacker, const char *path, int flags)
{
    struct open_how how = {.flags = (uint64_t)(flags | O_DIRECTORY | O_CLOEXEC),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    for (int tries = 1;; tries++) {
        int fd = (int)syscall(SYS_openat2, unpacker->unpacking->folder, path, &how, sizeof(how));
        if (fd >= 0 || errno != EAGAIN || tries == RESOLVE_TRIES)
            return fd;
    }
}

/* With `make`, an archive need not list a folder before its files. Sets errno. */
static bool find_place(const struct unpacker *unpacker, const char *path, bool make,
                       struct place *out)
{
    const char *slash = strrchr(path, '/');
    errno = EISDIR;
    if (!slash)
        return false;
    out->name = slash + 1;
    out->folder_path = must_strndup(path, (size_t)(slash - path));
    out->folder = open_beneath(unpacker, out->folder_path, O_PATH);
    if (out->folder >= 0 || errno != ENOENT || !make)
        return out->folder >= 0;
    autoplace struct place outer = {.folder = -1};
    /* Another upload may be making the same folder. */
    if (find_place(unpacker, out->folder_path, true, &outer) &&
        (mkdirat(outer.folder, outer.name, IMPLIED_FOLDER_MODE) == 0 || errno == EEXIST))
        out->folder = open_beneath(unpacker, out->folder_path, O_PATH);
    return out->folder >= 0;
}

static mode_t mode_of(const struct unpacker *unpacker, struct archive_entry *entry)
{
    return archive_entry_perm(entry) & unpacker->unpacking->modes & ACCESSPERMS;
}

static struct timespec time_of(struct archive_entry *entry)
{
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* Some filesystems have neither, and the contents are still worth having. */
static void set_mode_and_time(int fd, mode_t mode, struct timespec modified)
{
    fchmod(fd, mode);
    futimens(fd, (const struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified});
}

/* Finishes the new folders that `path` is not in. Those that remain are nested, and so few. */
static void leave_folders(struct unpacker *unpacker, const char *path)
{
    for (struct new_folder *folder = NULL; (folder = unpacker->innermost);) {
        if (text_starts(path, folder->path) && path[strlen(folder->path)] == '/')
            return;
        autoclose int fd = open_beneath(unpacker, folder->path, O_RDONLY);
        if (fd >= 0)
            set_mode_and_time(fd, folder->mode, folder->modified);
        unpacker->innermost = folder->outer;
        free(folder->path);
        free(folder);
    }
}

static bool unpack_folder(struct unpacker *unpacker, struct archive_entry *entry, const char *path)
{
    autoplace struct place place = {.folder = -1};
    bool made = unpacker->unpacking->folder_is_new;
    /* Near its final mode at once: if we are killed, the next try leaves the folder as it is. */
    if (!text_equal(path, "."))
        made = find_place(unpacker, path, true, &place) &&
               mkdirat(place.folder, place.name, mode_of(unpacker, entry) | S_IRWXU) == 0;
    else
        errno = EEXIST;
    if (!made) {
        autoclose int present = errno == EEXIST ? open_beneath(unpacker, path, O_PATH) : -1;
        return present >= 0 || cannot_unpack(unpacker, path);
    }
    struct new_folder *folder = must_alloc(sizeof(*folder));
    *folder = (struct new_folder){must_strdup(path), mode_of(unpacker, entry), time_of(entry),
                                  unpacker->innermost};
    unpacker->innermost = folder;
    return true;
}

static void advance(const struct unpacker *unpacker)
{
    if (unpacker->unpacking->advanced)
        unpacker->unpacking->advanced(unpacker->unpacking->context);
}

static bool write_contents(struct unpacker *unpacker, struct archive_entry *entry, const char *path,
                           int fd)
{
    for (off_t end = 0;;) {
        const void *data = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int status = archive_read_data_block(unpacker->archive, &data, &size, &offset);
        /* A sparse file may end with a hole. */
        if (status == ARCHIVE_EOF)
            return end >= archive_entry_size(entry) ||
                   ftruncate(fd, archive_entry_size(entry)) == 0 || cannot_unpack(unpacker, path);
        if (status != ARCHIVE_OK || offset < 0 || size > (uint64_t)(INT64_MAX - offset))
            return malformed(unpacker);
        if (!file_write_at(fd, data, size, offset, unpacker->err))
            return fail_wrap(unpacker->err, "cannot unpack %s", path);
        end = offset + (off_t)size;
        advance(unpacker);
    }
}

static bool draft_hard_link(struct unpacker *unpacker, const char *first_name, const char *path)
{
    const struct draft *draft = unpacker->unpacking->draft;
    autofree char *first_path = NULL;
    autoplace struct place first = {.folder = -1};
    return clean_name(first_name, &first_path, unpacker->err) &&
           ((find_place(unpacker, first_path, false, &first) &&
             linkat(first.folder, first.name, draft->folder, draft->name, 0) == 0) ||
            cannot_unpack(unpacker, path));
}

static bool make_draft(struct unpacker *unpacker, struct archive_entry *entry, const char *path,
                       const struct place *place)
{
    struct draft *draft = unpacker->unpacking->draft;
    autofree char *folder_path =
        must_format("%s/%s", unpacker->unpacking->folder_path, place->folder_path);
    if (archive_entry_hardlink(entry)) {
        draft_name(draft, place->folder, folder_path, place->name);
        return draft_hard_link(unpacker, archive_entry_hardlink(entry), path);
    }
    if (archive_entry_filetype(entry) == AE_IFLNK) {
        const char *text = archive_entry_symlink(entry);
        draft_name(draft, place->folder, folder_path, place->name);
        return symlinkat(text ? text : "", place->folder, draft->name) == 0 ||
               cannot_unpack(unpacker, path);
    }
    autoclose int fd =
        draft_create(draft, place->folder, folder_path, place->name, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return cannot_unpack(unpacker, path);
    if (!write_contents(unpacker, entry, path, fd))
        return false;
    set_mode_and_time(fd, mode_of(unpacker, entry), time_of(entry));
    return true;
}

/* The rename replaces a link that has the name, where a write would go through it. */
static bool unpack_file(struct unpacker *unpacker, struct archive_entry *entry, const char *path)
{
    struct draft *draft = unpacker->unpacking->draft;
    autoplace struct place place = {.folder = -1};
    if (!find_place(unpacker, path, true, &place))
        return cannot_unpack(unpacker, path);
    bool unpacked = make_draft(unpacker, entry, path, &place) &&
                    (renameat(place.folder, draft->name, place.folder, place.name) == 0 ||
                     cannot_unpack(unpacker, path));
    /* Also after a rename, which does nothing if both names are links to one file. */
    draft_discard(draft);
    return unpacked;
}

static bool unpack_entry(struct unpacker *unpacker, struct archive_entry *entry)
{
    const struct tar_unpacking *unpacking = unpacker->unpacking;
    autofree char *path = NULL;
    if (!clean_name(archive_entry_pathname(entry), &path, unpacker->err))
        return false;
    advance(unpacker);
    leave_folders(unpacker, path);
    mode_t type = archive_entry_filetype(entry);
    if (archive_entry_hardlink(entry) || type == AE_IFREG || type == AE_IFLNK)
        return unpack_file(unpacker, entry, path);
    if (type == AE_IFDIR)
        return unpack_folder(unpacker, entry, path);
    if (unpacking->omitted)
        unpacking->omitted(unpacking->context, path);
    return true;
}

static int read_header(struct unpacker *unpacker, struct archive_entry **out)
{
    unpacker->header_size = 0;
    unpacker->in_header = true;
    int status = archive_read_next_header(unpacker->archive, out);
    unpacker->in_header = false;
    /* It warns of a name that the C locale cannot show, and then gives its bytes. */
    return status == ARCHIVE_WARN ? ARCHIVE_OK : status;
}

static bool unpack_entries(struct unpacker *unpacker)
{
    struct archive_entry *entry = NULL;
    int status = 0;
    while ((status = read_header(unpacker, &entry)) == ARCHIVE_OK)
        if (!unpack_entry(unpacker, entry))
            return false;
    if (status != ARCHIVE_EOF)
        return malformed(unpacker);
    for (const void *padding = NULL; read_block(NULL, unpacker, &padding) > 0;)
        continue;
    return !unpacker->read_failed;
}

bool tar_unpack(const struct tar_unpacking *unpacking, struct error *err)
{
    struct unpacker unpacker = {unpacking, archive_read_new(), .err = err};
    struct archive *archive = unpacker.archive;
    /* Anything but ARCHIVE_OK for gzip would mean that it runs another program. */
    if (!archive || archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        (unpacking->takes_gzip && archive_read_support_filter_gzip(archive) != ARCHIVE_OK))
        abort();
    bool unpacked = archive_read_open(archive, &unpacker, NULL, read_block, NULL) == ARCHIVE_OK
                        ? unpack_entries(&unpacker)
                        : malformed(&unpacker);
    leave_folders(&unpacker, "");
    archive_read_free(archive);
    return unpacked;
}
