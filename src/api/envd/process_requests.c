#include "api/envd/process_requests.h"

#include "api/envd/message.h"
#include "base/json.h"
#include "base/text.h"

#include <signal.h>

enum {
    DEFAULT_COLS = 80,
    DEFAULT_ROWS = 24,
};

void start_request_free(struct start_request *request)
{
    json_decref(request->command.argv);
}

static bool read_argv(const json_t *process, json_t *argv, struct error *err)
{
    const char *program = "";
    json_t *args = message_field(process, "args");
    if (!message_text(process, "cmd", &program, err))
        return false;
    if (!*program)
        return fail(err, ERR_INVALID, "process.cmd is missing");
    json_array_append_new(argv, json_string(program));
    bool valid = !args || json_array_extend(argv, args) == 0;
    for (size_t i = 0; valid && i < json_array_size(args); i++)
        valid = json_is_text(json_array_get(args, i));
    return valid || fail(err, ERR_INVALID, "args must be an array of strings without a NUL");
}

static bool check_variables(json_t *env, struct error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (env, key, value) {
        if (!*key || strchr(key, '='))
            return fail(err, ERR_INVALID, "a name in envs is empty or holds '='");
        if (!json_is_text(value))
            return fail(err, ERR_INVALID, "envs.%s must be a string without a NUL", key);
    }
    return true;
}

bool start_request_parse(const json_t *message, struct start_request *out, struct error *err)
{
    struct command *command = &out->command;
    *command = (struct command){.argv = json_array(), .open_stdin = true};
    json_t *process = NULL;
    if (!message_object(message, "process", &process, err) ||
        !read_argv(process, command->argv, err) ||
        !message_object(process, "envs", &command->env, err) ||
        !check_variables(command->env, err) || !message_text(process, "cwd", &command->cwd, err) ||
        !message_text(message, "tag", &out->tag, err) ||
        !message_flag(message, "stdin", &command->open_stdin, err) ||
        !message_pty(message, &command->cols, &command->rows, err))
        return false;
    if (command->cwd && !*command->cwd)
        command->cwd = NULL;
    /* A client that is not on a terminal itself asks for one without a size. */
    if (message_field(message, "pty")) {
        command->cols = command->cols ? command->cols : DEFAULT_COLS;
        command->rows = command->rows ? command->rows : DEFAULT_ROWS;
    }
    return true;
}

bool message_process(const json_t *message, struct process_selector *out, struct error *err)
{
    json_t *process = NULL;
    *out = (struct process_selector){0};
    return message_object(message, "process", &process, err) &&
           message_number(process, "pid", UINT32_MAX, &out->pid, err) &&
           message_text(process, "tag", &out->tag, err) &&
           (message_field(process, "pid") || out->tag ||
            fail(err, ERR_INVALID, "process must have a pid or a tag"));
}

bool message_input(const json_t *message, struct buf *out, struct error *err)
{
    json_t *input = NULL;
    return message_object(message, "input", &input, err) &&
           (input || fail(err, ERR_INVALID, "input is missing")) &&
           message_bytes(input, message_field(input, "pty") ? "pty" : "stdin", out, err);
}

bool message_signal(const json_t *message, int *out, struct error *err)
{
    const json_t *signal = message_field(message, "signal");
    const char *name = json_is_text(signal) ? json_string_value(signal) : "";
    if (text_equal(name, "SIGNAL_SIGKILL") || json_integer_value(signal) == SIGKILL)
        *out = SIGKILL;
    else if (text_equal(name, "SIGNAL_SIGTERM") || json_integer_value(signal) == SIGTERM)
        *out = SIGTERM;
    else
        return fail(err, ERR_INVALID, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return true;
}

bool message_pty(const json_t *message, uint16_t *cols, uint16_t *rows, struct error *err)
{
    json_t *pty = NULL, *size = NULL;
    uint32_t width = 0, height = 0;
    bool valid = message_object(message, "pty", &pty, err) &&
                 message_object(pty, "size", &size, err) &&
                 message_number(size, "cols", UINT16_MAX, &width, err) &&
                 message_number(size, "rows", UINT16_MAX, &height, err);
    *cols = (uint16_t)width;
    *rows = (uint16_t)height;
    return valid;
}
