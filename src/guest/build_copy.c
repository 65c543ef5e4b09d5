#include "guest/build_copy.h"

#include "base/text.h"
#include "guest/build_ledger.h"
#include "guest/build_sources.h"
#include "guest/paths.h"

#include <archive.h>

enum {
    FILE_MODE = 0644
};

struct destination {
    char *path; /* clean */
    bool folder;
};

struct copier {
    const struct copying *copying;
    struct destination dest;
    struct source_pattern *pattern;
    bool *matched;
    size_t pattern_count;
    char *first_match;
    bool matched_file;
    struct ledger ledger;

    struct archive *archive;
    struct archive_entry *entry;
    struct error *err;
    bool read_failed; /* and `err` says why */
    bool read_all;
};

typedef bool entry_handler(struct copier *copier, const char *name);

static struct destination destination_of(const char *dest)
{
    const char *slash = strrchr(dest, '/'), *name = slash ? slash + 1 : dest;
    struct destination found = {path_resolve(dest, "/")};
    struct stat status;
    found.folder = !name[0] || text_equal(name, ".") ||
                   (stat(found.path, &status) == 0 && S_ISDIR(status.st_mode));
    return found;
}

static char *target_of_file(struct destination dest, const char *name)
{
    return dest.folder ? path_join(dest.path, name) : must_strdup(dest.path);
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct copier *copier = context;
    struct slice piece = {0};
    pulse_beat(copier->copying->pulse);
    if (!copier->read_all && !copier->read_failed)
        copier->read_failed = !copier->copying->read(copier->copying->context, &piece, copier->err);
    copier->read_all = !piece.size;
    *data = piece.data;
    return copier->read_failed ? -1 : (la_ssize_t)piece.size;
}

static bool malformed(const struct copier *copier)
{
    const char *reason = archive_error_string(copier->archive);
    return !copier->read_failed && fail(copier->err, ERR_INVALID, "cannot read the tar archive: %s",
                                        reason ? reason : "damaged");
}

static bool fill_from_archive(void *context, int fd, struct error *err)
{
    const struct copier *copier = context;
    const off_t whole_size = archive_entry_size(copier->entry);
    for (off_t end = 0;;) {
        const void *data = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int status = archive_read_data_block(copier->archive, &data, &size, &offset);
        /* A sparse file may end with a hole. */
        if (status == ARCHIVE_EOF)
            return end >= whole_size || ftruncate(fd, whole_size) == 0 || fail_errno(err, "resize");
        if (status != ARCHIVE_OK || offset < 0 || size > (uint64_t)(INT64_MAX - offset))
            return malformed(copier);
        if (!file_write_at(fd, data, size, offset, err))
            return false;
        if (size)
            end = offset + (off_t)size;
        pulse_beat(copier->copying->pulse);
    }
}

static bool fill_from_path(void *path, int fd, struct error *err)
{
    autoclose int from = -1;
    return file_open(AT_FDCWD, path, O_RDONLY, &from, err) && file_copy(from, fd, err);
}

static bool note_match(struct copier *copier, const char *name, size_t size, bool file)
{
    autofree char *match = must_strndup(name, size);
    copier->matched_file |= file;
    if (!copier->first_match) {
        copier->first_match = pointer_move(&match);
        return true;
    }
    return copier->dest.folder || !copier->matched_file || text_equal(match, copier->first_match) ||
           fail(copier->err, ERR_INVALID,
                "there are several sources, so the destination must be a folder: write %s/",
                copier->dest.path);
}

