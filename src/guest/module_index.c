#include "guest/module_index.h"

#include "base/text.h"
#include "guest/split.h"

#include <fnmatch.h>

enum {
    /* Bounds both the work and the depth, whatever the indexes say. */
    LOOKUPS_MAX = 128
};

struct search {
    const struct module_index *index;
    struct names seen; /* the files whose needs have been looked up */
    struct names *files;
    size_t lookups;
};

/* Empty at the end of the line. */
static struct slice next_word(struct slice *line)
{
    struct slice word = {0};
    while (line->size && !word.size)
        word = slice_cut(line, ' ');
    return word;
}

/* Within a pattern's brackets, a hyphen makes a range. */
static char *with_underscores(struct slice name)
{
    char *text = slice_text(name);
    bool in_brackets = false;
    for (char *at = text; *at; at++) {
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        if (*at == '-' && !in_brackets)
            *at = '_';
    }
    return text;
}

static bool is_file_of(struct slice path, struct slice module)
{
    size_t start = path.size;
    while (start && path.data[start - 1] != '/')
        start--;
    if (path.size - start <= module.size || path.data[start + module.size] != '.')
        return false;
    for (size_t i = 0; i < module.size; i++) {
        uint8_t ours = path.data[start + i], theirs = module.data[i];
        if ((ours == '-' ? '_' : ours) != (theirs == '-' ? '_' : theirs))
            return false;
    }
    return true;
}

static void add_request(struct search *search, struct slice request, struct names *matches);

/* A line is "softdep MODULE pre: NAME... post: NAME...". */
static void add_soft_dependencies(struct search *search, struct slice path, const char *section)
{
    for (struct slice rest = search->index->soft_dependencies; rest.size;) {
        struct slice line = slice_cut(&rest, '\n');
        if (!slice_is(next_word(&line), "softdep") || !is_file_of(path, next_word(&line)))
            continue;
        bool inside = false;
        for (struct slice word; (word = next_word(&line)).size;) {
            if (word.data[word.size - 1] == ':')
                inside = slice_is(word, section);
            else if (inside)
                add_request(search, word, NULL);
        }
    }
}

static void add_file(struct search *search, struct slice path)
{
    autofree char *file = slice_text(path);
    if (search->seen.count == MODULE_PLAN_MAX_FILES || names_have(&search->seen, file))
        return;
    names_add(&search->seen, file);
    add_soft_dependencies(search, path, "pre:");
    names_add(search->files, file);
    add_soft_dependencies(search, path, "post:");
}

/* They are all that a module needs, however indirectly, with the first to load at the end. */
static void add_dependencies(struct search *search, struct slice paths)
{
    while (paths.size) {
        size_t start = paths.size;
        while (start && paths.data[start - 1] != ' ')
            start--;
        if (start < paths.size)
            add_file(search, (struct slice){paths.data + start, paths.size - start});
        paths.size = start ? start - 1 : 0;
    }
}

/* A line is "PATH: PATH...". */
static bool add_module(struct search *search, struct slice name, struct names *matches)
{
    if (search->lookups == LOOKUPS_MAX)
        return false;
    search->lookups++;
    for (struct slice rest = search->index->dependencies; rest.size;) {
        struct slice line = slice_cut(&rest, '\n');
        struct slice path = slice_cut(&line, ':');
        if (!is_file_of(path, name))
            continue;
        add_dependencies(search, line);
        add_file(search, path);
        autofree char *file = slice_text(path);
        if (matches && names_have(search->files, file))
            names_add(matches, file);
        return true;
    }
    return false;
}

/* A line is "alias PATTERN MODULE". */
static void add_request(struct search *search, struct slice request, struct names *matches)
{
    if (add_module(search, request, matches))
        return;
    autofree char *wanted = with_underscores(request);
    for (struct slice rest = search->index->aliases; rest.size && search->lookups < LOOKUPS_MAX;) {
        struct slice line = slice_cut(&rest, '\n');
        if (!slice_is(next_word(&line), "alias"))
            continue;
        autofree char *pattern = with_underscores(next_word(&line));
        if (fnmatch(pattern, wanted, 0) == 0)
            add_module(search, next_word(&line), matches);
    }
}

void module_plan_make(const struct module_index *index, const char *request,
                      struct module_plan *out)
{
    *out = (struct module_plan){0};
    struct search search = {.index = index, .files = &out->files};
    add_request(&search, text_slice(request), &out->matches);
    names_free(&search.seen);
}

void module_plan_free(struct module_plan *plan)
{
    names_free(&plan->files);
    names_free(&plan->matches);
}
