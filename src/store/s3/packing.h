/*
 * The inner layer of an object: sparse files as chunks. Numbers are big-endian.
 *
 * Each chunk but the last is one zstd frame of at most PACKED_RUNS_MAX bytes of runs:
 *   file (1), offset (8), length (4), bytes
 * Runs come in the order of their files and offsets, and what none covers is zeros. The last chunk
 * is not compressed, and has, for each file that is not absent:
 *   file (1), size (8)
 */
#pragma once

#include "store/s3/envelope.h"

#include <zstd.h>

enum {
    PACKED_RUNS_MAX = MIB
};

MUST_USE bool pack_files(struct object_files files, chunk_sink *take, void *context,
                         struct wait wait, struct error *err);

/* Set `files`, and zero the rest. */
struct unpacking {
    struct object_files files;
    unsigned present; /* after the last chunk */
    unsigned written; /* a bit for each file that has had a run */
    uint64_t end[OBJECT_FILES_MAX];
    ZSTD_DCtx *zstd;
    uint8_t *runs;
};

#define autounpacking __attribute__((cleanup(unpacking_free)))
void unpacking_free(struct unpacking *unpacking);
chunk_sink unpack_chunk;
