/* Writes tars by hand, so that they can be as odd as a test needs. */
#pragma once

#include "base/text.h"

#include <stdio.h>

enum {
    TAR_BLOCK = 512,
    TAR_NAME_SIZE = 100,
};

/*
 * `what` is "name" or "name=contents" for a file, "name/" for a folder, "name->target" for a
 * symbolic link and "name=>target" for a hard link. `type` overrides that.
 */
struct item {
    const char *what;
    char type;
    unsigned mode, major, minor;
    const char *pax[6]; /* each "key=value" */
    const char *xattr;
    struct slice value, contents;
};

static inline void tar_zeros(struct buf *tar, size_t size)
{
    memset(buf_reserve(tar, size), 0, size);
    buf_commit(tar, size);
}

static inline void tar_put(struct buf *tar, const struct item *item, char type, const char *name,
                           const char *target, struct slice contents)
{
    char header[TAR_BLOCK] = {0};
    memcpy(header, name, strnlen(name, TAR_NAME_SIZE));
    sprintf(header + 100, "%07o", item->mode ? item->mode : type == '5' ? 0755 : 0644);
    sprintf(header + 108, "%07o%c%07o%c%011zo%c%011o", 0, 0, 0, 0, contents.size, 0, 0);
    header[156] = type;
    memcpy(header + 157, target, strnlen(target, TAR_NAME_SIZE));
    sprintf(header + 257, "ustar%c00", 0);
    sprintf(header + 329, "%07o%c%07o", item->major, 0, item->minor);
    memset(header + 148, ' ', 8);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof(header); i++)
        sum += (uint8_t)header[i];
    sprintf(header + 148, "%06o", sum);
    buf_append(tar, header, sizeof(header));
    buf_append(tar, contents.data, contents.size);
    tar_zeros(tar, -contents.size % TAR_BLOCK);
}

static inline void pax_add(struct buf *pax, const char *start, struct slice rest)
{
    size_t size = strlen(start) + rest.size + 2;
    size_t digits = (size_t)snprintf(NULL, 0, "%zu", size);
    buf_printf(pax, "%zu %s", size + (size_t)snprintf(NULL, 0, "%zu", size + digits), start);
    buf_append(pax, rest.data, rest.size);
    buf_append_text(pax, "\n");
}

static inline void tar_add(struct buf *tar, struct item item)
{
    autofree char *name = must_strdup(item.what);
    char *mark = strstr(name, "->") ? strstr(name, "->") : name + strcspn(name, "=");
    const char *target = "";
    char type = mark > name && mark[-1] == '/' ? '5' : '0';
    if (mark[0] && mark[1] == '>') {
        type = mark[0] == '-' ? '2' : '1';
        target = mark + 2;
    } else if (mark[0]) {
        item.contents = text_slice(mark + 1);
    }
    mark[0] = 0;
    autobuf struct buf pax = {0};
    if (strlen(name) > TAR_NAME_SIZE)
        pax_add(&pax, "path=", text_slice(name));
    if (strlen(target) > TAR_NAME_SIZE)
        pax_add(&pax, "linkpath=", text_slice(target));
    for (size_t i = 0; i < COUNT_OF(item.pax) && item.pax[i]; i++)
        pax_add(&pax, item.pax[i], (struct slice){0});
    if (item.xattr) {
        autofree char *start = must_format("SCHILY.xattr.%s=", item.xattr);
        pax_add(&pax, start, item.value);
    }
    if (pax.size)
        tar_put(tar, &item, 'x', "pax", "", buf_slice(&pax));
    tar_put(tar, &item, (char)(item.type ? item.type : type), name, target, item.contents);
}

/* Each word is an item's `what`. */
static inline void tar_add_words(struct buf *tar, const char *words)
{
    autofree char *copy = must_strdup(words);
    for (char *rest = copy, *word = NULL; (word = strsep(&rest, " "));)
        if (word[0])
            tar_add(tar, (struct item){word});
}
