#include "guest/build_sources.h"

#include "base/text.h"
#include "guest/globs.h"
#include "guest/paths.h"
#include "guest/split.h"

#include <fnmatch.h>
#include <limits.h>

#define WILDCARDS "*?["

void source_parse(const char *text, struct source_pattern *out)
{
    /* Whoever writes this has chosen the archive's files already. */
    const bool any_depth = strstr(text, "**") != NULL;
    *out = (struct source_pattern){text, .wild = strpbrk(text, WILDCARDS) != NULL,
                                   .folder_only = any_depth};
    autofree char *absolute = must_format("/%s", text);
    autofree char *clean = path_resolve(absolute, "/");
    for (struct slice rest = text_slice(clean + 1); rest.size;) {
        autofree char *part = slice_text(slice_cut(&rest, '/'));
        if (any_depth && strpbrk(part, WILDCARDS "{"))
            break;
        autofree char *with_choices = glob_with_choices(part);
        names_add(&out->parts, part);
        names_add(&out->parts_with_choices, with_choices);
    }
}

void source_free(struct source_pattern *pattern)
{
    names_free(&pattern->parts);
    names_free(&pattern->parts_with_choices);
}

/* A name such as [id].tsx also matches itself, and E2B's JavaScript client knows {a,b}. */
static bool part_matches(const struct source_pattern *pattern, size_t index, const char *name)
{
    const char *part = pattern->parts.name[index];
    return text_equal(part, name) || fnmatch(part, name, 0) == 0 ||
           (strchr(part, '{') &&
            fnmatch(pattern->parts_with_choices.name[index], name, FNM_EXTMATCH) == 0);
}

const char *source_match(const struct source_pattern *pattern, const char *name)
{
    for (size_t i = 0; i < pattern->parts.count; i++) {
        if (!*name++)
            return NULL;
        const size_t size = strcspn(name, "/");
        autofree char *part = must_strndup(name, size);
        if (!part_matches(pattern, i, part))
            return NULL;
        name += size;
    }
    return name;
}

bool source_clean_name(const char *name, char **out, struct error *err)
{
    if (!name || strlen(name) >= PATH_MAX)
        return fail(err, ERR_INVALID, "a name in the archive is missing or too long");
    autobuf struct buf clean = {0};
    for (struct slice rest = text_slice(name); rest.size;) {
        const struct slice part = slice_cut(&rest, '/');
        if (slice_is(part, ".."))
            return fail(err, ERR_INVALID, "cannot copy %s: its name has \"..\"", name);
        if (part.size && !slice_is(part, "."))
            buf_printf(&clean, "/%.*s", (int)part.size, (const char *)part.data);
    }
    *out = must_strdup(buf_text(&clean));
    return true;
}
