/*
 * What the overlay shows at a path follows from the upper folder's entry there and, for a folder,
 * from the template's folder that it lies over. That one stays with the inode through any rename.
 * So a folder that is the same inode as before, or a new one over the template's folder of the same
 * path, is compared entry by entry. Any other folder is taken whole, from the overlay's view.
 */
#include "base/text.h"
#include "guest/build_layer.h"

#include <fcntl.h>

/* Files with several names, of which the layer does not have all. */
struct parted {
    struct layer *layer;
    struct buf inodes; /* ascending */
};

void layer_free(struct layer *layer)
{
    for (size_t i = 0; i < layer->count; i++)
        free(layer->entry[i].path);
    free(pointer_move(&layer->entry));
}

static struct layer_entry *append(struct layer *layer, const char *path, size_t size,
                                  enum layer_entry_kind kind)
{
    if (layer->count == layer->capacity) {
        layer->capacity = 2 * layer->capacity + 1;
        layer->entry = must_realloc(layer->entry, layer->capacity * sizeof(*layer->entry));
    }
    layer->entry[layer->count] = (struct layer_entry){must_strndup(path, size), kind};
    return &layer->entry[layer->count++];
}

/* The folders that lead to the last entry are there already. */
static struct layer_entry *add(struct layer *layer, const char *path, enum layer_entry_kind kind)
{
    const char *last = layer->count ? layer->entry[layer->count - 1].path : "";
    size_t shared = 0;
    while (last[shared] && last[shared] == path[shared])
        shared++;
    for (size_t at = shared; path[at]; at++)
        if (path[at] == '/' && (at > shared || last[at]))
            append(layer, path, at, LAYER_PRESENT);
    return append(layer, path, strlen(path), kind);
}

static bool add_seen(void *context, const char *path, const struct statx *status, struct error *err)
{
    (void)err;
    if (S_ISSOCK(status->stx_mode))
        return true;
    struct layer_entry *entry = add(context, path, LAYER_PRESENT);
    if (!S_ISDIR(status->stx_mode) && status->stx_nlink > 1) {
        entry->link_count = status->stx_nlink;
        entry->inode = status->stx_ino;
    }
    return true;
}

/* The view numbers its inodes in its own way. */
static bool look_up(const struct layer *layer, const char *path, struct statx *out,
                    struct error *err)
{
    pulse_beat(layer->pulse);
    return statx(layer->view, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, out) == 0 ||
           fail_errno(err, "cannot read /%s", path);
}

static bool is_folder(const struct item *item)
{
    return item->kind == ITEM_FOLDER || item->kind == ITEM_DETACHED_FOLDER;
}

static bool is_same_inode(const struct item *old, const struct item *now)
{
    return old && now && old->inode == now->inode && old->born_ns == now->born_ns &&
           is_folder(old) == is_folder(now);
}

static bool is_taken_whole(const struct item *old, const struct item *now)
{
    return is_folder(now) && (old ? !is_same_inode(old, now) : now->kind == ITEM_DETACHED_FOLDER);
}

static bool add_if_changed(struct layer *layer, const struct item *old, const struct item *now,
                           struct error *err)
{
    if (now->kind == ITEM_ABSENT) {
        if (!old || old->kind != ITEM_ABSENT)
            add(layer, now->path, LAYER_REMOVED);
        return true;
    }
    if (is_same_inode(old, now) && old->changed_ns == now->changed_ns)
        return true;
    if (is_folder(now) || now->link_count == 1)
        return add(layer, now->path, LAYER_PRESENT);
    struct statx status;
    return look_up(layer, now->path, &status, err) && add_seen(layer, now->path, &status, err);
}

static bool add_changed(struct layer *layer, const struct inventory *before,
                        const struct inventory *after, struct error *err)
{
    const struct walk everything = {layer->view, add_seen, layer, layer->pulse};
    const char *whole = NULL;
    for (size_t i = 0; i < after->count; i++) {
        const struct item *now = after->item[i];
        if (whole && walk_is_below(now->path, whole))
            continue;
        const struct item *old = inventory_find(before, now->path);
        if (is_taken_whole(old, now)) {
            whole = now->path;
            add(layer, whole, LAYER_OPAQUE);
            if (!walk_below(&everything, whole, err))
                return false;
        } else if (!add_if_changed(layer, old, now, err)) {
            return false;
        }
    }
    return true;
}

