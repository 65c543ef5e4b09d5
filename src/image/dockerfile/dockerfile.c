#include "image/dockerfile/dockerfile.h"

#include "base/text.h"
#include "image/dockerfile/parser.h"
#include "image/dockerfile/quoting.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct keyword {
    const char *name;
    bool (*parse)(struct parser *parser); /* NULL if it does nothing */
    const char *flags[5];
    const char *refusal; /* why it is not supported, if it is not */
};

static const struct keyword keywords[] = {
    {"FROM", parse_from, {"platform"}},
    {"RUN", parse_run},
    {"COPY", parse_copy, {"from", "chown", "chmod", "link"}},
    {"ADD", parse_copy, {"chown", "chmod", "link"}},
    {"ENV", parse_env},
    {"ARG", parse_arg},
    {"WORKDIR", parse_workdir},
    {"USER", parse_user},
    {"CMD", parse_cmd},
    {"ENTRYPOINT", parse_entrypoint},
    {"SHELL", parse_shell},
    {"LABEL"},
    {"MAINTAINER"},
    {"EXPOSE"},
    {"HEALTHCHECK", .refusal = "give its command to --ready, or to '# airlock-ready=' at the top"},
    {"VOLUME", .refusal = "remove it, since all of a sandbox's disk is writable and is kept"},
    {"STOPSIGNAL", .refusal = "remove it"},
    {"ONBUILD", .refusal = "put its instruction in the Dockerfiles that start from this one"},
};

void dockerfile_free(struct dockerfile *dockerfile)
{
    json_decref(dockerfile->steps);
    json_decref(dockerfile->directives);
    json_decref(dockerfile->unused_args);
    *dockerfile = (struct dockerfile){0};
}

static bool take_flag(struct parser *parser, const struct keyword *keyword, char *flag)
{
    const char *name = strsep(&flag, "=");
    const char *const *known = keyword->flags;
    while (*known && !text_equal(*known, name))
        known++;
    if (!*known)
        return fail(parser->err, ERR_UNSUPPORTED, "%s --%s is not supported", keyword->name, name);
    if (json_object_get(parser->flags, name))
        return fail(parser->err, ERR_INVALID, "--%s is given twice", name);
    if ((!flag || !*flag) && !text_equal(name, "link"))
        return fail(parser->err, ERR_INVALID, "--%s needs a value, as in --%s=VALUE", name, name);
    json_object_set_new(parser->flags, name, json_string(flag ? flag : ""));
    return true;
}

static bool take_flags(struct parser *parser, const struct keyword *keyword)
{
    json_object_clear(parser->flags);
    parser->arguments = parser->instruction.text;
    while (text_starts(parser->arguments, "--")) {
        size_t size = argument_size(parser->arguments, parser->reader.escape);
        autofree char *flag = must_strndup(parser->arguments + 2, size - 2);
        parser->arguments += size + strspn(parser->arguments + size, BLANKS);
        if (!*flag)
            break;
        if (!take_flag(parser, keyword, flag))
            return false;
    }
    return true;
}

static bool parse_known(struct parser *parser, const struct keyword *keyword)
{
    const char *name = keyword->name;
    if (keyword->refusal)
        return fail(parser->err, ERR_UNSUPPORTED, "%s is not supported: %s", name,
                    keyword->refusal);
    if (!parser->current && keyword->parse != parse_from && keyword->parse != parse_arg)
        return fail(parser->err, ERR_INVALID, "%s comes before the first FROM, as only ARG may",
                    name);
    if (!take_flags(parser, keyword))
        return false;
    if (!*parser->arguments)
        return fail(parser->err, ERR_INVALID, "%s needs an argument", name);
    return !keyword->parse || keyword->parse(parser);
}

/* What is unsupported spoils only its stage. So do later faults there, which it may have caused. */
static bool defer_fault(struct parser *parser)
{
    struct stage *stage = parser->current;
    if (!stage || parser->err->kind == ERR_LIMIT)
        return false;
    if (!stage->fault.kind && parser->err->kind == ERR_UNSUPPORTED) {
        stage->fault = *parser->err;
        stage->line = parser->instruction.line;
    }
    return stage->fault.kind != 0;
}

static bool parse_instruction(struct parser *parser)
{
    const char *name = parser->instruction.keyword;
    if (strstr(name, NO_BREAK_SPACE))
        return fail(parser->err, ERR_INVALID,
                    "there is a no-break space, as from a web page, in place of a plain one");
    const struct keyword *keyword = keywords;
    while (!text_equal(keyword->name, name))
        if (++keyword == keywords + COUNT_OF(keywords))
            return fail(parser->err, ERR_INVALID, "'%s' is not an instruction%s", name,
                        parser->current ? ". Does the line above lack its backslash?" : "");
    return parse_known(parser, keyword) || (keyword->parse != parse_from && defer_fault(parser));
}

static bool parse_all(struct parser *parser, struct dockerfile *out, size_t *line)
{
    bool ok = read_directives(&parser->reader, out->directives, parser->err);
    while (ok && (ok = read_instruction(&parser->reader, &parser->instruction, parser->err))) {
        if (!*parser->instruction.keyword)
            return stages_link(parser, out, line);
        *line = parser->instruction.line;
        if (!parse_instruction(parser))
            return false;
    }
    *line = parser->reader.line;
    return false;
}

bool dockerfile_parse(struct slice text, const struct dockerfile_options *options,
                      struct dockerfile *out, struct error *err)
{
    if (text.size > DOCKERFILE_MAX_SIZE)
        return fail(err, ERR_LIMIT, "%s: it is over %d bytes", options->file_name,
                    DOCKERFILE_MAX_SIZE);
    json_auto_t *flags = json_object(), *declared = json_object();
    json_auto_t *globals = platform_variables(options->build_args);
    autofree struct parser *parser = must_alloc(sizeof(*parser));
    parser->options = options;
    parser->reader = line_reader_on(text);
    parser->flags = flags;
    parser->globals = globals;
    parser->declared = declared;
    parser->err = err;
    *out = (struct dockerfile){json_array(), json_object(), json_array()};
    size_t line = 0;
    bool ok = parse_all(parser, out, &line);
    instruction_free(&parser->instruction);
    stages_free(parser);
    if (!ok)
        return line ? fail_wrap(err, "%s:%zu", options->file_name, line)
                    : fail_wrap(err, "%s", options->file_name);

    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)options->build_args, name, value) {
        if (!json_object_get(declared, name) && !json_object_get(globals, name))
            json_array_append_new(out->unused_args, json_string(name));
    }
    return true;
}
