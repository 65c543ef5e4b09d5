#include "cli/cp.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/sandboxes.h"
#include "http/url.h"

#include <sys/stat.h>

bool copy_look_up(struct copy *copy, struct remote_file *out, struct error *err)
{
    json_auto_t *body = json_pack("{ss ss?}", "path", copy->remote, "user", copy->user);
    if (!body)
        return fail(err, ERR_INVALID, "the path in the sandbox and the user must be UTF-8");
    autofree char *path = sandbox_path(copy->sandbox_id, "/files:stat");
    json_auto_t *reply = NULL;
    *out = (struct remote_file){0};
    if (!client_call(&copy->client, &(struct call){"POST", path, body}, &reply, err))
        return err->kind == ERR_NOT_FOUND;
    const json_t *entry = json_object_get(reply, "entry");
    const bool link = text_equal(reply_text(entry, "file_type"), "symlink");
    out->exists = true;
    out->is_folder =
        text_equal(reply_text(entry, link ? "target_file_type" : "file_type"), "directory");
    out->mode =
        json_integer_value(json_object_get(entry, link ? "target_mode" : "mode")) & ACCESSPERMS;
    return true;
}

void copy_put_route(struct buf *out, const struct copy *copy, const char *kind, const char *path)
{
    autofree char *files = sandbox_path(copy->sandbox_id, "/files/");
    buf_printf(out, "%s%s?path=", files, kind);
    url_encode(out, path);
    if (copy->user) {
        buf_append_text(out, "&user=");
        url_encode(out, copy->user);
    }
}

char *copy_name_of(const char *source)
{
    size_t end = strlen(source);
    while (end && source[end - 1] == '/')
        end--;
    const char *slash = memrchr(source, '/', end);
    const char *start = slash ? slash + 1 : source;
    autofree char *name = must_strndup(start, (size_t)(source + end - start));
    bool nameless = !name[0] || text_equal(name, ".") || text_equal(name, "..") ||
                    (!slash && text_equal(name, "~"));
    return nameless ? NULL : pointer_move(&name);
}

bool copy_ends_in_slash(const char *path)
{
    return path[0] && path[strlen(path) - 1] == '/';
}

/* The colon of SANDBOX:PATH. A local path that has one needs a slash before it, as in ./a:b. */
static const char *find_colon(const char *operand)
{
    const char *end = operand + strcspn(operand, ":/");
    return *end == ':' && end != operand ? end : NULL;
}

int cp_main(int argc, char **argv)
{
    struct copy copy = {0};
    const char *state = NULL;
    bool quiet = false;
    const struct cli_option options[] = {
        {"user", 'u', "USER", "read or write as this user in the sandbox", .text = &copy.user},
        {"quiet", 'q', NULL, "show no progress bar", .flag = &quiet},
        STATE_OPTION(&state),
    };
    const struct cli_syntax syntax = {
        .command = "cp",
        .operands = "SOURCE DESTINATION",
        .about = "Copy a file or a folder to or from a running sandbox. One side is SANDBOX:PATH,\n"
                 "where a relative path starts at the user's home. If the destination is a\n"
                 "folder, the source goes inside it; FOLDER/. means a folder's contents. '-' is\n"
                 "standard input or output: a file's bytes, or a folder as tar. Each file is\n"
                 "replaced whole or not at all.",
        .examples = "airlock cp data.csv dev:\n"
                    "airlock cp src/. dev:/tmp/src\n"
                    "airlock cp dev:results .\n"
                    "git archive HEAD | airlock cp - dev:project/",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    const bool inward = find_colon(operands.item[1]) != NULL;
    const char *remote = operands.item[inward], *colon = find_colon(remote);
    copy.local = operands.item[!inward];
    if (!colon || find_colon(copy.local) || !copy.local[0])
        return cli_misused(&syntax, "give one local path, and one as SANDBOX:PATH");
    copy.remote = colon[1] ? colon + 1 : ".";
    copy.shows_progress = !quiet && progress_wanted();

    autofree char *reference = must_strndup(remote, (size_t)(colon - remote));
    json_auto_t *sandbox = NULL;
    struct error err = {0};
    bool copied = endpoint_find(state, IF_ABSENT_FAIL, &copy.client.endpoint, &err) &&
                  sandboxes_find(&copy.client, reference, &sandbox, &err);
    copy.sandbox_id = reply_text(sandbox, "id");
    copied = copied && (inward ? copy_in : copy_out)(&copy, &err);
    client_free(&copy.client);
    return copied ? 0 : interrupts_exit_status(&err, CLI_EXIT_FAILURE);
}
