/*
 * A root filesystem in the making. Names and attributes are in memory, and contents stay in files,
 * so nothing of an image is ever unpacked under its own name, and no path or link can lead out of
 * it. All input is hostile. After a failure the tree can only be freed.
 */
#pragma once

#include "base/digest.h"
#include "base/file.h"

struct tree_limits {
    uint64_t size;    /* of all that the layers unpack to, deleted files included */
    uint64_t entries; /* likewise */
};

/* Called every few MiB or thousand entries. False gives the work up. */
struct tree_pulse {
    bool (*beat)(void *context, struct error *err);
    void *context;
};

/* Part of a file. */
struct extent {
    int fd;
    uint64_t offset, size;
};

struct tree;

/* Every descriptor is borrowed. `spool` is an empty file, for the contents of layers. */
struct tree *tree_new(int spool, struct tree_limits limits, struct tree_pulse pulse);
#define autotree __attribute__((cleanup(tree_free)))
void tree_free(struct tree **tree);

/* Only as the first addition. `fd` must stay open for as long as the tree is used. */
MUST_USE bool tree_add_ext4(struct tree *tree, int fd, struct error *err);
/*
 * Applies an OCI layer: a tar, plain or with gzip or zstd. `diff_id` is set to the digest of the
 * plain tar.
 */
MUST_USE bool tree_add_layer(struct tree *tree, struct extent from, char diff_id[DIGEST_SIZE],
                             struct error *err);

/* Fills the empty file `fd`. The same tree gives the same bytes. */
MUST_USE bool tree_write_ext4(const struct tree *tree, int fd, struct error *err);
/*
 * Fills `fd` with a plain tar of what the patterns match, as COPY --from finds it: links on the
 * way, and one that is matched itself, are followed within the tree. Match number N, counting from
 * 0, is the entry "N/NAME", with all below it. A pattern without a match is ERR_NOT_FOUND,
 * unless it has a wildcard.
 */
MUST_USE bool tree_write_selection(const struct tree *tree, const struct names *patterns, int fd,
                                   struct error *err);

/* Fills the empty file `to` with the plain form of `from`, if that has gzip or zstd. */
MUST_USE bool extent_decompress(struct extent from, int to, uint64_t max_size,
                                struct tree_pulse pulse, bool *was_compressed, struct error *err);
