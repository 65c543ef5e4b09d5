/* The tools for a sandbox's files. A path travels in a request's body, and only the guest opens it.
 */
#include "base/base64.h"
#include "base/text.h"
#include "cli/mcp/excerpt.h"
#include "cli/mcp/target.h"
#include "cli/mcp/tools.h"
#include "cli/sandboxes.h"

#include <ctype.h>
#include <limits.h>

enum {
    IMAGE_MAX_SIZE = 3 * MIB, /* in base64, within what models' APIs take */
    SIGNATURE_SIZE = 12,
    ENTRIES_MAX = 500,
    LISTING_MAX_SIZE = 32 * KIB,
};

/* Takes `fields`, to which it adds the path and the user. */
static bool ask_raw(struct mcp_call *call, const char *verb, json_t *fields, struct buf *out,
                    struct error *err)
{
    json_auto_t *body =
        json_pack("{so ss*}", "path", mcp_guest_path(call, mcp_string(call, "path")), "user",
                  call->session->settings->user);
    json_object_update_new(body, fields);
    autofree char *path = sandbox_path(call->sandbox.id, verb);
    buf_clear(out);
    if (client_call_raw(&call->client, &(struct call){"POST", path, body}, out, err))
        return true;
    if (err->kind == ERR_NOT_FOUND)
        return mcp_advise(err, "list_folder shows what there is");
    return strstr(err->text, strerror(EACCES)) &&
           mcp_advise(err, "Try run_command, with sudo if the sandbox has it");
}

static bool ask(struct mcp_call *call, const char *verb, json_t *fields, json_t **out,
                struct error *err)
{
    autobuf struct buf reply = {0};
    return ask_raw(call, verb, fields, &reply, err) && json_parse(buf_slice(&reply), out, err);
}

static bool read_part(struct mcp_call *call, size_t size, struct buf *out, struct error *err)
{
    return ask_raw(
        call, "/files:read",
        json_pack("{sI sI}", "offset", mcp_integer(call, "offset"), "length", (json_int_t)size),
        out, err);
}

static bool begin_outcome(struct mcp_call *call, json_t **entry, struct error *err)
{
    json_auto_t *found = NULL;
    if (!ask(call, "/files:stat", json_object(), &found, err))
        return false;
    *entry = json_incref(json_object_get(found, "entry"));
    call->outcome =
        json_pack("{ss ss}", "sandbox", call->sandbox.name, "path", reply_text(*entry, "path"));
    return true;
}