/* `filler` is changed once the archive has given the contents, which it does only once. */
static bool copy_to(struct copier *copier, const char *name, const char *target, size_t rank,
                    struct filler *filler)
{
    struct archive_entry *entry = copier->entry;
    autofree char *first_name = NULL;
    if (archive_entry_hardlink(entry) &&
        !source_clean_name(archive_entry_hardlink(entry), &first_name, copier->err))
        return false;
    const struct placement *first = first_name ? ledger_find(&copier->ledger, first_name) : NULL;
    const bool first_stands = first && !first->superseded;
    struct placement *placement = ledger_add(&copier->ledger, name, target, rank);
    if (!placement)
        return true;
    if (first_name && first_stands && !first->awaited)
        return place_hard_link(&copier->copying->placing, target, first->target, copier->err);
    if (first_name) {
        ledger_await(&copier->ledger, placement,
                     first && first->awaited ? first->awaited : first_name);
        return true;
    }
    placement->folder = archive_entry_filetype(entry) == AE_IFDIR;
    placement->modified = placing_time(&copier->copying->placing, entry);
    if (!place_entry(&copier->copying->placing, target, entry, *filler, copier->err))
        return false;
    *filler = (struct filler){fill_from_path, placement->target};
    return true;
}

static bool copy_entry(struct copier *copier, const char *name)
{
    const bool folder = archive_entry_filetype(copier->entry) == AE_IFDIR;
    struct filler filler = {fill_from_archive, copier};
    /* From the last, so that no target is written twice. */
    for (size_t rank = copier->pattern_count; rank--;) {
        const struct source_pattern *pattern = &copier->pattern[rank];
        const char *rest = source_match(pattern, name);
        const bool file = rest && !rest[0] && !folder;
        if (!rest || (file && (pattern->folder_only || !name[0])))
            continue;
        copier->matched[rank] = true;
        if (!note_match(copier, name, (size_t)(rest - name), file))
            return false;
        if (!file && !rest[0]) {
            if (!place_folders(copier->dest.path, copier->copying->placing.owner, copier->err))
                return false;
            continue;
        }
        autofree char *target = file ? target_of_file(copier->dest, strrchr(name, '/') + 1)
                                     : path_join(copier->dest.path, rest + 1);
        if (!copy_to(copier, name, target, rank, &filler))
            return false;
    }
    return true;
}

static bool copy_awaited(struct copier *copier, const char *name)
{
    const struct placing *placing = &copier->copying->placing;
    const char *first = NULL;
    if (archive_entry_hardlink(copier->entry) || archive_entry_filetype(copier->entry) == AE_IFDIR)
        return true;
    for (struct placement *link = ledger_find_awaiting(&copier->ledger, name); link;
         link = link->next_awaiting) {
        if (link->superseded || link->settled)
            continue;
        if (first ? !place_hard_link(placing, link->target, first, copier->err)
                  : !place_entry(placing, link->target, copier->entry,
                                 (struct filler){fill_from_archive, copier}, copier->err))
            return false;
        first = link->target;
        link->settled = true;
    }
    return true;
}

