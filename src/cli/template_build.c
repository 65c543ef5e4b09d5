/* `airlock template build`. All that can be checked here is, before anything is sent. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/encoding.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/quantity.h"
#include "cli/template_order.h"
#include "cli/template_upload.h"
#include "image/dockerfile/dockerfile.h"
#include "image/dockerfile/ignore.h"
#include "image/plan/plan.h"

#include <libgen.h>

enum {
    RECIPE_MAX_SIZE = 16 * MIB
};

struct build_options {
    const char *context, *file, *recipe, *target;
    struct arguments build_args;
};

/* In UTF-8, from a file or, for "-", standard input. */
static bool read_text(const char *path, size_t max_size, struct buf *out, struct error *err)
{
    autobuf struct buf contents = {0};
    return read_file_or_input(path, max_size, &contents, err) &&
           (decode_text(buf_slice(&contents), out, err) || fail_wrap(err, "%s", path));
}

static char *path_in(const char *folder, const char *name)
{
    if (*name == '/' || text_equal(folder, "."))
        return must_strdup(name);
    return must_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

static bool find_dockerfile(const char *folder, char **out, struct error *err)
{
    static const char *const names[] = {"Dockerfile", "dockerfile", "Containerfile"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        autofree char *path = path_in(folder, names[i]);
        if (file_exists(AT_FDCWD, path)) {
            *out = pointer_move(&path);
            return true;
        }
    }
    return fail(err, ERR_NOT_FOUND,
                "there is no Dockerfile in '%s'. Name the folder that has it, or the file with -f",
                folder);
}

/* The first that exists counts: the file's own before the folder's, and its own kind first. */
static bool read_ignored(const char *folder, const char *dockerfile, struct context *context,
                         struct error *err)
{
    static const char *const names[] = {".dockerignore", ".containerignore"};
    const char *slash = strrchr(dockerfile, '/');
    size_t first = strstr(slash ? slash : dockerfile, "Containerfile") != NULL;
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        const char *name = names[(first + i) % COUNT_OF(names)];
        autofree char *path =
            i < COUNT_OF(names) ? must_format("%s%s", dockerfile, name) : path_in(folder, name);
        if (!file_exists(AT_FDCWD, path))
            continue;
        autobuf struct buf text = {0};
        context->ignore_name = name;
        return read_text(path, IGNORE_MAX_SIZE, &text, err) &&
               ignore_parse(buf_slice(&text), path, &context->ignored, err);
    }
    return true;
}

static bool gather_build_args(const struct arguments *arguments, json_t *into, struct error *err)
{
    for (size_t i = 0; i < arguments->count; i++) {
        autofree char *name = must_strdup(arguments->item[i]);
        char *value = name;
        strsep(&value, "=");
        if (!value)
            value = getenv(name);
        if (!*name || (value && json_object_set_new(into, name, json_string(value)) != 0))
            return fail(err, ERR_INVALID, "--build-arg takes NAME or NAME=VALUE, in UTF-8");
    }
    return true;
}

/* An option that was given wins. */
static bool set_default(uint32_t *option, uint64_t amount)
{
    if (!*option)
        *option = (uint32_t)amount;
    return amount > 0 && amount <= MIB;
}

static bool obey_directive(struct template_order *order, const char *name, const char *value,
                           struct error *err)
{
    uint64_t amount = 0;
    uint32_t seconds = 0;
    if (text_equal(name, "cpus"))
        return (text_to_number(value, VCPUS_MAX, &amount) &&
                set_default(&order->shape.vcpus, amount)) ||
               fail(err, ERR_INVALID, "it takes a number from 1 to %d, not '%s'", VCPUS_MAX, value);
    if (text_equal(name, "memory") || text_equal(name, "disk"))
        return (quantity_mebibytes(value, &amount) &&
                set_default(*name == 'm' ? &order->shape.memory_mib : &order->shape.disk_mib,
                            amount)) ||
               fail(err, ERR_INVALID, "it takes a size such as 512m or 2g, not '%s'", value);
    if (text_equal(name, "ready")) {
        if (!order->ready && !order->no_start)
            order->ready = value;
        return *value || fail(err, ERR_INVALID, "it takes a command");
    }
    if (!text_equal(name, "ready-timeout"))
        return fail(err, ERR_INVALID,
                    "there is no such directive, but there are airlock-ready, -ready-timeout, "
                    "-cpus, -memory and -disk");
    if (!quantity_seconds(value, &seconds) || !seconds || seconds > READY_MAX_MS / 1000)
        return fail(err, ERR_INVALID, "it takes a time such as 30s or 5m, up to %ds, not '%s'",
                    READY_MAX_MS / 1000, value);
    if (!order->ready_timeout.given && (order->ready || !order->no_start))
        order->ready_timeout = (struct duration_option){true, seconds};
    return true;
}