/* What never was in the template leaves no whiteout. */
static void add_vanished(struct layer *layer, const struct inventory *before,
                         const struct inventory *after)
{
    for (size_t i = 0; i < before->count; i++) {
        const char *path = before->item[i]->path, *slash = strrchr(path, '/');
        if (before->item[i]->kind == ITEM_ABSENT || inventory_find(after, path))
            continue;
        autofree char *folder = slash ? must_strndup(path, (size_t)(slash - path)) : NULL;
        if (!folder || is_same_inode(inventory_find(before, folder), inventory_find(after, folder)))
            add(layer, path, LAYER_REMOVED);
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct layer_entry *a = left, *b = right;
    int order = walk_order(a->path, b->path);
    return order ? order : (int)b->kind - (int)a->kind;
}

/* Sorts, and drops what is there twice or goes without saying. */
static void put_in_order(struct layer *layer)
{
    if (layer->count)
        qsort(layer->entry, layer->count, sizeof(*layer->entry), compare_entries);
    const char *opaque = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < layer->count; i++) {
        const struct layer_entry entry = layer->entry[i];
        if ((kept && text_equal(entry.path, layer->entry[kept - 1].path)) ||
            (entry.kind == LAYER_REMOVED && opaque && walk_is_below(entry.path, opaque))) {
            free(entry.path);
            continue;
        }
        if (entry.kind == LAYER_OPAQUE)
            opaque = entry.path;
        layer->entry[kept++] = entry;
    }
    layer->count = kept;
}

static int compare_inodes(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static int compare_linked(const void *left, const void *right)
{
    const struct layer_entry *a = *(void *const *)left, *b = *(void *const *)right;
    int order = compare_inodes(&a->inode, &b->inode);
    return order ? order : (a > b) - (a < b);
}

/* Leaves the layer finished, but for the files that this finds to be parted. */
static void join_links(struct parted *parted)
{
    struct layer *layer = parted->layer;
    put_in_order(layer);
    buf_clear(&parted->inodes);
    autofree struct layer_entry **linked = must_alloc((layer->count + 1) * sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < layer->count; i++)
        if (layer->entry[i].link_count)
            linked[count++] = &layer->entry[i];
    qsort(linked, count, sizeof(void *), compare_linked);
    for (size_t first = 0, next = 0; first < count; first = next) {
        for (; next < count && linked[next]->inode == linked[first]->inode; next++)
            linked[next]->first_name = next == first ? NULL : linked[first]->path;
        if (next - first < linked[first]->link_count)
            buf_append(&parted->inodes, &linked[first]->inode, sizeof(uint64_t));
    }
}

static bool add_if_parted(void *context, const char *path, const struct statx *status,
                          struct error *err)
{
    struct parted *parted = context;
    const uint64_t inode = status->stx_ino;
    return S_ISDIR(status->stx_mode) ||
           !bsearch(&inode, parted->inodes.data, parted->inodes.size / sizeof(inode), sizeof(inode),
                    compare_inodes) ||
           add_seen(parted->layer, path, status, err);
}

/* A file that is in the layer comes anew, so all its names must come with it. */
static bool add_other_names(struct parted *parted, const struct inventory *after, struct error *err)
{
    struct layer *layer = parted->layer;
    join_links(parted);
    if (!parted->inodes.size)
        return true;
    for (size_t i = 0; i < after->count; i++) {
        const struct item *item = after->item[i];
        struct statx status;
        if (item->kind == ITEM_FILE && item->link_count > 1 &&
            (!look_up(layer, item->path, &status, err) ||
             !add_if_parted(parted, item->path, &status, err)))
            return false;
    }
    join_links(parted);
    if (!parted->inodes.size)
        return true;
    /* Only a linked file in a renamed folder of the template costs a look at all of that. */
    if (!walk_below(&(struct walk){layer->view, add_if_parted, parted, layer->pulse}, "", err))
        return false;
    join_links(parted);
    return true;
}

bool layer_find(struct layer *layer, const struct inventory *before, const struct inventory *after,
                struct error *err)
{
    if (!add_changed(layer, before, after, err))
        return false;
    add_vanished(layer, before, after);
    struct parted parted = {layer};
    bool found = add_other_names(&parted, after, err);
    buf_free(&parted.inodes);
    return found;
}
