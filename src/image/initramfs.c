#include "image/initramfs.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/stat.h>

enum {
    MODULE_MAX_SIZE = 16 * MIB,
    CPIO_ALIGNMENT = 4,
    CONSOLE_MAJOR = 5,
    CONSOLE_MINOR = 1,
};

struct entry {
    const char *name;
    mode_t mode;
    struct slice contents;
    unsigned major, minor;
};

static void align(struct buf *out)
{
    buf_append_be(out, 0, -out->size % CPIO_ALIGNMENT);
}

/* cpio's "newc" format. Inode numbers matter only for hard links, and there are none. */
static void add(struct buf *out, struct entry entry)
{
    size_t name_size = strlen(entry.name) + 1;
    /* inode, mode, uid, gid, links, time, size, device (2), special device (2), name, checksum */
    const size_t header[] = {
        0, entry.mode, 0,           0,           1,         0, entry.contents.size,
        0, 0,          entry.major, entry.minor, name_size, 0,
    };
    buf_append_text(out, "070701");
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buf_printf(out, "%08zx", header[i]);
    buf_append(out, entry.name, name_size);
    align(out);
    buf_append(out, entry.contents.data, entry.contents.size);
    align(out);
}

static bool add_modules(struct buf *out, int modules_dir, struct error *err)
{
    autonames struct names modules = {0};
    if (!folder_list(modules_dir, &modules, err))
        return false;
    names_sort(&modules);
    autobuf struct buf module = {0};
    for (size_t i = 0; i < modules.count; i++) {
        if (!file_read(modules_dir, modules.name[i], MODULE_MAX_SIZE, &module, err))
            return false;
        autofree char *name = must_format("modules/%s", modules.name[i]);
        add(out, (struct entry){name, S_IFREG | 0644, buf_slice(&module)});
    }
    return true;
}

bool initramfs_build(struct slice agent, int modules_dir, struct buf *out, struct error *err)
{
    buf_clear(out);
    add(out, (struct entry){"dev", S_IFDIR | 0755});
    add(out, (struct entry){"dev/console", S_IFCHR | 0600, {0}, CONSOLE_MAJOR, CONSOLE_MINOR});
    add(out, (struct entry){"init", S_IFREG | 0755, agent});
    add(out, (struct entry){"modules", S_IFDIR | 0755});
    if (modules_dir >= 0 && !add_modules(out, modules_dir, err))
        return false;
    add(out, (struct entry){"TRAILER!!!"});
    return true;
}
