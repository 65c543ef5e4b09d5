#include "cli/mcp/tools.h"

#include "base/text.h"
#include "cli/mcp/target.h"

static const struct {
    const char *name;
    bool (*run)(struct mcp_call *call, struct error *err);
} tools[] = {
    {"run_command", mcp_run_command},
    {"read_output", mcp_read_output},
    {"stop_process", mcp_stop_process},
    {"read_file", mcp_read_file},
    {"write_file", mcp_write_file},
    {"list_folder", mcp_list_folder},
    {"checkpoint", mcp_checkpoint},
    {"rollback", mcp_rollback},
    {"fork", mcp_fork},
    {"list_sandboxes", mcp_list_sandboxes},
    {"delete_fork", mcp_delete_fork},
    {"delete_checkpoint", mcp_delete_checkpoint},
};

static bool run(struct mcp_call *call, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (text_equal(tools[i].name, call->tool))
            return mcp_connect(call, err) && tools[i].run(call, err);
    return fail(err, ERR_UNSUPPORTED, "this build lacks the tool %s", call->tool);
}

static json_t *text_content(struct slice text)
{
    return json_pack("{ss so}", "type", "text", "text", json_repaired_string(text));
}

json_t *mcp_tool_error(const struct error *err)
{
    return json_pack("{s[o] sb}", "content", text_content(text_slice(err->text)), "isError", true);
}

json_t *mcp_call_perform(struct mcp_call *call)
{
    struct error err = {0};
    bool succeeded = run(call, &err);
    if (!succeeded && !client_was_refused(&err))
        mcp_advise(&err, "It may or may not have taken effect: check before you try again");
    json_t *result = succeeded ? json_pack("{s[] sO sb}", "content", "structuredContent",
                                           call->outcome, "isError", false)
                               : mcp_tool_error(&err);
    json_t *content = json_object_get(result, "content");
    if (succeeded) {
        if (!call->text.size)
            json_append(&call->text, call->outcome);
        json_array_append_new(content, text_content(buf_slice(&call->text)));
        if (call->image)
            json_array_append(content, call->image);
    }
    if (call->note.size) {
        json_object_set_new(call->outcome, "note", json_repaired_string(buf_slice(&call->note)));
        json_array_append_new(content, text_content(buf_slice(&call->note)));
    }
    return result;
}
