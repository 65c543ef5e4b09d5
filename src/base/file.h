/* Files, named relative to a folder descriptor (or AT_FDCWD). */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <fcntl.h>
#include <sys/types.h>

MUST_USE bool file_open(int dir, const char *name, int flags, int *out, struct error *err);
/* A new, empty, read-write file with exactly this mode; one of that name is unlinked first. */
MUST_USE bool file_create(int dir, const char *name, mode_t mode, int *out, struct error *err);
bool file_exists(int dir, const char *name);
/* Replaces the contents of `out`. A file longer than `max_size` is ERR_LIMIT. */
MUST_USE bool file_read(int dir, const char *name, size_t max_size, struct buf *out,
                        struct error *err);
/* Writes to a file that exists, such as a setting under /proc or /sys. */
MUST_USE bool file_set(int dir, const char *name, const char *text, struct error *err);
/* Replaces the file whole or not at all, durably. `dir` must be a real descriptor. */
MUST_USE bool file_replace(int dir, const char *name, struct slice contents, mode_t mode,
                           struct error *err);
MUST_USE bool file_sync(int fd, struct error *err);

MUST_USE bool file_read_at(int fd, void *data, size_t size, off_t offset, struct error *err);
MUST_USE bool file_write_at(int fd, const void *data, size_t size, off_t offset, struct error *err);
/* Finds the first run of data at or after `*end`; `*start == *end` when there is none. */
MUST_USE bool file_next_data(int fd, off_t *start, off_t *end, struct error *err);
/* ERR_NO_SPACE unless `fd`'s filesystem can take `size` more, and keep some for running guests. */
MUST_USE bool file_check_room(int fd, uint64_t size, struct error *err);
/* Makes `to` share all of `from`'s blocks; false where the filesystem cannot. */
bool file_reflink(int from, int to);
/* Fills the empty file `to`: by reflink where the filesystem has that, else keeping the holes. */
MUST_USE bool file_copy(int from, int to, struct error *err);

/* Opens the folder, making it first if need be. A symbolic link is refused. */
MUST_USE bool folder_open(int dir, const char *name, mode_t mode, int *out, struct error *err);
/* Makes each missing folder of `path`. */
MUST_USE bool folder_make_all(const char *path, mode_t mode, struct error *err);
/* Removes a file or a whole folder, following no links. A missing one is no error. */
MUST_USE bool file_remove_tree(int dir, const char *name, struct error *err);

struct names {
    char **name; /* once it has a name, it ends with NULL, as exec wants */
    size_t count;
};

#define autonames __attribute__((cleanup(names_free)))
void names_add(struct names *names, const char *name);
bool names_have(const struct names *names, const char *name);
/* By their bytes. */
void names_sort(struct names *names);
void names_free(struct names *names);
/* Adds the folder's entries, without "." and "..". */
MUST_USE bool folder_list(int dir, struct names *out, struct error *err);