static bool read_entries(struct copier *copier, entry_handler *handle)
{
    int status = 0;
    /* It warns of a name that the C locale cannot show, and then gives its bytes. */
    while ((status = archive_read_next_header(copier->archive, &copier->entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN) {
        autofree char *name = NULL;
        pulse_beat(copier->copying->pulse);
        if (!source_clean_name(archive_entry_pathname(copier->entry), &name, copier->err) ||
            !handle(copier, name))
            return false;
    }
    if (status != ARCHIVE_EOF)
        return malformed(copier);
    for (const void *padding = NULL; read_block(NULL, copier, &padding) > 0;)
        continue;
    return !copier->read_failed;
}

static bool read_archive(struct copier *copier, entry_handler *handle)
{
    if (!copier->copying->rewind(copier->copying->context, copier->err))
        return false;
    struct archive *archive = copier->archive = archive_read_new();
    copier->read_all = false;
    if (!archive || archive_read_support_format_tar(archive) != ARCHIVE_OK ||
        archive_read_support_filter_gzip(archive) != ARCHIVE_OK)
        abort();
    bool done = archive_read_open(archive, copier, NULL, read_block, NULL) == ARCHIVE_OK
                    ? read_entries(copier, handle)
                    : malformed(copier);
    archive_read_free(archive);
    return done;
}

static bool check_matches(const struct copier *copier)
{
    bool any = copier->first_match != NULL;
    for (size_t i = 0; i < copier->pattern_count; i++) {
        const struct source_pattern *pattern = &copier->pattern[i];
        /* The archive's top is there even if nothing is in it. */
        if (!pattern->parts.count && !pattern->wild) {
            if (!place_folders(copier->dest.path, copier->copying->placing.owner, copier->err))
                return false;
        } else if (!copier->matched[i] && !(pattern->wild && any)) {
            return fail(copier->err, ERR_NOT_FOUND, "no file matches the source %s", pattern->text);
        }
    }
    return true;
}

static const struct placement *find_unmade_link(const struct ledger *ledger)
{
    const struct placement *each = ledger->latest;
    while (each && (!each->awaited || each->superseded || each->settled))
        each = each->earlier;
    return each;
}

static bool make_awaiting_links(struct copier *copier)
{
    if (find_unmade_link(&copier->ledger) && !read_archive(copier, copy_awaited))
        return false;
    const struct placement *link = find_unmade_link(&copier->ledger);
    return !link ||
           fail(copier->err, ERR_INVALID, "the archive links .%s to .%s, which is no file in it",
                link->source, link->awaited);
}

static void restore_folder_times(const struct copier *copier)
{
    for (const struct placement *each = copier->ledger.latest; each; each = each->earlier) {
        struct stat status;
        if (each->folder && !each->superseded && lstat(each->target, &status) == 0 &&
            S_ISDIR(status.st_mode))
            utimensat(AT_FDCWD, each->target,
                      (const struct timespec[]){each->modified, each->modified}, 0);
        pulse_beat(copier->copying->pulse);
    }
}

static void copier_free(struct copier *copier)
{
    for (size_t i = 0; i < copier->pattern_count; i++)
        source_free(&copier->pattern[i]);
    free(copier->pattern);
    free(copier->matched);
    free(copier->dest.path);
    free(copier->first_match);
    ledger_free(&copier->ledger);
}

bool copy_from_archive(const struct copying *copying, const struct names *sources,
                       struct error *err)
{
    __attribute__((cleanup(copier_free))) struct copier copier = {
        .copying = copying,
        .dest = destination_of(copying->dest),
        .pattern = must_alloc(sources->count * sizeof(struct source_pattern)),
        .matched = must_alloc(sources->count * sizeof(bool)),
        .pattern_count = sources->count,
        .err = err,
    };
    for (size_t i = 0; i < sources->count; i++)
        source_parse(sources->name[i], &copier.pattern[i]);
    if (!read_archive(&copier, copy_entry) || !check_matches(&copier) ||
        !make_awaiting_links(&copier))
        return false;
    restore_folder_times(&copier);
    return true;
}

static bool fill_from_stream(void *context, int fd, struct error *err)
{
    const struct copying *copying = context;
    struct slice piece;
    for (off_t at = 0; copying->read(copying->context, &piece, err); at += (off_t)piece.size) {
        if (!piece.size)
            return true;
        if (!file_write_at(fd, piece.data, piece.size, at, err))
            return false;
        pulse_beat(copying->pulse);
    }
    return false;
}

bool copy_one_file(const struct copying *copying, const char *name, struct error *err)
{
    if (!name[0] || strchr(name, '/') || text_equal(name, ".") || text_equal(name, ".."))
        return fail(err, ERR_INVALID, "\"%s\" is not the name of a file", name);
    const struct destination dest = destination_of(copying->dest);
    autofree char *target = target_of_file(dest, name);
    free(dest.path);
    autoentry struct archive_entry *entry = entry_new();
    archive_entry_set_mode(entry, AE_IFREG | FILE_MODE);
    archive_entry_set_mtime(entry, time(NULL), 0);
    return copying->rewind(copying->context, err) &&
           place_entry(&copying->placing, target, entry,
                       (struct filler){fill_from_stream, (void *)copying}, err);
}
