#include "guest/command.h"

#include "base/text.h"
#include "guest/split.h"
#include "guest/trust.h"
#include "wire/machine.h"

#define DEFAULT_TERMINAL "xterm-256color"
/* Longer ones are cut to this, a thousand years, so that adding them to a clock is safe. */
#define TIMEOUT_MAX_MS (UINT64_C(1000) * 365 * 24 * 60 * 60 * 1000)

enum {
    VARIABLES_MAX = 4096
};

static bool check_variables(struct slice env, struct error *err)
{
    for (size_t count = 1; env.size; count++) {
        const char *variable = (const char *)slice_cut(&env, 0).data;
        /* The message leaves the variable out, as it may be a secret. */
        if (variable[0] == '=' || !strchr(variable, '='))
            return fail(err, ERR_INVALID, "an environment variable has no name, or no value");
        if (count > VARIABLES_MAX)
            return fail(err, ERR_INVALID, "there are more than %d variables", VARIABLES_MAX);
    }
    return true;
}

static struct slice listed_variables(const struct wire_message *request)
{
    if (!wire_has(request, AGENT_TAG_UNLISTED_ENV_COUNT))
        return (struct slice){0};
    struct slice rest = wire_bytes(request, AGENT_TAG_ENV);
    for (uint64_t left = wire_number(request, AGENT_TAG_UNLISTED_ENV_COUNT); left && rest.size;
         left--)
        slice_cut(&rest, 0);
    return rest;
}

bool command_parse(const struct wire_message *request, struct command *out, struct error *err)
{
    uint64_t timeout_ms = wire_number(request, AGENT_TAG_TIMEOUT_MS);
    uint64_t cols = wire_number(request, AGENT_TAG_COLS);
    uint64_t rows = wire_number(request, AGENT_TAG_ROWS);
    *out = (struct command){
        .argv = wire_bytes(request, AGENT_TAG_ARGV),
        .env = wire_bytes(request, AGENT_TAG_ENV),
        .listed_env = listed_variables(request),
        .cwd = wire_bytes(request, AGENT_TAG_CWD),
        .user = wire_bytes(request, AGENT_TAG_USER),
        .tag = wire_bytes(request, AGENT_TAG_LABEL),
        .timeout_ms = (int64_t)MIN_OF(timeout_ms, TIMEOUT_MAX_MS),
        .open_stdin = wire_number(request, AGENT_TAG_OPEN_STDIN) != 0,
        .make_cwd = wire_number(request, AGENT_TAG_MAKE_CWD) != 0,
        .cols = (uint16_t)cols,
        .rows = (uint16_t)rows,
    };
    if (!out->argv.size || !out->argv.data[0])
        return fail(err, ERR_INVALID, "the command names no program");
    if (!are_packed_strings(out->argv, PROCESS_ARGV_MAX_SIZE) ||
        !are_packed_strings(out->env, PROCESS_ENV_MAX_SIZE) || !is_process_text(out->cwd) ||
        !is_process_text(out->user) || !is_process_text(out->tag))
        return fail(err, ERR_INVALID, "the command is malformed or too long");
    if (cols > UINT16_MAX || rows > UINT16_MAX || !cols != !rows)
        return fail(err, ERR_INVALID, "a terminal has 1 to %d columns and rows", UINT16_MAX);
    return check_variables(out->env, err);
}

char **command_arguments(const struct command *command)
{
    size_t count = 0;
    for (struct slice rest = command->argv; rest.size; count++)
        slice_cut(&rest, 0);
    char **arguments = must_alloc((count + 1) * sizeof(*arguments));
    struct slice rest = command->argv;
    for (size_t i = 0; i < count; i++)
        arguments[i] = (char *)slice_cut(&rest, 0).data;
    return arguments;
}

static void set_variable(struct names *variables, const char *variable)
{
    size_t prefix = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < variables->count; i++) {
        if (strncmp(variables->name[i], variable, prefix) == 0) {
            free(variables->name[i]);
            variables->name[i] = must_strdup(variable);
            return;
        }
    }
    names_add(variables, variable);
}

static void add_default(struct names *variables, const char *key, const char *value)
{
    autofree char *variable = must_format("%s=%s", key, value);
    names_add(variables, variable);
}

void command_environment(const struct command *command, const struct account *account,
                         struct names *out)
{
    add_default(out, "PATH", GUEST_DEFAULT_PATH);
    add_default(out, "HOME", account->home);
    add_default(out, "USER", account->name);
    add_default(out, "LOGNAME", account->name);
    trust_add_variables(out);
    if (command->cols)
        add_default(out, "TERM", DEFAULT_TERMINAL);
    for (struct slice rest = command->env; rest.size;)
        set_variable(out, (const char *)slice_cut(&rest, 0).data);
}

char *command_folder(const struct command *command, const struct account *account)
{
    autofree char *cwd = slice_text(command->cwd);
    if (cwd[0] == '/')
        return pointer_move(&cwd);
    if (!cwd[0] || text_equal(cwd, "~"))
        return must_strdup(account->home);
    return must_format("%s/%s", account->home, text_starts(cwd, "~/") ? cwd + 2 : cwd);
}
