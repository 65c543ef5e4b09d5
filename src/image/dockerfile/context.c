#include "image/dockerfile/context.h"

#include "base/text.h"
#include "image/clean_path.h"
#include "image/dockerfile/ignore.h"
#include "image/plan/plan.h"

#include <fnmatch.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define WILDCARDS "*?["

enum {
    LINKS_MAX = 40
};

/* The search for one step's sources. */
struct search {
    struct context *context;
    const json_t *step;
    struct parcel matches; /* what the patterns name, without what is in folders */
    bool met_ignored;
    struct error *err;
};

static void entries_cut(struct parcel *parcel, size_t count)
{
    for (; parcel->entry_count > count; parcel->entry_count--) {
        free(parcel->entry[parcel->entry_count - 1].name);
        free(parcel->entry[parcel->entry_count - 1].path);
    }
}

static void parcel_free(struct parcel *parcel)
{
    entries_cut(parcel, 0);
    free(parcel->entry);
    free(parcel->archive_path);
}

void context_free(struct context *context)
{
    for (size_t i = 0; i < context->parcel_count; i++)
        parcel_free(&context->parcel[i]);
    free(context->parcel);
    names_free(&context->ignored);
    fd_drop(&context->folder);
}

int context_open(const struct context *context, const char *path, int flags)
{
    struct open_how how = {.flags = (uint64_t)(flags | O_CLOEXEC | O_NOFOLLOW),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, context->folder, *path ? path : ".", &how, sizeof(how));
}

static bool add_entry(struct parcel *parcel, const char *name, const char *path, struct error *err)
{
    size_t count = parcel->entry_count;
    if (count == CONTEXT_MAX_ENTRIES)
        return fail(err, ERR_LIMIT, "this takes more than %d files", CONTEXT_MAX_ENTRIES);
    if (!(count & (count - 1)))
        parcel->entry = must_realloc(parcel->entry, 2 * (count + 1) * sizeof(*parcel->entry));
    parcel->entry[parcel->entry_count++] =
        (struct context_entry){must_strdup(name), must_strdup(path)};
    return true;
}

