#include "guest/globs.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>

#define ANY_DEPTH "**"

void globs_free(struct globs *globs)
{
    for (size_t i = 0; i < globs->count; i++)
        names_free(&globs->pattern[i]);
    free(globs->pattern);
    *globs = (struct globs){0};
}

/* fnmatch spells {a,b} as @(a|b). The other forms of that syntax, which can be slow, are escaped.
 */
char *glob_with_choices(const char *text)
{
    autobuf struct buf out = {0};
    bool in_choice = false;
    for (const char *at = text; *at; at++) {
        if (*at == '\\' && at[1]) {
            buf_append(&out, at++, 2);
        } else if (*at == '{' && !in_choice && strchr(at, '}')) {
            buf_append_text(&out, "@(");
            in_choice = true;
        } else if (in_choice && (*at == ',' || *at == '}')) {
            in_choice = *at == ',';
            buf_append_text(&out, in_choice ? "|" : ")");
        } else {
            buf_printf(&out, strchr("()|", *at) ? "\\%c" : "%c", *at);
        }
    }
    return must_strdup(buf_text(&out));
}

static void add_segment(struct names *segments, const char *text)
{
    autofree char *segment = glob_with_choices(text);
    names_add(segments, segment);
}

void globs_add(struct globs *globs, const char *pattern)
{
    struct names segments = {0};
    const char *slash = strchr(pattern, '/');
    if (!slash || !slash[strspn(slash, "/")])
        names_add(&segments, ANY_DEPTH);
    autofree char *copy = must_strdup(pattern);
    for (char *rest = copy; rest;) {
        const char *segment = strsep(&rest, "/");
        if (*segment && !text_equal(segment, "."))
            add_segment(&segments, segment);
    }
    globs->pattern = must_realloc(globs->pattern, (globs->count + 1) * sizeof(segments));
    globs->pattern[globs->count++] = segments;
}

static const char *after_segment(const char *path)
{
    path += strcspn(path, "/");
    return path + (*path == '/');
}

static bool segment_matches(const char *pattern, const char *path)
{
    char name[NAME_MAX + 1];
    text_format(name, sizeof(name), "%.*s", (int)strcspn(path, "/"), path);
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* Only the latest "**" ever needs to take more, so the work is at most the product of the sizes. */
static bool matches(const struct names *segments, const char *path)
{
    const char *retry_path = NULL;
    for (size_t next = 0, retry_next = 0; next < segments->count;) {
        if (text_equal(segments->name[next], ANY_DEPTH)) {
            retry_next = ++next;
            retry_path = path;
        } else if (*path && segment_matches(segments->name[next], path)) {
            next++;
            path = after_segment(path);
        } else if (retry_path && *retry_path) {
            next = retry_next;
            path = retry_path = after_segment(retry_path);
        } else {
            return false;
        }
    }
    return true;
}

bool globs_match(const struct globs *globs, const char *path)
{
    for (size_t i = 0; i < globs->count; i++)
        if (matches(&globs->pattern[i], path))
            return true;
    return false;
}
