#include "api/envd/entries.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <sys/stat.h>

static struct slice entry_name(struct slice path)
{
    const uint8_t *slash = path.size > 1 ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? (struct slice){slash + 1, (size_t)(path.data + path.size - slash - 1)} : path;
}

/* NULL if there is none. */
static json_t *render_metadata(struct slice attributes)
{
    json_auto_t *metadata = json_object();
    for (struct reader rest = rd_start(attributes); rest.left;) {
        const char *name = (const char *)rd_string(&rest).data;
        struct slice value = rd_string(&rest);
        if (rest.bad || !text_starts(name, METADATA_ATTRIBUTE_PREFIX))
            continue;
        autobuf struct buf key = {0};
        utf8_repair(&key, text_slice(name + strlen(METADATA_ATTRIBUTE_PREFIX)));
        json_object_set_new(metadata, buf_text(&key), json_repaired_string(value));
    }
    return json_object_size(metadata) ? json_incref(metadata) : NULL;
}

static json_t *render_permissions(const struct file_info *info)
{
    char text[] = "?rwxrwxrwx";
    static const char kinds[] = {[FILE_TYPE_OTHER] = '?',
                                 [FILE_TYPE_REGULAR] = '-',
                                 [FILE_TYPE_FOLDER] = 'd',
                                 [FILE_TYPE_LINK] = 'l'};
    text[0] = kinds[info->type];
    for (size_t i = 1; text[i]; i++)
        if (!(info->mode & S_IRUSR >> (i - 1)))
            text[i] = '-';
    return json_string(text);
}

json_t *entry_render(const struct file_info *info)
{
    /* A socket, a pipe or a device has no type, and clients leave it out of their lists. */
    static const char *const types[] = {[FILE_TYPE_REGULAR] = "FILE_TYPE_FILE",
                                        [FILE_TYPE_FOLDER] = "FILE_TYPE_DIRECTORY",
                                        [FILE_TYPE_LINK] = "FILE_TYPE_SYMLINK"};
    bool link = info->type == FILE_TYPE_LINK;
    bool as_target = link && info->target_type != FILE_TYPE_OTHER;
    char modified[TIMESTAMP_SIZE];
    clock_format(modified, info->modified_ns / NS_PER_MS);
    json_t *entry = json_pack(
        "{so so ss* so si so so so ss so*}", "name", json_repaired_string(entry_name(info->path)),
        "path", json_repaired_string(info->path), "type",
        types[as_target ? info->target_type : info->type], "size",
        json_sprintf("%" PRIu64, info->size), "mode",
        (int)((as_target ? info->target_mode : info->mode) & ACCESSPERMS), "permissions",
        render_permissions(info), "owner", json_repaired_string(info->owner), "group",
        json_repaired_string(info->group), "modifiedTime", modified, "metadata",
        render_metadata(info->attributes));
    if (link) {
        struct slice target = info->link_resolved.size ? info->link_resolved : info->link_text;
        json_object_set_new(entry, "symlinkTarget", json_repaired_string(target));
        json_object_set_new(entry, "isSymlink", json_true());
    }
    return entry;
}

json_t *entry_render_written(const struct file_info *info)
{
    return json_pack("{so so ss so*}", "name", json_repaired_string(entry_name(info->path)), "path",
                     json_repaired_string(info->path), "type", "file", "metadata",
                     render_metadata(info->attributes));
}

json_t *entry_render_event(const struct file_event *event)
{
    static const char *const types[FILE_EVENT_OVERFLOW + 1] = {
        [FILE_EVENT_CREATED] = "EVENT_TYPE_CREATE", [FILE_EVENT_MODIFIED] = "EVENT_TYPE_WRITE",
        [FILE_EVENT_REMOVED] = "EVENT_TYPE_REMOVE", [FILE_EVENT_RENAMED] = "EVENT_TYPE_RENAME",
        [FILE_EVENT_CHMOD] = "EVENT_TYPE_CHMOD",
    };
    return json_pack("{so ss* so*}", "name", json_repaired_string(event->name), "type",
                     types[event->type], "entry", event->info ? entry_render(event->info) : NULL);
}
