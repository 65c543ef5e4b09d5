#include "base/tar.h"
#include "base/text.h"
#include "guest/file_info.h"
#include "guest/file_jobs.h"
#include "guest/transfer.h"

#include <fcntl.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

enum {
    /* Files in /proc and /sys misstate their size, so one that claims less than this is measured.
     */
    PROBE_SIZE = 64 * KIB,
    SENDFILE_MAX_SIZE = 64 * MIB,
    DIRECT_PIECE_SIZE = MIB,
    PAGE_BYTES = 4 * KIB,
};

struct source {
    struct worker *worker;
    const char *path;
    int fd;
    struct stat status;
    int64_t offset;
    uint64_t length; /* 0 is all */
};

/* `size` is NULL if it is not known. */
static void put_opened(const struct source *source, const uint64_t *size)
{
    struct buf *out = &source->worker->outbox;
    size_t start = wire_begin(out, FILE_OPENED);
    wire_put_number(out, FILE_TAG_MODIFIED_NS, (uint64_t)file_modified_ns(&source->status));
    if (size)
        wire_put_number(out, FILE_TAG_SIZE, *size);
    wire_end(out, start);
}

/* Fills `out` to `size`, or to the file's end. What would block, as /proc/kmsg does, is an end. */
static bool read_up_to(const struct source *source, size_t size, struct buf *out, struct error *err)
{
    buf_clear(out);
    while (out->size < size) {
        ssize_t got = read(source->fd, buf_reserve(out, size - out->size), size - out->size);
        if (got <= 0)
            return got == 0 || errno == EAGAIN || fail_errno(err, "cannot read %s", source->path);
        buf_commit(out, (size_t)got);
    }
    return true;
}

static bool send_unsized(const struct source *source, struct error *err)
{
    if (source->offset < 0)
        return fail(err, ERR_INVALID, "%s does not say where it ends", source->path);
    if (lseek(source->fd, source->offset, SEEK_SET) < 0 && source->offset)
        return fail_errno(err, "cannot seek in %s", source->path);
    put_opened(source, NULL);
    autobuf struct buf piece = {0};
    for (uint64_t left = source->length ? source->length : UINT64_MAX; left; left -= piece.size) {
        if (!read_up_to(source, MIN_OF(left, (uint64_t)FILE_PIECE_SIZE), &piece, err) ||
            !send_chunk(source->worker, buf_slice(&piece), err))
            return false;
        if (!piece.size)
            break;
    }
    return true;
}

static bool send_small(const struct source *source, struct error *err)
{
    autobuf struct buf all = {0};
    if (!read_up_to(source, PROBE_SIZE, &all, err))
        return false;
    if (all.size == PROBE_SIZE)
        return send_unsized(source, err);
    const struct file_span span = file_span_of(source->offset, source->length, all.size);
    put_opened(source, &(uint64_t){all.size});
    return send_chunk(source->worker, (struct slice){all.data + span.offset, span.size}, err);
}

/* Judges by the page in its middle. The kernel tells only those who may write the file. */
static bool is_cached(const struct source *source, struct file_span span)
{
    const uint64_t middle = (span.offset + span.size / 2) / PAGE_BYTES * PAGE_BYTES;
    void *page = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, source->fd, (off_t)middle);
    if (page == MAP_FAILED)
        return true;
    unsigned char resident = 1;
    worker_privilege(source->worker, true);
    mincore(page, PAGE_BYTES, &resident);
    worker_privilege(source->worker, false);
    munmap(page, PAGE_BYTES);
    return resident & 1;
}

/* These two return how much of the span's start they sent: 0 or less if none. */
static ssize_t send_cached(const struct source *source, struct file_span span)
{
    return sendfile(source->worker->fd, source->fd, &(off_t){(off_t)span.offset},
                    MIN_OF(span.size, (uint64_t)SENDFILE_MAX_SIZE));
}

static ssize_t send_direct(const struct source *source, struct file_span span)
{
    static alignas(PAGE_BYTES) uint8_t piece[DIRECT_PIECE_SIZE];
    const size_t skipped = span.offset % PAGE_BYTES;
    ssize_t got = pread(source->fd, piece, sizeof(piece), (off_t)(span.offset - skipped));
    if (got <= (ssize_t)skipped)
        return 0;
    return write(source->worker->fd, piece + skipped, MIN_OF((size_t)got - skipped, span.size));
}

static bool send_large(const struct source *source, struct error *err)
{
    struct worker *worker = source->worker;
    const uint64_t size = (uint64_t)source->status.st_size;
    struct file_span span = file_span_of(source->offset, source->length, size);
    put_opened(source, &size);
    if (span.size)
        put_chunk_head(worker, span.size);
    if (!worker_flush(worker, err))
        return false;
    widen_socket(worker);
    /* Filling the page cache would take longer than the transfer, and swell the next snapshot. */
    const bool direct = span.size > DIRECT_PIECE_SIZE && !is_cached(source, span) &&
                        fcntl(source->fd, F_SETFL, O_DIRECT) == 0;
    while (span.size) {
        ssize_t sent = (direct ? send_direct : send_cached)(source, span);
        /* In the middle of a chunk, an error message would pass for contents. */
        if (sent <= 0)
            _exit(EXIT_FAILURE);
        span = (struct file_span){span.offset + (uint64_t)sent, span.size - (uint64_t)sent};
    }
    return true;
}

static bool send_tar(struct source *source, struct error *err)
{
    const struct tar_packing packing = {
        .path = source->path,
        .name = S_ISDIR(source->status.st_mode) ? "." : strrchr(source->path, '/') + 1,
        .write = send_chunk,
        .context = source->worker,
    };
    put_opened(source, NULL);
    widen_socket(source->worker);
    return worker_flush(source->worker, err) && tar_pack(&packing, err);
}

bool job_download(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *path = NULL;
    if (!worker_path(worker, request, FILE_TAG_PATH, &path, err))
        return false;
    struct source source = {worker, path, .offset = (int64_t)wire_number(request, FILE_TAG_OFFSET),
                            .length = wire_number(request, FILE_TAG_LIMIT)};
    const bool tar = wire_number(request, FILE_TAG_TAR) != 0;
    if (stat(path, &source.status) < 0)
        return path_missing(err, "read", path);
    const mode_t mode = source.status.st_mode;
    if (S_ISDIR(mode) && !tar)
        return fail(err, ERR_INVALID, "%s is a directory", path);
    if (S_ISFIFO(mode) || S_ISSOCK(mode))
        return fail(err, ERR_INVALID, "%s is a pipe or a socket, not a file", path);
    if ((S_ISCHR(mode) || S_ISBLK(mode)) && (tar || !source.length))
        return fail(err, ERR_INVALID, "%s is a device, which can be read only up to a length",
                    path);

    autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &source.status) < 0)
        return path_missing(err, "read", path);
    source.fd = fd;
    if (tar)
        return send_tar(&source, err);
    if (!S_ISREG(source.status.st_mode))
        return send_unsized(&source, err);
    return source.status.st_size < PROBE_SIZE ? send_small(&source, err) : send_large(&source, err);
}
