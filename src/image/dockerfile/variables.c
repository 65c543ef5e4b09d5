#include "base/text.h"
#include "image/dockerfile/parser.h"
#include "image/dockerfile/quoting.h"
#include "image/plan/word.h"

json_t *platform_variables(const json_t *build_args)
{
    json_t *variables =
        json_pack("{ss ss ss ss ss ss ss ss}", "TARGETPLATFORM", "linux/amd64", "TARGETOS", "linux",
                  "TARGETARCH", "amd64", "TARGETVARIANT", "", "BUILDPLATFORM", "linux/amd64",
                  "BUILDOS", "linux", "BUILDARCH", "amd64", "BUILDVARIANT", "");
    json_object_update_existing(variables, (json_t *)build_args);
    return variables;
}

bool count_filled(struct parser *parser, size_t size)
{
    const size_t most = parser->options->filled_max_size;
    parser->filled_size += size;
    return !most || parser->filled_size <= most ||
           fail(parser->err, ERR_LIMIT, "its variables come to more than %zu bytes", most);
}

bool set_word(struct parser *parser, json_t *object, const char *key, const char *argument)
{
    autobuf struct buf word = {0};
    if (!word_from_argument(&word, argument, parser->reader.escape, parser->err))
        return false;
    json_object_set_new(object, key, json_string(buf_text(&word)));
    return true;
}

/* The first variable in a word from quoting.h that the image could give a value, or NULL. */
static const char *find_unknown(const char *word, const json_t *variables)
{
    for (; *word; word++) {
        if (*word == '\\') {
            word++;
        } else if (*word == '$') {
            const char *name = word + strlen("${");
            size_t size = word_name_size(name);
            const json_t *value = json_object_getn(variables, name, size);
            if (!value || json_is_null(value))
                return name;
        }
    }
    return NULL;
}

bool expand_global(struct parser *parser, const char *argument, struct buf *out)
{
    autobuf struct buf word = {0};
    return word_from_argument(&word, argument, parser->reader.escape, parser->err) &&
           word_expand(out, buf_text(&word), parser->globals, parser->err) &&
           count_filled(parser, out->size);
}

bool expand_now(struct parser *parser, const char *argument, struct buf *out)
{
    autobuf struct buf word = {0};
    const json_t *variables = parser->current->variables;
    if (!word_from_argument(&word, argument, parser->reader.escape, parser->err))
        return false;
    const char *unknown = find_unknown(buf_text(&word), variables);
    if (unknown)
        return fail(parser->err, ERR_UNSUPPORTED,
                    "$%.*s is needed before the image's variables are known: set it by an ARG or "
                    "ENV in this stage",
                    (int)word_name_size(unknown), unknown);
    return word_expand(out, buf_text(&word), variables, parser->err) &&
           count_filled(parser, out->size);
}

/* Sets `name` to what a word will come to, or to JSON's null if only the build can tell. */
static bool foresee(struct parser *parser, json_t *values, const char *name, const char *word)
{
    autobuf struct buf value = {0};
    const json_t *variables = parser->current->variables;
    bool is_known = !find_unknown(word, variables) &&
                    word_expand(&value, word, variables, &(struct error){0}) &&
                    value.size <= ARGUMENT_MAX_SIZE;
    json_object_set_new(values, name, is_known ? json_string(buf_text(&value)) : json_null());
    return count_filled(parser, value.size);
}

static bool check_count(struct parser *parser, const json_t *variables)
{
    return json_object_size(variables) <= VARIABLES_MAX ||
           fail(parser->err, ERR_LIMIT, "there are more than %d variables", VARIABLES_MAX);
}

static bool expand_name(struct parser *parser, const char *written, struct buf *out)
{
    if (!(parser->current ? expand_now : expand_global)(parser, written, out))
        return false;
    return (out->size && !strchr(buf_text(out), '=')) ||
           fail(parser->err, ERR_INVALID, "'%s' is not a name for a variable", written);
}

static bool add_pair(struct parser *parser, json_t *vars, const char *written_name,
                     const char *value)
{
    autobuf struct buf name = {0};
    return expand_name(parser, written_name, &name) &&
           set_word(parser, vars, buf_text(&name), value) && check_count(parser, vars);
}

static bool read_pairs(struct parser *parser, json_t *vars)
{
    autonames struct names words = {0};
    arguments_split(parser->arguments, parser->reader.escape, &words);
    if (!strchr(words.name[0], '=')) {
        const char *rest = parser->arguments + strlen(words.name[0]);
        return *rest ? add_pair(parser, vars, words.name[0], rest + strspn(rest, BLANKS))
                     : fail(parser->err, ERR_INVALID, "ENV takes NAME=VALUE");
    }
    for (size_t i = 0; i < words.count; i++) {
        char *value = words.name[i];
        const char *name = strsep(&value, "=");
        if (!value)
            return fail(parser->err, ERR_INVALID,
                        "ENV takes NAME=VALUE, not '%s'. A value with spaces needs quotes", name);
        if (!add_pair(parser, vars, name, value))
            return false;
    }
    return true;
}

bool parse_env(struct parser *parser)
{
    struct stage *stage = parser->current;
    json_auto_t *vars = json_object(), *values = json_object();
    if (!read_pairs(parser, vars))
        return false;
    const char *name = NULL;
    json_t *word = NULL;
    json_object_foreach (vars, name, word) {
        if (!foresee(parser, values, name, json_string_value(word)))
            return false;
    }
    json_object_update(stage->variables, values);
    return check_count(parser, stage->variables) &&
           add_step(parser, stage, json_pack("{s:s,s:O}", "do", "env", "vars", vars));
}

static bool declare_global(struct parser *parser, const char *name, const char *written)
{
    autobuf struct buf value = {0};
    const char *given = json_text_at(parser->options->build_args, name);
    if (!given && written && !expand_global(parser, written, &value))
        return false;
    if (value.size > ARGUMENT_MAX_SIZE)
        return fail(parser->err, ERR_LIMIT, "a variable has at most %d bytes", ARGUMENT_MAX_SIZE);
    if (given || written)
        json_object_set_new(parser->globals, name, json_string(given ? given : buf_text(&value)));
    return true;
}

static bool declare_in_stage(struct parser *parser, const char *name, const char *written)
{
    struct stage *stage = parser->current;
    const char *given = json_text_at(parser->options->build_args, name);
    if (!given && !written && !(given = json_text_at(parser->globals, name))) {
        if (!json_object_get(stage->variables, name))
            json_object_set_new(stage->variables, name, json_false());
        return true;
    }
    autobuf struct buf word = {0};
    if (given)
        word_quote(&word, given);
    else if (!word_from_argument(&word, written, parser->reader.escape, parser->err))
        return false;
    return foresee(parser, stage->variables, name, buf_text(&word)) &&
           add_step(
               parser, stage,
               json_pack("{s:s,s:s,s:s}", "do", "arg", "name", name, "value", buf_text(&word)));
}

bool parse_arg(struct parser *parser)
{
    autonames struct names words = {0};
    arguments_split(parser->arguments, parser->reader.escape, &words);
    for (size_t i = 0; i < words.count; i++) {
        autobuf struct buf name = {0};
        char *value = words.name[i];
        if (!expand_name(parser, strsep(&value, "="), &name))
            return false;
        json_object_set_new(parser->declared, buf_text(&name), json_true());
        if (!check_count(parser, parser->declared) ||
            !(parser->current ? declare_in_stage : declare_global)(parser, buf_text(&name), value))
            return false;
    }
    return true;
}
