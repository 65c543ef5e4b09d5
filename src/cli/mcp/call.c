#include "cli/mcp/call.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void mcp_call_free(struct mcp_call *call)
{
    json_decref(call->arguments);
    fd_drop(&call->cancel);
    client_free(&call->client);
    json_decref(call->policy);
    json_decref(call->outcome);
    buf_free(&call->text);
    buf_free(&call->note);
    json_decref(call->image);
}

const char *mcp_string(const struct mcp_call *call, const char *name)
{
    return json_text_at(call->arguments, name);
}

json_int_t mcp_integer(const struct mcp_call *call, const char *name)
{
    return json_integer_value(json_object_get(call->arguments, name));
}

bool mcp_flag(const struct mcp_call *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

json_t *mcp_guest_path(const struct mcp_call *call, const char *path)
{
    const char *folder = call->session->settings->folder;
    if (!path || !folder)
        return json_string(path ? path : folder);
    bool is_relative = *path != '/' && !text_equal(path, "~") && !text_starts(path, "~/");
    return is_relative ? json_sprintf("%s/%s", folder, path) : json_string(path);
}

void mcp_note(struct mcp_call *call, const char *format, ...)
{
    char *sentence = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&sentence, format, arguments) < 0)
        abort();
    va_end(arguments);
    buf_printf(&call->note, "%s%s", call->note.size ? " " : "", sentence);
    free(sentence);
}

bool mcp_advise(struct error *err, const char *advice)
{
    const struct error cause = *err;
    return fail(err, cause.kind, "%.340s. %s", cause.text, advice);
}
