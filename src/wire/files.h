/*
 * Files in a guest. As in agent.h: `fd` serves one request, and what comes back is hostile.
 *
 * The guest's refusals are ERR_NOT_FOUND, ERR_DENIED, ERR_NO_SPACE, ERR_LIMIT, ERR_CONFLICT (it
 * exists) and ERR_INVALID (a folder where a file is wanted, or the reverse). An unknown user is
 * ERR_INVALID with `sys` set to EUSERS.
 */
#pragma once

#include "wire/wire.h"

enum {
    GUEST_PATH_MAX_SIZE = 4 * KIB,
    FILE_ATTRIBUTES_MAX_SIZE = 8 * KIB,
    /* No deadline ends a transfer that moves; this ends one that does not. */
    TRANSFER_STALL_MS = 60 * 1000,
};

struct file_place {
    const char *path;    /* relative paths and ~ start at the user's home */
    const char *user;    /* as in process_spec: it has the user's rights, and owns what is made */
    const char *workdir; /* what an empty path means; NULL is the home */
    bool privileged;     /* it has root's rights, and only the user's home and ownership */
};

enum file_type {
    FILE_TYPE_OTHER,
    FILE_TYPE_REGULAR,
    FILE_TYPE_FOLDER,
    FILE_TYPE_LINK,
};

/* Text is raw bytes, which may not be UTF-8. */
struct file_info {
    struct slice path; /* absolute */
    enum file_type type;
    uint32_t mode; /* the low 12 bits */
    uint32_t uid, gid;
    struct slice owner, group; /* names, or numbers as text */
    uint64_t size, link_count; /* at most INT64_MAX */
    int64_t modified_ns;
    struct slice attributes; /* extended ones in "user.": name and value, each followed by a NUL */

    /* Of a symbolic link. One that dangles leads to FILE_TYPE_OTHER. */
    struct slice link_text, link_resolved;
    enum file_type target_type;
    uint32_t target_mode;
};

/* `info` is valid during the call. Wherever one is taken, NULL will do. */
struct file_visitor {
    void (*visit)(void *context, const struct file_info *info);
    void *context;
};

MUST_USE bool guest_stat(int fd, const struct file_place *place, const struct file_visitor *visitor,
                         struct wait wait, struct error *err);
/*
 * Depth first, sorted by name; a depth of 1 is the folder's own entries. Past `limit` it is
 * ERR_LIMIT with `sys` set to E2BIG.
 */
MUST_USE bool guest_list(int fd, const struct file_place *place, uint32_t depth, size_t limit,
                         const struct file_visitor *visitor, struct wait wait, struct error *err);
/* A folder that is there already is ERR_CONFLICT, and anything else in its place ERR_INVALID. */
MUST_USE bool guest_make_folder(int fd, const struct file_place *place, bool parents,
                                const struct file_visitor *visitor, struct wait wait,
                                struct error *err);
/* What is not there is no error. A large tree takes minutes, if `wait` allows. */
MUST_USE bool guest_remove(int fd, const struct file_place *place, bool recursive, struct wait wait,
                           struct error *err);
/* Visits the result. */
MUST_USE bool guest_rename(int fd, const struct file_place *place, const char *new_path,
                           bool parents, const struct file_visitor *visitor, struct wait wait,
                           struct error *err);

/*
 * For transfers, give a `wait` with no deadline: each step ends by itself after TRANSFER_STALL_MS.
 */

struct download_request {
    int64_t offset;  /* below 0: from the end */
    uint64_t length; /* 0 is all */
    bool tar;        /* an archive: of a folder's contents, as ./NAME, or of one file */
};

/* Start from {0}. */
struct download {
    bool sized;         /* false for an archive, and for a file that does not know, as in /proc */
    uint64_t file_size; /* of all of it */
    uint64_t offset, size; /* if sized, exactly what will come: it is an error if that shrinks */
    int64_t modified_ns;

    /* Its own. */
    int fd;
    struct wire_inbox inbox;
    struct buf piece;
    uint64_t allowance, chunk_left;
    bool ended;
};

#define autodownload __attribute__((cleanup(download_free)))
void download_free(struct download *download);
MUST_USE bool download_begin(int fd, const struct file_place *place,
                             const struct download_request *request, struct download *out,
                             struct wait wait, struct error *err);
/* The next piece, valid until the next call; empty only at the end. */
MUST_USE bool download_next(struct download *download, struct slice *out, struct wait wait,
                            struct error *err);

struct upload_request {
    bool parents;  /* makes missing folders, with mode 0755 */
    bool append;   /* in place, and synced; otherwise the file is replaced whole or not at all */
    bool tar;      /* the bytes are an archive, to be unpacked in the folder */
    uint32_t mode; /* the permission bits of a new file; 0 is 0644 */
    /* If not NULL, these replace the attributes whose names begin with it, as "user.e2b." */
    const char *attribute_prefix;
    struct slice attributes; /* as in file_info */
};

/* Start from {0}. To give up, close the connection. */
struct upload {
    int fd;
    struct wire_inbox inbox;
    struct buf pending;
};

#define autoupload __attribute__((cleanup(upload_free)))
void upload_free(struct upload *upload);
/* After upload_finish the same `fd` and `upload` take another, for the same user. */
MUST_USE bool upload_begin(int fd, const struct file_place *place,
                           const struct upload_request *request, struct upload *upload,
                           struct wait wait, struct error *err);
/* Any size. A refusal, such as a full disk, shows here soon after, or in upload_finish. */
MUST_USE bool upload_write(struct upload *upload, struct slice data, struct wait wait,
                           struct error *err);
MUST_USE bool upload_finish(struct upload *upload, const struct file_visitor *visitor,
                            struct wait wait, struct error *err);
