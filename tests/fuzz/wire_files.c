/* The input is all that a guest sends. Each file call reads it, and keeps its promises. */
#include "fuzz.h"

#include "wire/files.h"

#include <string.h>
#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 64 * KIB, /* fits a socket's buffer */
    LIST_LIMIT = 3,
    LENGTH = 5,
};

static const struct file_place place = {"a"};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void visit(void *count, const struct file_info *info)
{
    require(++*(size_t *)count <= LIST_LIMIT);
    require(info->path.size <= GUEST_PATH_MAX_SIZE && info->path.data[0] == '/');
    require(!memchr(info->path.data, 0, info->path.size));
    require(info->type <= FILE_TYPE_LINK && info->target_type < FILE_TYPE_LINK);
    require(info->mode <= 07777 && info->size <= INT64_MAX && info->link_count <= INT64_MAX);
    require(!info->attributes.size || !info->attributes.data[info->attributes.size - 1]);
}

static bool fetch(int fd, struct download_request request, struct wait wait, struct error *err)
{
    autodownload struct download download = {0};
    if (!download_begin(fd, &place, &request, &download, wait, err))
        return false;
    require(!download.sized || download.offset + download.size <= download.file_size);
    uint64_t size = 0;
    for (struct slice piece; download_next(&download, &piece, wait, err);) {
        size += piece.size;
        require(!request.length || size <= request.length);
        require(!download.sized || (piece.size ? size <= download.size : size == download.size));
        if (!piece.size)
            return true;
    }
    return false;
}

static bool call(int which, int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    const struct file_visitor visitor = {visit, &count};
    autoupload struct upload upload = {0};
    switch (which) {
    case 0:
        return guest_stat(fd, &place, &visitor, wait, err) && (require(count == 1), true);
    case 1:
        return guest_list(fd, &place, 1, LIST_LIMIT, &visitor, wait, err);
    case 2:
        return fetch(fd, (struct download_request){0}, wait, err);
    case 3:
        return fetch(fd, (struct download_request){-LENGTH - 1, LENGTH}, wait, err);
    default:
        return upload_begin(fd, &place, &(struct upload_request){0}, &upload, wait, err) &&
               upload_finish(&upload, &visitor, wait, err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size = MIN_OF(size, (size_t)INPUT_MAX_SIZE);
    for (int which = 0; which <= 4; which++) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        autoclose int host = ends[0];
        autoclose int guest = ends[1];
        require(write(guest, data, size) == (ssize_t)size && shutdown(guest, SHUT_WR) == 0);
        struct error err;
        require(call(which, host, wait_until_canceled(-1), &err) ||
                (err.kind != ERR_NONE && err.kind != ERR_TIMEOUT && err.kind != ERR_CANCELED));
    }
    return 0;
}
