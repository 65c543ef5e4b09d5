#include "image/dockerfile/quoting.h"

#include "base/text.h"
#include "image/dockerfile/reader.h"
#include "image/plan/word.h"

struct translation {
    const char *at;
    char escape;
    bool is_heredoc;
    struct buf *out;
    struct error *err;
};

size_t argument_size(const char *text, char escape)
{
    const char *at = text;
    for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == escape && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return (size_t)(at - text);
}

void arguments_split(const char *text, char escape, struct names *out)
{
    while (*(text += strspn(text, BLANKS))) {
        autofree char *argument = must_strndup(text, argument_size(text, escape));
        names_add(out, argument);
        text += strlen(argument);
    }
}

static void put_plain(struct translation *t)
{
    word_quote(t->out, (char[]){*t->at++, '\0'});
}

static bool translate_run(struct translation *t, int depth);

/* A shell's $1, $@ and the like, which Docker takes for variables that are never set. */
static size_t parameter_size(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits ? digits : *text && strchr("@*#?-$!", *text);
}

/* `t` is past "${". */
static bool translate_braces(struct translation *t, int depth)
{
    const char *name = t->at;
    size_t size = word_name_size(name), parameter = parameter_size(name);
    const char *sign = name + size + (name[size] == ':');
    if (parameter && name[parameter] == '}') {
        t->at += parameter + 1;
        return true;
    }
    if (!strchr(name, '}'))
        return fail(t->err, ERR_INVALID, "a \"${\" has no closing brace");
    if (!size || (name[size] != '}' && !strchr("-+?", *sign)))
        return fail(t->err, ERR_UNSUPPORTED,
                    "${%.*s} is not supported: write ${NAME}, ${NAME:-WORD}, ${NAME:+WORD} or "
                    "${NAME:?WORD}",
                    (int)strcspn(name, "}\n"), name);
    if (depth == WORD_MAX_DEPTH)
        return fail(t->err, ERR_LIMIT, "variables are nested more than %d deep", WORD_MAX_DEPTH);
    t->at = sign + 1;
    buf_printf(t->out, "${%.*s", (int)(t->at - name), name);
    return *sign == '}' || translate_run(t, depth + 1);
}

static bool translate_variable(struct translation *t, int depth)
{
    const char *name = t->at + 1;
    size_t size = word_name_size(name);
    if (*name == '{') {
        t->at = name + 1;
        return translate_braces(t, depth);
    }
    if (size)
        buf_printf(t->out, "${%.*s}", (int)size, name);
    else if (!(size = parameter_size(name)))
        word_quote(t->out, "$");
    t->at = name + size;
    return true;
}

static bool translate_quoted(struct translation *t, int depth)
{
    char quote = *t->at++;
    while (*t->at != quote) {
        if (!*t->at)
            return fail(t->err, ERR_INVALID, "a quote (%c) is not closed", quote);
        if (quote == '"' && *t->at == '$') {
            if (!translate_variable(t, depth))
                return false;
            continue;
        }
        t->at += quote == '"' && *t->at == t->escape &&
                 (t->at[1] == '"' || t->at[1] == '$' || t->at[1] == t->escape);
        put_plain(t);
    }
    t->at++;
    return true;
}

static void translate_escape(struct translation *t)
{
    char next = t->at[1];
    if (t->is_heredoc && next == '\n') {
        t->at += 2;
        return;
    }
    t->at += !t->is_heredoc || (next && strchr("$`\\", next));
    if (*t->at)
        put_plain(t);
}

/* To the text's end or, within a variable, past its closing brace. */
static bool translate_run(struct translation *t, int depth)
{
    for (bool ok = true; ok;) {
        if (!*t->at)
            return depth == 0 || fail(t->err, ERR_INVALID, "a \"${\" has no closing brace");
        if (*t->at == '}' && depth > 0) {
            buf_append(t->out, t->at++, 1);
            return true;
        }
        if (*t->at == '$')
            ok = translate_variable(t, depth);
        else if (!t->is_heredoc && (*t->at == '"' || *t->at == '\''))
            ok = translate_quoted(t, depth);
        else if (*t->at == t->escape)
            translate_escape(t);
        else
            put_plain(t);
    }
    return false;
}

bool word_from_argument(struct buf *out, const char *text, char escape, struct error *err)
{
    return translate_run(&(struct translation){text, escape, false, out, err}, 0);
}

bool word_from_heredoc(struct buf *out, const char *body, struct error *err)
{
    return translate_run(&(struct translation){body, '\\', true, out, err}, 0);
}
