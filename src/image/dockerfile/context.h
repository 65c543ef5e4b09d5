/* A build's context: what a Dockerfile's copies take from a folder, as tars to upload. */
#pragma once

#include "base/file.h"
#include "base/json.h"

enum {
    CONTEXT_MAX_ENTRIES = 2 * 1000 * 1000
};

struct context_entry {
    char *name; /* in the tar */
    char *path; /* in the context: the same, unless a source led through a link */
};

/* What one step needs. It has entries, or else is the archive that an ADD unpacks. */
struct parcel {
    json_t *step; /* borrowed; it lacks only its "archive" */
    char *archive_path;
    struct context_entry *entry;
    size_t entry_count;
};

/* Start from {-1}. */
struct context {
    int folder;
    struct names ignored; /* as in ignore.h */
    const char *dockerfile_name;
    void (*warn)(const char *text);
    struct parcel *parcel;
    size_t parcel_count;
    const char *ignore_name; /* where `ignored` is from; NULL is .dockerignore */
};

#define autocontext __attribute__((cleanup(context_free)))
void context_free(struct context *context);

/*
 * Appends the steps of dockerfile.h to `out`, with a parcel for each copy from the context. Links
 * resolve as if the context were the root. An error starts with the Dockerfile's name and line.
 */
MUST_USE bool context_gather(struct context *context, const json_t *steps, json_t *out,
                             struct error *err);

struct byte_sink {
    bool (*write)(void *context, struct slice bytes, struct error *err);
    void *context;
};

/* A plain tar, whose bytes depend on names, modes and contents alone. */
MUST_USE bool parcel_write(const struct context *context, const struct parcel *parcel,
                           struct byte_sink sink, struct error *err);
/* Whether this file of the context is a tar, maybe compressed. */
bool context_is_archive(const struct context *context, const char *path);
/* As openat, but it follows no link at all. */
int context_open(const struct context *context, const char *path, int flags);
