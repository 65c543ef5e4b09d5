/* Trees of files as tar streams. libarchive has the format; what touches the disk is here. */
#pragma once

#include "base/buf.h"
#include "base/draft.h"

enum {
    /* Of what precedes an entry's contents. libarchive keeps all of a sparse file's map in memory.
     */
    TAR_HEADER_MAX_SIZE = 8 * MIB
};

/* Told of each device, pipe and socket, which are left out. May be NULL. */
typedef void tar_omission(void *context, const char *path);

struct tar_packing {
    const char *path; /* a link is followed here, and nowhere below */
    const char *name; /* what the archive calls it */
    bool (*write)(void *context, struct slice bytes, struct error *err);
    tar_omission *omitted;
    void *context;
};

/* Sorted by name. A file that cannot be read, or shrinks, is an error; one that vanishes is not. */
MUST_USE bool tar_pack(const struct tar_packing *packing, struct error *err);

struct tar_unpacking {
    int folder;
    const char *folder_path;
    bool folder_is_new; /* so it takes the mode and time of the archive's "." */
    mode_t modes;       /* the permission bits that an entry may set */
    struct draft *draft;
    /* The next piece, valid until the next call; empty only at the end. */
    bool (*read)(void *context, struct slice *out, struct error *err);
    tar_omission *omitted;
    void *context;
    /* Only for a sender who may fill the disk and the memory: gzip within gzip has no bound. */
    bool takes_gzip;
    /* Called for each entry and each block of contents: one piece can be long work. May be NULL. */
    void (*advanced)(void *context);
};

/*
 * The archive may be hostile: nothing outside the folder is made or changed,
 * whatever links lie in either. Each file is replaced whole or not at all, and belongs to the
 * caller. Folders that exist keep their modes. All of the stream is read.
 */
MUST_USE bool tar_unpack(const struct tar_unpacking *unpacking, struct error *err);
