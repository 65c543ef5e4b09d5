/*
 * The numbers of the agent's file requests. Only append. Each has PATH, USER?, WORKDIR? and
 * PRIVILEGED, and its answer ends with WIRE_OK, or with a WIRE_ERROR that may carry ERRNO.
 *
 * Contents travel outside the frames, so that neither side has to copy them: SIZE raw bytes follow
 * each FILE_CHUNK.
 */
#pragma once

#include "wire/agent_messages.h"
#include "wire/files.h"

enum file_message {
    /* Requests. */
    FILE_STAT = AGENT_FILES, /* gives FILE_INFO */
    FILE_LIST = 257,         /* DEPTH, LIMIT; gives FILE_INFO for each */
    FILE_MAKE_FOLDER = 258,  /* PARENTS; gives FILE_INFO */
    FILE_REMOVE = 259,       /* RECURSIVE */
    FILE_RENAME = 260,       /* NEW_PATH, PARENTS; gives FILE_INFO */
    FILE_DOWNLOAD = 261,     /* OFFSET, LIMIT, TAR; gives FILE_OPENED, then chunks */
    /*
     * PARENTS, APPEND, TAR, MODE, PREFIX?, ATTRIBUTES; gives FILE_OPENED, takes chunks and
     * FILE_END, and gives FILE_INFO. Another FILE_UPLOAD may follow its WIRE_OK.
     */
    FILE_UPLOAD = 262,

    FILE_INFO = 320,   /* PATH, and TYPE to TARGET_MODE */
    FILE_OPENED = 321, /* of a download: MODIFIED_NS, SIZE? (of the whole file) */
    FILE_CHUNK = 322,  /* SIZE */
    FILE_END = 323,
    FILE_BUSY = 324, /* at any time between an upload's FILE_OPENED and FILE_INFO: work goes on */
};

enum file_tag {
    FILE_TAG_PATH = AGENT_FILES,
    FILE_TAG_USER = 257,
    FILE_TAG_WORKDIR = 258,
    FILE_TAG_ERRNO = 259,
    FILE_TAG_DEPTH = 260,
    FILE_TAG_LIMIT = 261,
    FILE_TAG_PARENTS = 262,
    FILE_TAG_RECURSIVE = 263,
    FILE_TAG_NEW_PATH = 264,
    FILE_TAG_OFFSET = 265, /* two's complement, as is MODIFIED_NS */
    FILE_TAG_TAR = 266,
    FILE_TAG_APPEND = 267,
    FILE_TAG_PREFIX = 268,
    FILE_TAG_PRIVILEGED = 269,

    FILE_TAG_TYPE = 320, /* enum file_type */
    FILE_TAG_MODE = 321,
    FILE_TAG_UID = 322,
    FILE_TAG_GID = 323,
    FILE_TAG_OWNER = 324,
    FILE_TAG_GROUP = 325,
    FILE_TAG_SIZE = 326,
    FILE_TAG_LINK_COUNT = 327,
    FILE_TAG_MODIFIED_NS = 328,
    FILE_TAG_ATTRIBUTES = 329,
    FILE_TAG_LINK_TEXT = 330,
    FILE_TAG_LINK_RESOLVED = 331,
    FILE_TAG_TARGET_TYPE = 332,
    FILE_TAG_TARGET_MODE = 333,
};

enum {
    FILE_MODE_BITS = 07777,
    FILE_OWNER_MAX_SIZE = 256,
    /* What a relay holds of a transfer at a time. */
    FILE_PIECE_SIZE = 256 * KIB,
};

/* The part of a file that a download asks for, which both sides work out. */
struct file_span {
    uint64_t offset, size;
};

static inline struct file_span file_span_of(int64_t offset, uint64_t length, uint64_t file_size)
{
    uint64_t start = offset < 0 ? file_size - MIN_OF(-(uint64_t)offset, file_size)
                                : MIN_OF((uint64_t)offset, file_size);
    return (struct file_span){start, MIN_OF(length ? length : UINT64_MAX, file_size - start)};
}
