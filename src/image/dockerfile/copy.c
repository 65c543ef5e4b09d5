#include "base/text.h"
#include "image/dockerfile/parser.h"
#include "image/dockerfile/quoting.h"
#include "image/plan/plan.h"
#include "image/plan/word.h"

#include <limits.h>
#include <sys/stat.h>

static bool is_add(const struct parser *parser)
{
    return text_equal(parser->instruction.keyword, "ADD");
}

/* The arguments as they are written, without the heredocs' markers. */
static bool read_paths(struct parser *parser, struct names *out)
{
    const struct instruction *instruction = &parser->instruction;
    json_auto_t *array = NULL;
    if (!parse_json_form(parser, &array))
        return false;
    for (size_t i = 0; i < json_array_size(array); i++)
        names_add(out, json_string_value(json_array_get(array, i)));
    if (array)
        return true;
    autofree char *text = must_strdup(instruction->text);
    for (size_t i = 0; i < instruction->heredoc_count; i++) {
        const struct heredoc *heredoc = &instruction->heredoc[i];
        if (!text[heredoc->end])
            return fail(parser->err, ERR_INVALID, "a heredoc cannot be the destination");
        memset(text + heredoc->start, ' ', heredoc->end - heredoc->start);
    }
    arguments_split(text + (parser->arguments - instruction->text), parser->reader.escape, out);
    return true;
}

static bool set_mode(struct parser *parser, json_t *step, const char *written)
{
    autobuf struct buf text = {0};
    if (!expand_now(parser, written, &text))
        return false;
    const char *digits = buf_text(&text);
    unsigned long mode = strtoul(digits, NULL, 8);
    if (!*digits || digits[strspn(digits, "01234567")] || mode > ALLPERMS)
        return fail(parser->err, ERR_UNSUPPORTED,
                    "--chmod takes an octal mode such as 755, not '%s'", digits);
    json_object_set_new(step, "mode", json_integer((json_int_t)mode));
    return true;
}

/* What all steps of one instruction share. */
static bool set_destination(struct parser *parser, json_t *step, const char *written,
                            bool is_folder)
{
    const char *owner = json_text_at(parser->flags, "chown");
    const char *mode = json_text_at(parser->flags, "chmod");
    if (!set_word(parser, step, "dest", written))
        return false;
    const char *dest = json_text_at(step, "dest"), *slash = strrchr(dest, '/');
    const char *last = slash ? slash + 1 : dest;
    if (!*dest || (*last && (is_folder || text_equal(last, ".") || text_equal(last, ".."))))
        json_object_set_new(step, "dest", json_sprintf("%s/", *dest ? dest : "."));
    return (!owner || set_word(parser, step, "owner", owner)) &&
           (!mode || set_mode(parser, step, mode));
}

static bool add_context_source(struct parser *parser, json_t *sources, const char *written)
{
    autobuf struct buf source = {0};
    if (!expand_now(parser, written, &source))
        return false;
    const char *text = buf_text(&source);
    if (strstr(text, "://") || (is_add(parser) && text_starts(text, "git@")))
        return fail(parser->err, ERR_UNSUPPORTED,
                    "%s of a URL is not supported: fetch it with RUN, or put it in the context",
                    parser->instruction.keyword);
    if (!*text)
        return fail(parser->err, ERR_INVALID, "the source %s is empty", written);
    if (source.size >= PATH_MAX)
        return fail(parser->err, ERR_LIMIT, "a source has at most %d bytes", PATH_MAX - 1);
    json_array_append_new(sources, json_string(text));
    return true;
}

static bool add_stage_source(struct parser *parser, json_t *sources, const char *written)
{
    autobuf struct buf word = {0};
    if (!word_from_argument(&word, written, parser->reader.escape, parser->err))
        return false;
    json_array_append_new(sources, json_string(buf_text(&word)));
    return true;
}

/* The last of `paths` is the destination. */
static bool add_sources(struct parser *parser, json_t *common, const struct names *paths)
{
    const char *from = json_text_at(parser->flags, "from");
    json_auto_t *step = json_copy(common), *sources = json_array();
    if (paths->count - 1 > PLAN_MAX_SOURCES)
        return fail(parser->err, ERR_LIMIT, "one instruction has at most %d sources",
                    PLAN_MAX_SOURCES);
    for (size_t i = 0; i + 1 < paths->count; i++)
        if (!(from ? add_stage_source : add_context_source)(parser, sources, paths->name[i]))
            return false;
    json_object_set(step, "sources", sources);

    autobuf struct buf name = {0};
    size_t stage = 0;
    if (!from)
        json_object_set_new(step, "context", json_string(is_add(parser) ? "add" : "copy"));
    else if (expand_now(parser, from, &name) && stage_for_copy(parser, buf_text(&name), &stage))
        json_object_set_new(step, "stage", json_integer((json_int_t)stage));
    else
        return false;
    return add_step(parser, parser->current, json_incref(step));
}

static bool add_heredoc(struct parser *parser, json_t *common, const struct heredoc *heredoc)
{
    autobuf struct buf word = {0};
    if (strchr(heredoc->name, '/') || text_equal(heredoc->name, ".") ||
        text_equal(heredoc->name, ".."))
        return fail(parser->err, ERR_INVALID, "a heredoc is named as a file is, unlike '%s'",
                    heredoc->name);
    if (heredoc->is_quoted)
        word_quote(&word, buf_text(&heredoc->body));
    else if (!word_from_heredoc(&word, buf_text(&heredoc->body), parser->err))
        return fail_wrap(parser->err, "in the heredoc, which <<'%s' would leave as it is",
                         heredoc->name);
    json_t *step = json_copy(common);
    json_object_update_new(step,
                           json_pack("{s:s,s:s}", "name", heredoc->name, "text", buf_text(&word)));
    return add_step(parser, parser->current, step);
}

bool parse_copy(struct parser *parser)
{
    const struct instruction *instruction = &parser->instruction;
    autonames struct names paths = {0};
    if (!read_paths(parser, &paths))
        return false;
    if (!paths.count || paths.count + instruction->heredoc_count < 2)
        return fail(parser->err, ERR_INVALID, "%s takes a source and a destination",
                    instruction->keyword);
    json_auto_t *common = json_pack("{s:s}", "do", "copy");
    bool has_several = paths.count + instruction->heredoc_count > 2;
    if (!set_destination(parser, common, paths.name[paths.count - 1], has_several) ||
        (paths.count > 1 && !add_sources(parser, common, &paths)))
        return false;
    for (size_t i = 0; i < instruction->heredoc_count; i++)
        if (!add_heredoc(parser, common, &instruction->heredoc[i]))
            return false;
    return true;
}
