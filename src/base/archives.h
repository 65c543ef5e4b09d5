/* libarchive's objects, owned by a scope. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>

#define autoarchive __attribute__((cleanup(archive_drop)))
#define autoentry __attribute__((cleanup(entry_drop)))

static inline void archive_drop(struct archive **archive)
{
    archive_free(*archive);
}

static inline void entry_drop(struct archive_entry **entry)
{
    archive_entry_free(*entry);
}

static inline struct archive_entry *entry_new(void)
{
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        abort();
    return entry;
}

static inline const char *reason_of(struct archive *archive, const char *otherwise)
{
    const char *reason = archive_error_string(archive);
    return reason ? reason : otherwise;
}
