/* Puts single files where a COPY wants them. Paths are absolute; links on the way are followed. */
#pragma once

#include "base/archives.h"
#include "base/error.h"

struct owner {
    uid_t uid;
    gid_t gid;
};

struct placing {
    struct owner owner; /* also of the folders that are made on the way */
    bool keep_owners;   /* an entry's own counts instead */
    bool has_mode;
    mode_t mode;
    struct timespec modified; /* unless it is 0, it counts instead of an entry's own */
};

struct timespec placing_time(const struct placing *placing, struct archive_entry *entry);

/* Writes a regular file's contents to the empty `fd`. */
struct filler {
    bool (*fill)(void *context, int fd, struct error *err);
    void *context;
};

/* Makes what is missing of the folder `path`, also where a dangling link leads. */
MUST_USE bool place_folders(const char *path, struct owner owner, struct error *err);
/* A folder that is there stays, with new attributes. Anything else is replaced. */
MUST_USE bool place_entry(const struct placing *placing, const char *path,
                          struct archive_entry *entry, struct filler filler, struct error *err);
MUST_USE bool place_hard_link(const struct placing *placing, const char *path,
                              const char *first_path, struct error *err);
