#include "cli/mcp/processes.h"

#include "base/text.h"
#include "cli/mcp/target.h"

enum {
    PROCESSES_MAX = 1024, /* as many as a sandbox runs */
    PROCESSES_LISTED = 32,
    COMMAND_SHOWN_SIZE = 100,
};

void processes_add(struct mcp_call *call, const struct execution *execution,
                   char name[MCP_NAME_SIZE])
{
    struct mcp_session *session = call->session;
    const char *command = mcp_string(call, "command");
    char shown[COMMAND_SHOWN_SIZE];
    text_printable(shown, sizeof(shown), command, strlen(command));
    HOLD(&session->process_lock);
    if (json_object_size(session->processes) == PROCESSES_MAX)
        json_object_del(session->processes,
                        json_object_iter_key(json_object_iter(session->processes)));
    text_format(name, MCP_NAME_SIZE, "process-%u", ++session->process_serial);
    json_object_set_new(session->processes, name,
                        json_pack("{ss ss ss s{sI}}", "id", execution->process_id, "sandbox",
                                  call->sandbox.name, "command", shown, "read", call->sandbox.name,
                                  execution->seq));
}

static json_t *copy_record(struct mcp_session *session, const char *name)
{
    HOLD(&session->process_lock);
    return json_deep_copy(json_object_get(session->processes, name));
}

bool processes_resume(struct mcp_call *call, struct execution *out, struct error *err)
{
    const char *name = mcp_string(call, "process"), *place = mcp_string(call, "sandbox");
    json_auto_t *record = copy_record(call->session, name);
    if (!record)
        return fail(err, ERR_INVALID,
                    "you have no background command named '%.70s'. list_sandboxes shows them",
                    name);
    if (!mcp_enter(call, place ? place : reply_text(record, "sandbox"), err))
        return false;
    text_copy(out->process_id, ID_SIZE, reply_text(record, "id"));
    out->seq =
        json_integer_value(json_object_get(json_object_get(record, "read"), call->sandbox.name));
    return true;
}

void processes_mark_read(struct mcp_call *call, const char *name, const struct execution *execution)
{
    HOLD(&call->session->process_lock);
    json_t *read = json_object_get(json_object_get(call->session->processes, name), "read");
    json_object_set_new(read, call->sandbox.name, json_integer(execution->seq));
}

void processes_rewind(struct mcp_call *call)
{
    HOLD(&call->session->process_lock);
    const char *name = NULL;
    json_t *record = NULL;
    json_object_foreach (call->session->processes, name, record)
        json_object_del(json_object_get(record, "read"), call->sandbox.name);
}

json_t *processes_list(struct mcp_session *session)
{
    HOLD(&session->process_lock);
    json_t *list = json_array(), *record = NULL;
    size_t left = json_object_size(session->processes);
    const char *name = NULL;
    json_object_foreach (session->processes, name, record)
        if (left-- <= PROCESSES_LISTED)
            json_array_append_new(list, json_pack("{ss ss ss}", "name", name, "sandbox",
                                                  reply_text(record, "sandbox"), "command",
                                                  reply_text(record, "command")));
    return list;
}
