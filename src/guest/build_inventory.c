#include "guest/build_inventory.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/reader.h"

#include <stdalign.h>
#include <sys/xattr.h>
#include <time.h>

#define FILE_NAME "inventory"

enum {
    INVENTORY_MAX_SIZE = 1024 * MIB,
};

struct survey {
    int upper;
    struct buf *bytes;
};

void inventory_free(struct inventory *inventory)
{
    buf_free(&inventory->bytes);
    free(pointer_move(&inventory->item));
}

static uint64_t ns_of(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static size_t padding_after(size_t size)
{
    return -size % alignof(struct item);
}

static bool find_kind(int upper, const char *path, const struct statx *status, uint32_t *out,
                      struct error *err)
{
    if (!S_ISDIR(status->stx_mode)) {
        const bool whiteout =
            S_ISCHR(status->stx_mode) && !status->stx_rdev_major && !status->stx_rdev_minor;
        *out = whiteout || S_ISSOCK(status->stx_mode) ? ITEM_ABSENT : ITEM_FILE;
        return true;
    }
    autoclose int folder = -1;
    if (!file_open(upper, path, O_RDONLY | O_DIRECTORY, &folder, err))
        return false;
    const bool detached = fgetxattr(folder, "trusted.overlay.opaque", NULL, 0) > 0 ||
                          fgetxattr(folder, "trusted.overlay.redirect", NULL, 0) > 0;
    *out = detached ? ITEM_DETACHED_FOLDER : ITEM_FOLDER;
    return true;
}

static bool add_item(void *context, const char *path, const struct statx *status, struct error *err)
{
    static const uint8_t zeros[alignof(struct item)];
    const struct survey *survey = context;
    struct item item = {status->stx_ino, ns_of(status->stx_btime), ns_of(status->stx_ctime),
                        .link_count = status->stx_nlink};
    if (!find_kind(survey->upper, path, status, &item.kind, err))
        return false;
    buf_append(survey->bytes, &item, sizeof(item));
    buf_append(survey->bytes, path, strlen(path) + 1);
    buf_append(survey->bytes, zeros, padding_after(survey->bytes->size));
    return survey->bytes->size <= INVENTORY_MAX_SIZE ||
           fail(err, ERR_LIMIT, "the build has made too many files to keep track of");
}

static bool make_index(struct inventory *inventory, struct error *err)
{
    autobuf struct buf index = {0};
    for (struct reader rest = rd_start(buf_slice(&inventory->bytes)); rest.left;) {
        const void *item = rd_take(&rest, sizeof(struct item)).data;
        rd_take(&rest, padding_after(rd_string(&rest).size + 1));
        if (rest.bad)
            return fail(err, ERR_INVALID, "the list of the build's files is damaged");
        buf_append(&index, &item, sizeof(item));
    }
    inventory->count = index.size / sizeof(void *);
    inventory->item = pointer_move(&index.data);
    return true;
}

/* Files get their times from a clock that moves in ticks of some milliseconds. */
static void await_next_tick(void)
{
    struct timespec start, now, tick;
    clock_gettime(CLOCK_REALTIME_COARSE, &start);
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    do {
        nanosleep(&tick, NULL);
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec && now.tv_nsec == start.tv_nsec);
}

bool inventory_take(int upper, struct pulse pulse, struct inventory *out, struct error *err)
{
    struct survey survey = {upper, &out->bytes};
    if (!walk_below(&(struct walk){upper, add_item, &survey, pulse}, "", err))
        return false;
    await_next_tick();
    return make_index(out, err);
}

/* Not durably: a build does not outlive its machine, and a sync would wait for the step's files. */
bool inventory_save(const struct inventory *inventory, int dir, struct error *err)
{
    autoclose int file = -1;
    if (file_create(dir, FILE_NAME, 0600, &file, err) &&
        file_write_at(file, inventory->bytes.data, inventory->bytes.size, 0, err))
        return true;
    unlinkat(dir, FILE_NAME, 0);
    return fail_wrap(err, "cannot note the build's files on its disk");
}

bool inventory_load(int dir, struct inventory *out, struct error *err)
{
    return (file_read(dir, FILE_NAME, INVENTORY_MAX_SIZE, &out->bytes, err) ||
            fail_wrap(err, "the state before this step is not known")) &&
           make_index(out, err);
}

static int compare_to_item(const void *path, const void *item)
{
    return walk_order(path, (*(const struct item *const *)item)->path);
}

const struct item *inventory_find(const struct inventory *inventory, const char *path)
{
    if (!inventory->count)
        return NULL;
    const struct item *const *found =
        bsearch(path, inventory->item, inventory->count, sizeof(void *), compare_to_item);
    return found ? *found : NULL;
}
