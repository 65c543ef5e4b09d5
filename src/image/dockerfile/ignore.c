#include "image/dockerfile/ignore.h"

#include "base/text.h"
#include "image/clean_path.h"
#include "image/dockerfile/reader.h"

#include <limits.h>

/* A rule is one of these, and then its pattern. */
enum {
    EXCLUDES = '-',
    EXCEPTS = '+',
};

/* Its bytes as one number, which keeps UTF-8's order. `*text` is not at its end. */
static uint32_t take_character(const char **text)
{
    size_t size = utf8_character_size((const uint8_t *)*text, strnlen(*text, sizeof(uint32_t)));
    uint32_t character = 0;
    for (size_t i = 0; i < MAX_OF(size, 1); i++)
        character = character << CHAR_BIT | (uint8_t) * (*text)++;
    return character;
}

/* The same, of a pattern. 0 if it ends too soon. */
static uint32_t take_escaped(const char **pattern)
{
    *pattern += **pattern == '\\';
    return **pattern ? take_character(pattern) : 0;
}

/*
 * Tries a character on the "?", the "[...]" or the plain character that `pattern` starts with.
 * Returns what follows that, or NULL if it is malformed.
 */
static const char *try_character(const char *pattern, uint32_t character, bool *fits)
{
    if (*pattern == '?') {
        *fits = character != '/';
        return pattern + 1;
    }
    if (*pattern != '[') {
        uint32_t wanted = take_escaped(&pattern);
        *fits = character == wanted;
        return wanted ? pattern : NULL;
    }
    bool is_negated = *++pattern == '^', is_inside = false;
    pattern += is_negated;
    do {
        uint32_t low = *pattern == ']' ? 0 : take_escaped(&pattern), high = low;
        if (low && *pattern == '-')
            high = *++pattern == ']' ? 0 : take_escaped(&pattern);
        if (!high)
            return NULL;
        is_inside |= low <= character && character <= high;
    } while (*pattern != ']');
    *fits = is_inside != is_negated;
    return pattern + 1;
}

static bool is_well_formed(const char *pattern)
{
    bool fits = false;
    while (pattern && *pattern)
        pattern = try_character(pattern, 0, &fits);
    return pattern != NULL;
}

bool ignore_parse(struct slice text, const char *file_name, struct names *rules, struct error *err)
{
    struct line_reader reader = line_reader_on(text);
    autobuf struct buf line = {0};
    while (line_reader_next(&reader, &line)) {
        autofree char *copy = must_strdup(buf_text(&line));
        if (strlen(copy) != line.size)
            return fail(err, ERR_INVALID, "%s:%zu: this line is not text in UTF-8", file_name,
                        reader.line);
        char *pattern = trim_blanks(copy);
        if (*copy == '#' || !*pattern)
            continue;
        bool excepts = *pattern == '!';
        pattern = trim_blanks(pattern + excepts);
        autobuf struct buf rule = {0};
        buf_printf(&rule, "%c", excepts ? EXCEPTS : EXCLUDES);
        path_append_clean(&rule, pattern);
        if (!*pattern || !is_well_formed(buf_text(&rule) + 1))
            return fail(err, ERR_INVALID,
                        "%s:%zu: this is no pattern: a '!', a '[' or a '\\' lacks what must follow",
                        file_name, reader.line);
        /* What starts outside the context matches nothing in it. */
        if (rule.size > 1 && !text_equal(pattern, "..") && !text_starts(pattern, "../"))
            names_add(rules, buf_text(&rule));
    }
    return true;
}

/* All the ways to match at once, so that no pattern takes long. */
struct matching {
    const char *path;
    size_t size;
    bool *reached; /* for each offset up to `size`: the pattern so far can end there */
};

static const char *pass_stars(const struct matching *m, const char *pattern, bool is_first)
{
    bool is_double = pattern[1] == '*';
    const char *rest = pattern + 1 + is_double;
    bool has_slash = is_double && *rest == '/';
    rest += has_slash;
    /* Two stars are whole folders, but for two cases in which Docker takes them for any text. */
    bool is_any_text = is_double && (!*rest || (is_first && !has_slash && !strpbrk(rest, "*?[\\")));
    bool is_open = false;
    for (size_t i = 0; i <= m->size; i++) {
        bool after_slash = i && m->path[i - 1] == '/';
        is_open = m->reached[i] || (is_open && (is_double || !after_slash));
        m->reached[i] |= is_open && (!is_double || is_any_text || after_slash);
    }
    return rest;
}

/* NULL once there is no way left. */
static const char *pass_character(const struct matching *m, const char *pattern)
{
    const char *rest = NULL;
    m->reached[m->size] = false;
    for (size_t i = m->size; i-- > 0;) {
        if (!m->reached[i])
            continue;
        const char *at = m->path + i;
        bool fits = false;
        const char *next = try_character(pattern, take_character(&at), &fits);
        m->reached[i] = false;
        m->reached[at - m->path] |= fits;
        rest = fits ? next : rest;
    }
    return rest;
}

/* Whether it matches the path or a folder above; or, with `as_start`, might match a longer one. */
static bool matches(const char *pattern, const char *path, bool as_start)
{
    size_t size = strlen(path);
    autofree bool *reached = must_alloc(size + 1);
    const struct matching m = {path, size, reached};
    reached[0] = true;
    for (const char *at = pattern; *at;) {
        at = *at == '*' ? pass_stars(&m, at, at == pattern) : pass_character(&m, at);
        if (!at)
            return false;
        if (as_start && reached[size])
            return true;
    }
    for (size_t i = 0; i < size; i++)
        if (reached[i] && path[i] == '/')
            return true;
    return reached[size];
}

bool ignore_excludes(const struct names *rules, const char *path)
{
    for (size_t i = rules->count; *path && i-- > 0;)
        if (matches(rules->name[i] + 1, path, false))
            return rules->name[i][0] == EXCLUDES;
    return false;
}

bool ignore_may_except_below(const struct names *rules, const char *folder)
{
    autofree char *start = must_format("%s/", folder);
    for (size_t i = 0; i < rules->count; i++)
        if (rules->name[i][0] == EXCEPTS && matches(rules->name[i] + 1, start, true))
            return true;
    return false;
}
