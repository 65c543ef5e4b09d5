#include "cli/mcp/message.h"

#include "base/text.h"
#include "cli/encoding.h"

#include <stdarg.h>
#include <stdio.h>

#define META_PREFIX "io.modelcontextprotocol/"

enum {
    REVISION_SHOWN_SIZE = 64
};

static const char *const revision_names[] = {
    [MCP_2024_11_05] = "2024-11-05", [MCP_2025_03_26] = "2025-03-26",
    [MCP_2025_06_18] = "2025-06-18", [MCP_2025_11_25] = "2025-11-25",
    [MCP_2026_07_28] = "2026-07-28",
};

const char *mcp_revision_name(enum mcp_revision revision)
{
    return revision_names[revision];
}

enum mcp_revision mcp_revision_named(const char *name)
{
    for (size_t i = MCP_2024_11_05; name && i < COUNT_OF(revision_names); i++)
        if (text_equal(name, revision_names[i]))
            return (enum mcp_revision)i;
    return MCP_NO_REVISION;
}

json_t *mcp_revisions(void)
{
    json_t *names = json_array();
    for (size_t i = COUNT_OF(revision_names) - 1; i > MCP_NO_REVISION; i--)
        json_array_append_new(names, json_string(revision_names[i]));
    return names;
}

json_t *mcp_identity(void)
{
    return json_pack("{ss ss}", "name", "airlock", "version", AIRLOCK_VERSION);
}

const char *mcp_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return json_is_text(value) ? text : NULL;
}

json_t *mcp_result(const struct mcp_request *request, json_t *result)
{
    if (request->revision >= MCP_2026_07_28)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META_PREFIX "serverInfo", mcp_identity()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", request->id, "result", result);
}