static const char *image_type(const struct buf *file)
{
    const char *start = buf_text(file);
    if (file->size < SIGNATURE_SIZE)
        return NULL;
    if (text_starts(start, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (text_starts(start, "\xff\xd8\xff"))
        return "image/jpeg";
    if ((text_starts(start, "GIF87a") || text_starts(start, "GIF89a")) &&
        memchr(start, 0, file->size))
        return "image/gif";
    return text_starts(start, "RIFF") && text_starts(start + 8, "WEBP") ? "image/webp" : NULL;
}

static json_t *base64_string(struct slice data)
{
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, data);
    return json_string(buf_text(&encoded));
}

static bool show_image(struct mcp_call *call, const char *type, struct error *err)
{
    autobuf struct buf data = {0};
    if (!read_part(call, IMAGE_MAX_SIZE + 1, &data, err))
        return false;
    if (data.size > IMAGE_MAX_SIZE)
        return fail(err, ERR_LIMIT,
                    "this image is larger than %d bytes. Make a smaller copy with run_command, or "
                    "read its bytes with encoding base64",
                    IMAGE_MAX_SIZE);
    call->image = json_pack("{ss ss so}", "type", "image", "mimeType", type, "data",
                            base64_string(buf_slice(&data)));
    json_object_update_new(call->outcome, json_pack("{si ss}", "offset", 0, "encoding", "image"));
    return true;
}

/* `part` without the halves of characters at its ends, unless nothing else is left. */
static struct slice whole_characters(struct slice part, bool is_start, bool is_end)
{
    struct slice text = is_start ? part : utf8_trim_start(part);
    text = is_end ? text : utf8_trim_end(text);
    return text.size ? text : part;
}

static void show_part(struct mcp_call *call, const struct buf *data)
{
    const char *encoding = mcp_string(call, "encoding");
    json_int_t offset = mcp_integer(call, "offset");
    struct slice part = {(const uint8_t *)buf_text(data),
                         MIN_OF(data->size, (size_t)mcp_integer(call, "length"))};
    bool goes_on = data->size > part.size;
    struct slice text = whole_characters(part, !offset, !goes_on);
    bool is_text = text_equal(encoding, "auto")
                       ? utf8_valid(text) && !memchr(text.data, 0, text.size)
                       : text_equal(encoding, "text");
    if (is_text) {
        offset += text.data - part.data;
        part = text;
    }
    json_t *content = is_text ? json_repaired_string(part) : base64_string(part);
    buf_append(&call->text, json_string_value(content), json_string_length(content));
    json_object_update_new(call->outcome,
                           json_pack("{sI ss so}", "offset", offset, "encoding",
                                     is_text ? "text" : "base64", "content", content));
    if (!is_text && text_equal(encoding, "auto"))
        mcp_note(call, "This is not UTF-8 text, so it is shown in base64.");
    if (!goes_on)
        return;
    offset += (json_int_t)part.size;
    json_object_set_new(call->outcome, "next_offset", json_integer(offset));
    mcp_note(call, "The file goes on: read more with offset %lld.", offset);
}

bool mcp_read_file(struct mcp_call *call, struct error *err)
{
    json_auto_t *entry = NULL;
    autobuf struct buf data = {0};
    /* More than was asked for, to learn whether the file goes on, and what it is. */
    size_t size = (size_t)mcp_integer(call, "length") + SIGNATURE_SIZE;
    if (!mcp_enter(call, mcp_string(call, "sandbox"), err) || !begin_outcome(call, &entry, err))
        return false;
    if (text_equal(reply_text(entry, "file_type"), "directory"))
        return fail(err, ERR_INVALID, "%.300s is a folder. Use list_folder",
                    reply_text(entry, "path"));
    if (!read_part(call, size, &data, err))
        return false;
    /* That of a link is its own, and files in /proc claim to have none. */
    json_t *whole = json_object_get(entry, "size_bytes");
    if (text_equal(reply_text(entry, "file_type"), "file") &&
        json_integer_value(whole) >= (json_int_t)data.size)
        json_object_set(call->outcome, "size", whole);
    const char *type = image_type(&data);
    if (type && !mcp_integer(call, "offset") && text_equal(mcp_string(call, "encoding"), "auto"))
        return show_image(call, type, err);
    show_part(call, &data);
    return true;
}

/* Base64 often comes in lines, or without its padding. */
static bool decode_loosely(struct slice text, struct buf *out, struct error *err)
{
    autobuf struct buf tidy = {0};
    for (size_t i = 0; i < text.size; i++)
        if (!isspace(text.data[i]))
            buf_append(&tidy, text.data + i, 1);
    while (tidy.size % 4)
        buf_append_text(&tidy, "=");
    return base64_decode(out, buf_slice(&tidy)) ||
           fail(err, ERR_INVALID, "'content' is not base64. For text, leave encoding out");
}

bool mcp_write_file(struct mcp_call *call, struct error *err)
{
    const json_t *content = json_object_get(call->arguments, "content");
    struct slice data = {(const uint8_t *)json_string_value(content), json_string_length(content)};
    autobuf struct buf decoded = {0};
    if (text_equal(mcp_string(call, "encoding"), "base64")) {
        if (!decode_loosely(data, &decoded, err))
            return false;
        data = buf_slice(&decoded);
    }
    json_auto_t *written = NULL, *entry = NULL;
    if (!mcp_enter(call, mcp_string(call, "sandbox"), err) ||
        !ask(call, "/files:write",
             json_pack("{so sb sb}", "data_base64", base64_string(data), "parents", true, "append",
                       mcp_flag(call, "append")),
             &written, err))
        return false;
    /* It is written, even if it has gone again. */
    if (!begin_outcome(call, &entry, err))
        call->outcome =
            json_pack("{ss ss}", "sandbox", call->sandbox.name, "path", mcp_string(call, "path"));
    json_object_set_new(call->outcome, "bytes_written", json_integer((json_int_t)data.size));
    return true;
}

/* Adds its line to `text`. The first `skip` bytes of its path are the folder's. */
static json_t *list_entry(const json_t *entry, size_t skip, struct buf *text)
{
    const char *path = reply_text(entry, "path"), *type = reply_text(entry, "file_type");
    const char *name = path + MIN_OF(skip, strlen(path));
    const char *target = json_text_at(entry, "symlink_target");
    json_t *size = text_equal(type, "file") ? json_object_get(entry, "size_bytes") : NULL;
    char shown[PATH_MAX];
    autofree char *line = must_format("%s%s%s%s", name, text_equal(type, "directory") ? "/" : "",
                                      target ? " -> " : "", target ? target : "");
    text_printable(shown, sizeof(shown), line, strlen(line));
    buf_printf(text, "\n%s", shown);
    if (size)
        buf_printf(text, " (%lld bytes)", json_integer_value(size));
    return json_pack("{so ss sO* ss*}", "name", json_repaired_string(text_slice(name)), "type",
                     type, "size", size, "target", target);
}

bool mcp_list_folder(struct mcp_call *call, struct error *err)
{
    json_auto_t *folder = NULL, *listing = NULL;
    if (!mcp_enter(call, mcp_string(call, "sandbox"), err) || !begin_outcome(call, &folder, err))
        return false;
    if (!ask(call, "/files:list", json_pack("{sI}", "depth", mcp_integer(call, "depth")), &listing,
             err))
        return err->kind == ERR_INVALID &&
               mcp_advise(err, "run_command can do more, with ls or find");
    const json_t *all = json_object_get(listing, "entries");
    /* The first is right inside the folder. */
    const char *first = reply_text(json_array_get(all, 0), "path"), *slash = strrchr(first, '/');
    size_t skip = slash ? (size_t)(slash + 1 - first) : 0, count = 0;
    json_t *entries = json_array();
    buf_printf(&call->text, "%s:%s", reply_text(folder, "path"), *first ? "" : " empty");
    while (count < MIN_OF(json_array_size(all), ENTRIES_MAX) && call->text.size < LISTING_MAX_SIZE)
        json_array_append_new(entries, list_entry(json_array_get(all, count++), skip, &call->text));
    size_t omitted = json_array_size(all) - count;
    json_object_update_new(call->outcome, json_pack("{so sI}", "entries", entries,
                                                    "omitted_entries", (json_int_t)omitted));
    if (omitted)
        mcp_note(call, "%zu more entries were left out. List less deep, or use run_command.",
                 omitted);
    return true;
}
