/* libarchive's description of one file, owned by a scope. */
#pragma once

#include <archive_entry.h>
#include <stdlib.h>

#define autoentry __attribute__((cleanup(entry_drop)))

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