static char *join(const char *folder, const char *name)
{
    return must_format("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

static int stat_path(const struct context *context, const char *path, struct stat *status)
{
    return fstatat(context->folder, path, status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

/* Moves `at`, a path without links, along `path`. False, with errno, if that leads nowhere. */
static bool follow(struct search *search, struct buf *at, const char *path, int *links_left)
{
    const struct context *context = search->context;
    autofree char *copy = must_strdup(path);
    autofree char *target = must_alloc(PATH_MAX);
    if (*path == '/')
        buf_clear(at);
    for (char *rest = copy; rest;) {
        autofree char *joined = join(buf_text(at), strsep(&rest, "/"));
        autobuf struct buf next = {0};
        path_append_clean(&next, joined);
        ssize_t size =
            next.size ? readlinkat(context->folder, buf_text(&next), target, PATH_MAX - 1) : 0;
        if (size < 0 && errno != EINVAL)
            return false;
        if (size <= 0) {
            buf_clear(at);
            buf_append(at, next.data, next.size);
            continue;
        }
        target[size] = '\0';
        bool is_ignored = ignore_excludes(&context->ignored, buf_text(&next));
        search->met_ignored |= is_ignored;
        errno = is_ignored ? ENOENT : ELOOP;
        if (is_ignored || (*links_left)-- == 0 || !follow(search, at, target, links_left))
            return false;
    }
    return true;
}

static bool list_sorted(const struct context *context, const char *path, struct names *out,
                        struct error *err)
{
    autoclose int fd = context_open(context, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fail_errno(err, "cannot read the folder %s", *path ? path : ".");
    if (!folder_list(fd, out, err))
        return fail_wrap(err, "%s", path);
    names_sort(out);
    return true;
}

/* Adds a file, or a folder with all in it, but for what is ignored. PATH_MAX bounds the depth. */
static bool add_tree(const struct context *context, struct parcel *parcel, const char *name,
                     const char *path, struct error *err)
{
    bool is_ignored = ignore_excludes(&context->ignored, path);
    if (is_ignored && !ignore_may_except_below(&context->ignored, path))
        return true;
    struct stat status;
    if (stat_path(context, path, &status) < 0)
        return errno == ENOENT || fail_errno(err, "cannot read %s", path);
    if (!S_ISDIR(status.st_mode))
        return is_ignored || (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) ||
               add_entry(parcel, name, path, err);

    autonames struct names inner = {0};
    if (!list_sorted(context, path, &inner, err))
        return is_ignored && err->sys == EACCES;
    size_t before = parcel->entry_count;
    if (*name && !add_entry(parcel, name, path, err))
        return false;
    for (size_t i = 0; i < inner.count; i++) {
        autofree char *inner_name = join(name, inner.name[i]);
        autofree char *inner_path = join(path, inner.name[i]);
        if (!add_tree(context, parcel, inner_name, inner_path, err))
            return false;
    }
    if (is_ignored && parcel->entry_count == before + 1)
        entries_cut(parcel, before);
    return true;
}

static bool add_match(struct search *search, const char *name, const char *path)
{
    if (ignore_excludes(&search->context->ignored, path)) {
        __attribute__((cleanup(parcel_free))) struct parcel excepted = {0};
        search->met_ignored = true;
        if (!add_tree(search->context, &excepted, name, path, search->err))
            return false;
        if (!excepted.entry_count)
            return true;
    }
    return add_entry(&search->matches, name, path, search->err);
}

/* Finds what a clean pattern names below the folder that has this name and path. */
static bool find_matches(struct search *search, const char *name, const char *path,
                         const char *pattern)
{
    if (!*pattern)
        return add_match(search, name, path);
    size_t size = strcspn(pattern, "/");
    autofree char *part = must_strndup(pattern, size);
    const char *rest = pattern + size + (pattern[size] == '/');
    const struct names *ignored = &search->context->ignored;
    bool is_wild = strpbrk(part, WILDCARDS) != NULL;
    autonames struct names candidates = {0};
    if (!is_wild)
        names_add(&candidates, part);
    else if (!list_sorted(search->context, path, &candidates, search->err))
        return search->err->sys == ENOTDIR || ignore_excludes(ignored, path);
    for (size_t i = 0; i < candidates.count; i++) {
        const char *candidate = candidates.name[i];
        if (!text_equal(part, candidate) && fnmatch(part, candidate, 0) != 0)
            continue;
        autofree char *inner_name = join(name, candidate);
        autofree char *inner_path = join(path, candidate);
        autobuf struct buf target = {0};
        buf_append_text(&target, path);
        bool ok = true;
        if (follow(search, &target, candidate, &(int){LINKS_MAX}))
            ok = find_matches(search, inner_name, buf_text(&target), rest);
        else if (errno != ENOENT && errno != ENOTDIR && !is_wild)
            ok = fail_errno(search->err, "cannot read %s", inner_name);
        else if (is_wild && !*rest) /* a link that leads nowhere stays a link */
            ok = add_match(search, inner_name, inner_path);
        if (!ok)
            return false;
    }
    return true;
}

static json_int_t line_of(const json_t *step)
{
    return json_integer_value(json_object_get(step, "line"));
}

static bool report_missing(struct search *search, const char *source)
{
    const char *name = search->context->ignore_name;
    autofree char *ignored = must_format("is left out by %s", name ? name : ".dockerignore");
    const char *reason = search->met_ignored ? ignored
                         : strstr(source, "..") || *source == '/'
                             ? "is not in the context, and nothing outside it can be copied"
                             : "is not in the context";
    if (!strpbrk(source, WILDCARDS))
        return fail(search->err, ERR_NOT_FOUND, "%s %s", source, reason);
    /* Dockerfiles rely on this, for files that are optional. */
    autofree char *warning =
        must_format("%s:%" JSON_INTEGER_FORMAT ": %s matches nothing in the context",
                    search->context->dockerfile_name, line_of(search->step), source);
    search->context->warn(warning);
    return true;
}

static bool is_special(const struct context *context, const char *path)
{
    struct stat status;
    return stat_path(context, path, &status) == 0 && !S_ISREG(status.st_mode) &&
           !S_ISDIR(status.st_mode);
}

/* Appends the patterns that match something, as the guest is to get them. */
static bool find_sources(struct search *search, json_t *patterns)
{
    const json_t *sources = json_object_get(search->step, "sources");
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *source = json_string_value(json_array_get(sources, i));
        autobuf struct buf clean = {0};
        path_append_clean(&clean, source);
        autofree char *pattern = must_strdup(buf_text(&clean));
        for (char *stars = pattern; (stars = strstr(stars, "**"));)
            memmove(stars, stars + 1, strlen(stars));
        size_t before = search->matches.entry_count;
        search->met_ignored = false;
        if (!find_matches(search, "", "", pattern))
            return false;
        if (search->matches.entry_count > before && !strpbrk(pattern, WILDCARDS) &&
            is_special(search->context, search->matches.entry[before].path))
            return fail(search->err, ERR_INVALID, "%s is a device, a pipe or a socket", source);
        if (search->matches.entry_count > before)
            json_array_append_new(patterns, json_string(*pattern ? pattern : "."));
        else if (!report_missing(search, source))
            return false;
    }
    return true;
}

static struct parcel *add_parcel(struct search *search, json_t *sources, json_t *out)
{
    struct context *context = search->context;
    json_t *step = json_copy((json_t *)search->step);
    json_object_del(step, "context");
    json_object_set(step, "sources", sources);
    json_array_append_new(out, step);
    context->parcel =
        must_realloc(context->parcel, (context->parcel_count + 1) * sizeof(*context->parcel));
    context->parcel[context->parcel_count] = (struct parcel){step};
    return &context->parcel[context->parcel_count++];
}

/* A folder comes before what is in it, and of two of one name, the one that is not followed. */
static int compare_entries(const void *first, const void *second)
{
    const struct context_entry *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    return order ? order : text_equal(b->name, b->path) - text_equal(a->name, a->path);
}

static void make_folder_of_dest(json_t *step)
{
    const char *dest = json_text_at(step, "dest");
    if (dest[strlen(dest) - 1] != '/')
        json_object_set_new(step, "dest", json_sprintf("%s/", dest));
}

static bool is_unpacked(const struct search *search, size_t index)
{
    return text_equal(json_text_at(search->step, "context"), "add") &&
           context_is_archive(search->context, search->matches.entry[index].path);
}

static bool names_any(const char *pattern, const struct parcel *matches, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++) {
        const char *name = *matches->entry[i].name ? matches->entry[i].name : ".";
        if (text_equal(pattern, name) || fnmatch(pattern, name, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

static bool add_files(struct search *search, const json_t *patterns, size_t start, size_t end,
                      json_t *out)
{
    const struct parcel *matches = &search->matches;
    bool is_all = end - start == matches->entry_count;
    json_auto_t *sources = json_array();
    for (size_t i = 0; i < json_array_size(patterns); i++)
        if (is_all ||
            names_any(json_string_value(json_array_get(patterns, i)), matches, start, end))
            json_array_append(sources, json_array_get(patterns, i));
    struct parcel *parcel = add_parcel(search, sources, out);
    json_object_set_new(parcel->step, "touch", json_true());
    if (!is_all)
        make_folder_of_dest(parcel->step);
    for (size_t i = start; i < end; i++)
        if (!add_tree(search->context, parcel, matches->entry[i].name, matches->entry[i].path,
                      search->err))
            return false;
    if (parcel->entry_count)
        qsort(parcel->entry, parcel->entry_count, sizeof(*parcel->entry), compare_entries);
    return true;
}

static void add_archive(struct search *search, const char *path, json_t *out)
{
    json_auto_t *everything = json_pack("[s]", ".");
    struct parcel *parcel = add_parcel(search, everything, out);
    parcel->archive_path = must_strdup(path);
    make_folder_of_dest(parcel->step);
    json_object_set_new(parcel->step, "keep_owners", json_true());
    json_object_del(parcel->step, "mode");
}

/* A step for each archive, and one for each run of other sources, so that their order holds. */
static bool split_at_archives(struct search *search, const json_t *patterns, json_t *out)
{
    const struct parcel *matches = &search->matches;
    for (size_t start = 0, end = 0; end < matches->entry_count; start = ++end) {
        while (end < matches->entry_count && !is_unpacked(search, end))
            end++;
        if (end > start && !add_files(search, patterns, start, end, out))
            return false;
        if (end < matches->entry_count)
            add_archive(search, matches->entry[end].path, out);
    }
    return true;
}

bool context_gather(struct context *context, const json_t *steps, json_t *out, struct error *err)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        json_auto_t *patterns = json_array();
        struct search search = {context, step, .err = err};
        bool ok = true;
        if (json_object_get(step, "context"))
            ok = find_sources(&search, patterns) && split_at_archives(&search, patterns, out);
        else
            json_array_append(out, step);
        parcel_free(&search.matches);
        if (ok && json_array_size(out) > PLAN_MAX_STEPS)
            ok = fail(err, ERR_LIMIT, "a build has at most %d steps", PLAN_MAX_STEPS);
        if (!ok)
            return fail_wrap(err, "%s:%" JSON_INTEGER_FORMAT, context->dockerfile_name,
                             line_of(step));
    }
    return true;
}