json_t *mcp_error(const struct mcp_request *request, enum mcp_code code, const char *format, ...)
{
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    /* For an id that could not be read, JSON-RPC has null, and later revisions have no id. */
    bool is_plain = request->revision != MCP_NO_REVISION && request->revision < MCP_2025_11_25;
    json_t *id = !request->id && is_plain ? json_null() : request->id;
    return json_pack("{ss sO* s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_repaired_string(text_slice(text)));
}

static bool is_blank(const struct buf *line)
{
    size_t mark = byte_order_mark_size(buf_text(line));
    return mark + strspn(buf_text(line) + mark, " \t\r") == line->size;
}

bool mcp_lines_next(struct mcp_lines *lines, struct slice *input)
{
    while (input->size) {
        if (lines->whole) {
            buf_free(&lines->line);
            *lines = (struct mcp_lines){0};
        }
        const uint8_t *end = memchr(input->data, '\n', input->size);
        size_t size = end ? (size_t)(end - input->data) : input->size;
        lines->too_long |= size > MCP_LINE_MAX_SIZE - lines->line.size;
        if (!lines->too_long)
            buf_append(&lines->line, input->data, size);
        lines->whole = end != NULL;
        size += lines->whole;
        *input = (struct slice){input->data + size, input->size - size};
        if (lines->whole && (lines->too_long || !is_blank(&lines->line)))
            return true;
    }
    return false;
}

static json_t *as_id(json_t *value)
{
    bool fits = json_is_string(value) && json_string_length(value) <= MCP_ID_MAX_SIZE;
    return fits || json_is_integer(value) ? value : NULL;
}

/*
 * A client waits for an answer with its id. So a line that we refuse for a repeated key, bad UTF-8
 * or half a surrogate pair is read again with those forgiven, for the id alone.
 */
static json_t *salvage(const struct buf *line)
{
    autobuf struct buf text = {0};
    utf8_repair(&text, buf_slice(line));
    for (size_t i = 0; i + 2 < text.size; i++)
        if (text.data[i] == '\\' && text.data[++i] == 'u' &&
            (text.data[i + 1] == 'd' || text.data[i + 1] == 'D'))
            text.data[i + 1] = '1';
    size_t skip = byte_order_mark_size(buf_text(&text));
    return json_loadb(buf_text(&text) + skip, text.size - skip, JSON_ALLOW_NUL, NULL);
}

bool mcp_decode(const struct mcp_lines *lines, enum mcp_revision agreed, json_t **out)
{
    struct mcp_request unread = {.revision = agreed};
    json_auto_t *value = NULL;
    struct error err = {0};
    *out = NULL;
    if (lines->too_long) {
        *out = mcp_error(&unread, MCP_INVALID_REQUEST, "a message may have at most %d bytes",
                         MCP_LINE_MAX_SIZE);
    } else if (!json_parse(buf_slice(&lines->line), &value, &err)) {
        value = salvage(&lines->line);
        unread.id = as_id(json_object_get(value, "id"));
        *out = mcp_error(&unread, MCP_PARSE_ERROR, "%s", err.text);
    } else if (json_is_array(value) && agreed != MCP_2025_03_26) {
        *out = mcp_error(&unread, MCP_INVALID_REQUEST,
                         "only revision 2025-03-26 has batches: send one message a line");
    } else if (json_is_array(value) &&
               (!json_array_size(value) || json_array_size(value) > MCP_BATCH_MAX)) {
        *out = mcp_error(&unread, MCP_INVALID_REQUEST, "a batch has from 1 to %d messages",
                         MCP_BATCH_MAX);
    }
    if (*out)
        return false;
    *out = json_incref(value);
    return true;
}

static json_t *refuse_revision(const struct mcp_request *request, const char *name)
{
    char shown[REVISION_SHOWN_SIZE];
    text_printable(shown, sizeof(shown), name, strlen(name));
    json_t *answer = mcp_error(request, MCP_UNSUPPORTED_REVISION, "Unsupported protocol version");
    json_object_set_new(json_object_get(answer, "error"), "data",
                        json_pack("{so ss}", "supported", mcp_revisions(), "requested", shown));
    return answer;
}

static json_t *inspect_meta(struct mcp_request *request)
{
    const json_t *meta = json_object_get(request->params, "_meta");
    const json_t *revision = json_object_get(meta, META_PREFIX "protocolVersion");
    request->progress_token = as_id(json_object_get(meta, "progressToken"));
    if (!revision)
        return NULL;
    if (!mcp_text(revision))
        return mcp_error(request, MCP_INVALID_PARAMS, "the protocol version must be a string");
    request->revision = mcp_revision_named(mcp_text(revision));
    if (request->revision == MCP_NO_REVISION)
        return refuse_revision(request, mcp_text(revision));
    if (!json_is_object(json_object_get(meta, META_PREFIX "clientCapabilities")))
        return mcp_error(request, MCP_INVALID_PARAMS,
                         "_meta lacks the object " META_PREFIX "clientCapabilities");
    return NULL;
}

json_t *mcp_inspect(json_t *message, enum mcp_revision agreed, struct mcp_request *out)
{
    json_t *id = json_object_get(message, "id"), *method = json_object_get(message, "method");
    const char *version = mcp_text(json_object_get(message, "jsonrpc"));
    *out = (struct mcp_request){mcp_text(method), as_id(id), json_object_get(message, "params"),
                                .revision = agreed};
    /* We ask nothing, and to answer an answer could go on for ever. */
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return NULL;
    if (!version || !text_equal(version, "2.0") || !out->method)
        return mcp_error(out, MCP_INVALID_REQUEST,
                         "a message is an object with \"jsonrpc\": \"2.0\" and a method's name");
    if (id && !out->id)
        return mcp_error(out, MCP_INVALID_REQUEST,
                         "an id is an integer, or a string of at most %d bytes", MCP_ID_MAX_SIZE);
    if (!id)
        return NULL;
    if (out->params && !json_is_object(out->params) && !json_is_null(out->params))
        return mcp_error(out, MCP_INVALID_PARAMS, "params must be an object");
    return inspect_meta(out);
}
