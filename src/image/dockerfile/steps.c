#include "base/text.h"
#include "image/dockerfile/parser.h"
#include "image/dockerfile/quoting.h"
#include "image/plan/plan.h"

/*
 * Takes a script and then its interpreter. The file is outside the root filesystem, so that no
 * layer has it, and where nothing may be executable.
 */
#define SCRIPT_RUNNER "f=/dev/shm/heredoc-$$ && printf %s \"$0\" >\"$f\" && exec \"$@\" \"$f\""

static json_t *label_of(const struct instruction *instruction)
{
    autobuf struct buf whole = {0};
    buf_append_text(&whole, instruction->keyword);
    for (const char *at = instruction->text; *at && whole.size < PLAN_LABEL_MAX;) {
        size_t size = strcspn(at, BLANKS);
        buf_printf(&whole, " %.*s", (int)size, at);
        at += size + strspn(at + size, BLANKS);
    }
    char label[PLAN_LABEL_MAX];
    text_printable(label, sizeof(label), whole.data, whole.size);
    return json_string(label);
}

bool add_step(struct parser *parser, struct stage *stage, json_t *step)
{
    if (!json_object_get(step, "label"))
        json_object_set_new(step, "label", label_of(&parser->instruction));
    json_object_set_new(step, "line", json_integer((json_int_t)parser->instruction.line));
    json_array_append_new(stage->steps, step);
    return ++parser->step_count <= STEPS_MAX ||
           fail(parser->err, ERR_LIMIT, "a Dockerfile has at most %d steps", STEPS_MAX);
}

bool parse_json_form(struct parser *parser, json_t **out)
{
    json_auto_t *array = NULL;
    /* As in Docker, what is not JSON is the shell's: "[ -f x ]" is a command. */
    if (*parser->arguments != '[' ||
        !json_parse(text_slice(parser->arguments), &array, &(struct error){0}))
        return true;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (!json_is_text(item))
            return fail(parser->err, ERR_INVALID,
                        "a JSON array here holds only strings, without NUL");
    }
    *out = json_incref(array);
    return true;
}

static json_t *exec_form(json_t *argv)
{
    return json_pack("{s:o}", "argv", argv);
}

/* Only the build knows the shell, which may be the image's. A plan has no empty command. */
static json_t *shell_form(const char *text)
{
    return json_pack("{s:[s],s:b}", "argv", *text ? text : "\n", "in_shell", true);
}

/* As Linux reads "#!": the program, and the rest of the line as one argument. */
static json_t *script_command(const char *script)
{
    autofree char *line = must_strndup(script + 2, strcspn(script + 2, "\n"));
    char *rest = trim_blanks(line);
    const char *program = strsep(&rest, BLANKS);
    return json_pack("[ssssss*]", "/bin/sh", "-c", SCRIPT_RUNNER, script, program,
                     rest ? trim_blanks(rest) : NULL);
}

static json_t *run_command(const struct parser *parser)
{
    const struct instruction *instruction = &parser->instruction;
    const struct heredoc *first = instruction->heredoc;
    if (instruction->heredoc_count == 1 && instruction->text + first->start == parser->arguments &&
        !instruction->text[first->end]) {
        const char *body = buf_text(&first->body);
        return text_starts(body, "#!") ? exec_form(script_command(body)) : shell_form(body);
    }
    autobuf struct buf text = {0};
    buf_append_text(&text, parser->arguments);
    for (size_t i = 0; i < instruction->heredoc_count; i++)
        buf_printf(&text, "\n%s%s", buf_text(&first[i].body), first[i].name);
    return shell_form(buf_text(&text));
}

static bool add_command(struct parser *parser, const char *verb, json_t *command)
{
    const json_t *argv = json_object_get(command, "argv");
    for (size_t i = 0; i < json_array_size(argv); i++)
        if (json_string_length(json_array_get(argv, i)) > ARGUMENT_MAX_SIZE)
            return fail(parser->err, ERR_LIMIT,
                        "a command has at most %d bytes: COPY a script, and run that",
                        ARGUMENT_MAX_SIZE);
    json_t *step = json_pack("{s:s}", "do", verb);
    json_object_update(step, command);
    return add_step(parser, parser->current, step);
}

bool parse_run(struct parser *parser)
{
    json_auto_t *argv = NULL;
    if (!parse_json_form(parser, &argv))
        return false;
    if (argv && !json_array_size(argv))
        return fail(parser->err, ERR_INVALID, "RUN needs a command");
    json_auto_t *command = argv ? exec_form(json_incref(argv)) : run_command(parser);
    return add_command(parser, "run", command);
}

static bool parse_start_command(struct parser *parser, const char *verb, bool *is_set)
{
    json_auto_t *argv = NULL;
    if (!parse_json_form(parser, &argv))
        return false;
    /* [""] is a common way to say []. */
    if (json_array_size(argv) == 1 && !json_string_length(json_array_get(argv, 0)))
        json_array_clear(argv);
    *is_set = !argv || json_array_size(argv) > 0;
    json_auto_t *command = argv ? exec_form(json_incref(argv)) : shell_form(parser->arguments);
    return add_command(parser, verb, command);
}

bool parse_cmd(struct parser *parser)
{
    parser->current->has_own_cmd = true;
    return parse_start_command(parser, "cmd", &parser->current->has_cmd);
}

bool parse_entrypoint(struct parser *parser)
{
    parser->current->has_cmd &= parser->current->has_own_cmd;
    return parse_start_command(parser, "entrypoint", &parser->current->has_entrypoint);
}

bool parse_shell(struct parser *parser)
{
    json_auto_t *argv = NULL;
    if (!parse_json_form(parser, &argv))
        return false;
    if (!json_string_length(json_array_get(argv, 0)))
        return fail(parser->err, ERR_INVALID,
                    "SHELL takes a JSON array, such as [\"/bin/bash\", \"-c\"]");
    json_auto_t *command = exec_form(json_incref(argv));
    return add_command(parser, "shell", command);
}

static bool add_word_step(struct parser *parser, const char *verb, const char *key)
{
    json_auto_t *step = json_pack("{s:s}", "do", verb);
    return set_word(parser, step, key, parser->arguments) &&
           add_step(parser, parser->current, json_incref(step));
}

bool parse_workdir(struct parser *parser)
{
    return add_word_step(parser, "workdir", "path");
}

bool parse_user(struct parser *parser)
{
    if (parser->arguments[argument_size(parser->arguments, parser->reader.escape)])
        return fail(parser->err, ERR_INVALID, "USER takes one argument: a user, maybe with :group");
    return add_word_step(parser, "user", "user");
}