/* `order` borrows from `dockerfile`. */
static bool obey_dockerfile(struct template_order *order, const struct dockerfile *dockerfile,
                            const char *file_name, struct error *err)
{
    const char *name = NULL;
    json_t *directive = NULL;
    json_object_foreach (dockerfile->directives, name, directive) {
        if (!obey_directive(order, name, json_text_at(directive, "value"), err))
            return fail_wrap(err, "%s:%" JSON_INTEGER_FORMAT ": airlock-%s", file_name,
                             json_integer_value(json_object_get(directive, "line")), name);
    }
    order->start_image |= dockerfile->has_command && !order->start && !order->no_start;
    for (size_t i = 0; i < json_array_size(dockerfile->unused_args); i++)
        cli_say("--build-arg %s has no effect, since no ARG declares it",
                json_string_value(json_array_get(dockerfile->unused_args, i)));
    return true;
}

struct parcel_source {
    const struct context *context;
    const struct parcel *parcel;
};

static bool produce_parcel(const void *source, struct byte_sink sink, struct error *err)
{
    const struct parcel_source *from = source;
    return parcel_write(from->context, from->parcel, sink, err) ||
           fail_wrap(err, "%s:%" JSON_INTEGER_FORMAT, from->context->dockerfile_name,
                     json_integer_value(json_object_get(from->parcel->step, "line")));
}

static bool send_uploads(struct template_order *order, struct upload *uploads, size_t count,
                         struct error *err)
{
    if (!template_order_connect(order, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (order->quiet)
            uploads[i].label = NULL;
        if (!upload_if_missing(&order->client, &uploads[i], err))
            return false;
    }
    return true;
}

static bool send_context(struct template_order *order, const struct context *context,
                         struct error *err)
{
    size_t count = context->parcel_count;
    autofree struct parcel_source *sources = must_alloc((count + 1) * sizeof(*sources));
    autofree struct upload *uploads = must_alloc((count + 1) * sizeof(*uploads));
    for (size_t i = 0; i < count; i++) {
        json_t *step = context->parcel[i].step;
        sources[i] = (struct parcel_source){context, &context->parcel[i]};
        uploads[i] = (struct upload){json_text_at(step, "label"), produce_parcel, &sources[i]};
        if (!upload_measure(&uploads[i], err))
            return false;
        json_object_set_new(step, "archive", json_string(uploads[i].digest));
    }
    return plan_check(json_object_get(order->request, "plan"), err) &&
           send_uploads(order, uploads, count, err);
}

static void warn(const char *text)
{
    cli_say("%s", text);
}

static bool prepare_dockerfile(struct template_order *order, const struct build_options *options,
                               struct error *err)
{
    const char *folder = options->context ? options->context : ".";
    autocontext struct context context = {open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                          .warn = warn};
    if (context.folder < 0 && errno == ENOTDIR)
        return fail(err, ERR_INVALID, "the context is a folder, unlike %s. -f names a Dockerfile",
                    folder);
    if (context.folder < 0)
        return fail_errno(err, "cannot open the context '%s'", folder);
    autofree char *path = options->file ? must_strdup(options->file) : NULL;
    if (!path && !find_dockerfile(folder, &path, err))
        return false;
    context.dockerfile_name = text_equal(path, "-") ? "Dockerfile" : path;

