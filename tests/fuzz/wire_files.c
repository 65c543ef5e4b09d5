/* The input is all that a guest sends. Each file call reads it, and keeps its promises. */
#include "fake_guest.h"
#include "fuzz.h"

#include "base/text.h"
#include "wire/files.h"

enum {
    LIST_LIMIT = 3,
    LENGTH = 5,
};

static const struct file_place place = {"a"};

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

static bool fetch_all(int fd, struct wait wait, struct error *err)
{
    return fetch(fd, (struct download_request){0}, wait, err);
}

static bool fetch_part(int fd, struct wait wait, struct error *err)
{
    return fetch(fd, (struct download_request){-LENGTH - 1, LENGTH}, wait, err);
}

static bool fetch_tar(int fd, struct wait wait, struct error *err)
{
    return fetch(fd, (struct download_request){.tar = true}, wait, err);
}

static bool describe(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return guest_stat(fd, &place, &(struct file_visitor){visit, &count}, wait, err) &&
           (require(count == 1), true);
}

static bool list(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return guest_list(fd, &place, 1, LIST_LIMIT, &(struct file_visitor){visit, &count}, wait, err);
}

static bool make_folder(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return guest_make_folder(fd, &place, true, &(struct file_visitor){visit, &count}, wait, err);
}

static bool move(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return guest_rename(fd, &place, "b", true, &(struct file_visitor){visit, &count}, wait, err);
}

static bool remove_tree(int fd, struct wait wait, struct error *err)
{
    return guest_remove(fd, &place, true, wait, err);
}

static bool put(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    autoupload struct upload upload = {0};
    return upload_begin(fd, &place, &(struct upload_request){0}, &upload, wait, err) &&
           upload_write(&upload, text_slice("c"), wait, err) &&
           upload_finish(&upload, &(struct file_visitor){visit, &count}, wait, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static host_call *const calls[] = {fetch_all,   fetch_part, fetch_tar,   describe, list,
                                       make_folder, move,       remove_tree, put};
    answer_and_hang_up(calls, COUNT_OF(calls), (struct slice){data, size});
    answer_and_fall_silent(put, (struct slice){data, size});
    return 0;
}
