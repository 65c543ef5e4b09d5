#include "image/plan/word.h"

#include "base/text.h"

struct expansion {
    const char *at;
    const json_t *variables;
    size_t room; /* how many more bytes may be made */
    struct error *err;
    bool is_reason; /* for the error of ${NAME?WORD}, which is cut where it has no more room */
};

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

size_t word_name_size(const char *text)
{
    size_t size = 0;
    while (is_letter(text[size]) || (size && text[size] >= '0' && text[size] <= '9'))
        size++;
    return size;
}

void word_quote(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\$}", *text))
            buf_append_text(out, "\\");
        buf_append(out, text, 1);
    }
}

/* In these functions `out` is NULL for a branch that is not taken: it is only read past. */
static bool emit(struct expansion *x, struct buf *out, const char *text, size_t size)
{
    if (!out || size == 0)
        return true;
    if (x->is_reason)
        size = MIN_OF(size, x->room);
    if (size > x->room)
        return fail(x->err, ERR_LIMIT, "with its variables filled in, a value is over %d bytes",
                    WORD_MAX_SIZE);
    x->room -= size;
    buf_append(out, text, size);
    return true;
}

static bool emit_value(struct expansion *x, struct buf *out, const char *value)
{
    return !out || !value || emit(x, out, value, strnlen(value, x->room + 1));
}

static const char *look_up(const struct expansion *x, const char *name, size_t size)
{
    return json_string_value(json_object_getn(x->variables, name, size));
}

static bool expand_run(struct expansion *x, struct buf *out, int depth);

/* `x` is at the WORD of ${NAME-WORD} or one of its kin. */
static bool expand_choice(struct expansion *x, struct buf *out, const char *name, size_t size,
                          int depth)
{
    const char *value = look_up(x, name, size);
    bool has_colon = name[size] == ':', is_set = value && (*value || !has_colon);
    char sign = name[size + has_colon];
    if (depth == WORD_MAX_DEPTH)
        return fail(x->err, ERR_LIMIT, "variables are nested more than %d deep", WORD_MAX_DEPTH);
    if (sign == '+')
        return expand_run(x, is_set ? out : NULL, depth + 1);
    if (is_set || !out)
        return emit_value(x, out, value) && expand_run(x, NULL, depth + 1);
    if (sign == '-')
        return expand_run(x, out, depth + 1);
    autobuf struct buf reason = {0};
    x->is_reason = true;
    x->room = ERROR_TEXT_SIZE;
    if (!expand_run(x, &reason, depth + 1))
        return false;
    char shown[ERROR_TEXT_SIZE];
    text_printable(shown, sizeof shown, buf_text(&reason), reason.size);
    return fail(x->err, ERR_INVALID, "%.*s is %s%s%s", (int)size, name, value ? "empty" : "not set",
                *shown ? ": " : "", shown);
}

/* `x` is at a "$". */
static bool expand_variable(struct expansion *x, struct buf *out, int depth)
{
    bool is_braced = x->at[1] == '{';
    const char *name = x->at + 1 + is_braced;
    size_t size = word_name_size(name);
    if (size && (!is_braced || name[size] == '}')) {
        x->at = name + size + is_braced;
        return emit_value(x, out, look_up(x, name, size));
    }
    const char *sign = name + size + (name[size] == ':');
    if (!size || !*sign || !strchr("-+?", *sign))
        return emit(x, out, x->at++, 1);
    x->at = sign + 1;
    return expand_choice(x, out, name, size, depth);
}

/* To the word's end or, within a variable, past its closing brace. */
static bool expand_run(struct expansion *x, struct buf *out, int depth)
{
    while (*x->at) {
        if (*x->at == '}' && depth > 0) {
            x->at++;
            return true;
        }
        if (*x->at == '$') {
            if (!expand_variable(x, out, depth))
                return false;
            continue;
        }
        if (*x->at == '\\' && x->at[1])
            x->at++;
        if (!emit(x, out, x->at++, 1))
            return false;
    }
    return depth == 0 || fail(x->err, ERR_INVALID, "a \"${\" has no closing brace");
}

bool word_expand(struct buf *out, const char *word, const json_t *variables, struct error *err)
{
    struct expansion x = {word, variables, WORD_MAX_SIZE, err, false};
    return expand_run(&x, out, 0);
}

bool word_check(const char *word, struct error *err)
{
    return word_expand(NULL, word, NULL, err);
}