    json_auto_t *build_args = json_object(), *steps = json_array();
    json_auto_t *plan = json_pack("{s:s,s:O}", "source", "dockerfile", "steps", steps);
    const struct dockerfile_options parsing = {context.dockerfile_name, build_args,
                                               options->target};
    autobuf struct buf text = {0};
    autodockerfile struct dockerfile dockerfile = {0};
    return gather_build_args(&options->build_args, build_args, err) &&
           read_text(path, DOCKERFILE_MAX_SIZE, &text, err) &&
           dockerfile_parse(buf_slice(&text), &parsing, &dockerfile, err) &&
           obey_dockerfile(order, &dockerfile, context.dockerfile_name, err) &&
           read_ignored(folder, path, &context, err) &&
           context_gather(&context, dockerfile.steps, steps, err) &&
           template_order_set_plan(order, plan, err) && send_context(order, &context, err);
}

/* Puts a digest in place of a copy's "file". `paths` keeps what `upload` borrows. */
static bool measure_recipe_file(json_t *copy, const char *folder, struct names *paths,
                                struct upload *upload, struct error *err)
{
    const char *file = json_text_at(copy, "file");
    if (!file || !*file || json_object_get(copy, "blob_sha256"))
        return fail(err, ERR_INVALID, "it takes a path, in place of blob_sha256");
    autofree char *path = path_in(folder, text_equal(file, "-") ? "./-" : file);
    names_add(paths, path);
    *upload = (struct upload){paths->name[paths->count - 1], upload_produce_file,
                              paths->name[paths->count - 1]};
    json_object_del(copy, "file");
    return upload_measure(upload, err) &&
           request_set_text(copy, "blob_sha256", upload->digest, err);
}

static bool prepare_recipe(struct template_order *order, const char *path, struct error *err)
{
    autobuf struct buf text = {0};
    json_auto_t *recipe = NULL;
    if (!read_text(path, RECIPE_MAX_SIZE, &text, err))
        return false;
    if (!json_parse(buf_slice(&text), &recipe, err))
        return fail_wrap(err, "%s: a recipe is plain JSON, without comments or trailing commas",
                         path);
    if (!json_is_object(recipe))
        return fail(err, ERR_INVALID, "%s: a recipe is a JSON object", path);

    const json_t *steps = json_object_get(recipe, "steps");
    autofree char *copy_of_path = must_strdup(path);
    const char *folder = dirname(copy_of_path);
    autofree struct upload *uploads = must_alloc((json_array_size(steps) + 1) * sizeof(*uploads));
    autonames struct names paths = {0};
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *copy = json_object_get(json_array_get(steps, i), "copy");
        if (json_object_get(copy, "file") &&
            !measure_recipe_file(copy, folder, &paths, &uploads[paths.count], err))
            return fail_wrap(err, "%s: steps[%zu].copy.file", path, i);
    }
    return template_order_set_recipe(order, recipe, err) &&
           send_uploads(order, uploads, paths.count, err);
}

static bool check_usage(const struct template_order *order, const struct build_options *options,
                        struct error *err)
{
    if (options->recipe &&
        (options->context || options->file || options->target || options->build_args.count))
        return fail(err, ERR_INVALID, "a recipe takes no context, --file, --target or --build-arg");
    const char *const files[] = {options->file, options->recipe, order->policy.file};
    size_t readers = order->login.password_stdin;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        readers += files[i] && text_equal(files[i], "-");
    return readers <= 1 || fail(err, ERR_INVALID, "only one option can read standard input");
}

int template_build_main(int argc, char **argv)
{
    autotemplateorder struct template_order order = {0};
    autoarguments struct arguments build_args = {0};
    struct build_options build = {0};
    const struct cli_option options[] = {
        {"file", 'f', "FILE", "the Dockerfile (default: the context's)", .text = &build.file},
        {"recipe", 0, "FILE", "build from this recipe instead", .text = &build.recipe},
        {"build-arg", 0, "NAME[=VALUE]", "set an ARG, or pass yours on", .list = &build_args},
        {"target", 0, "STAGE", "end with this stage", .text = &build.target},
        {"no-start", 0, NULL, "do not start its CMD and ENTRYPOINT", .flag = &order.no_start},
        POLICY_OPTIONS(&order.policy),
        {"profile", 0, "NAME", "add one of the server's egress profiles", .list = &order.profiles},
        {"no-network", 0, NULL, "let the steps reach nothing", .flag = &order.no_network},
        LOGIN_OPTIONS(&order.login),
        ORDER_OPTIONS(&order),
    };
    const struct cli_syntax syntax = {
        .command = "template build",
        .operands = "NAME[:TAG] [CONTEXT]",
        .about = "Build a template from the Dockerfile in a folder, by default this one. Its\n"
                 "steps run in a microVM, and reach the public internet unless the options or\n"
                 "the server say otherwise. Starts a local server if none is running.",
        .examples = "airlock template build my-app\n"
                    "airlock template build web:v2 ./web --ready 'curl -f localhost:8000'\n"
                    "airlock template build tools --recipe tools.json",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    build.context = operands.count > 1 ? operands.item[1] : NULL;
    build.build_args = build_args;
    const char *name = operands.item[0];
    if (!build.context && (text_equal(name, ".") || strchr(name, '/')))
        return cli_misused(&syntax, "the template's name comes first, and then the folder");

    struct error err = {0};
    if (!check_usage(&order, &build, &err) || !template_order_begin(&order, name, &err))
        return cli_misused(&syntax, err.text);
    bool prepared = build.recipe ? prepare_recipe(&order, build.recipe, &err)
                                 : prepare_dockerfile(&order, &build, &err);
    return prepared ? template_order_run(&order) : interrupts_exit_status(&err, CLI_EXIT_FAILURE);
}
