/*
 * A snapshot file: the VMM's device state, and the pages that differ from the base. It is one
 * checksummed zstd frame of the following, with big-endian numbers:
 *
 *     "AIRLOCKS" format:u32 memory_size:u64 state_size:u32 state
 *     (offset:u64 size:u32 bytes)*          ascending runs of memory
 *     0:u64 0:u32
 *
 * Only wardens read and write it.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <zstd.h>

enum {
    SNAPSHOT_FORMAT = 1,
    SNAPSHOT_STATE_MAX_SIZE = 4 * MIB,
    SNAPSHOT_RUN_MAX_SIZE = 256 * KIB,
};

struct snapshot_writer {
    int fd;
    off_t written, room_until;
    ZSTD_CCtx *compressor;
    uint8_t *run, *output;
};

#define autowriter __attribute__((cleanup(snapshot_writer_free)))
void snapshot_writer_free(struct snapshot_writer *writer);

MUST_USE bool snapshot_begin(struct snapshot_writer *writer, int fd, uint64_t memory_size,
                             struct slice state, struct error *err);
/* Adds guest memory, read from `source` at `source_start + offset`. Offsets must ascend. */
MUST_USE bool snapshot_add(struct snapshot_writer *writer, int source, off_t source_start,
                           uint64_t offset, uint64_t size, struct error *err);
MUST_USE bool snapshot_finish(struct snapshot_writer *writer, struct error *err);

typedef bool snapshot_page_sink(void *context, uint64_t offset, struct slice bytes,
                                struct error *err);

/* The checksum comes last: trust nothing that `sink` was given unless this succeeds. */
MUST_USE bool snapshot_read(int fd, uint64_t memory_size, struct buf *state,
                            snapshot_page_sink *sink, void *context, struct error *err);
