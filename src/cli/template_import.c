/* `airlock template import` and `pull`: a template that is an image as it comes. */
#include "base/tar.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/template_image.h"
#include "cli/template_order.h"
#include "cli/template_upload.h"
#include "image/imager/imager.h"

#include <sys/stat.h>

static bool produce_folder(const void *path, struct byte_sink sink, struct error *err)
{
    return tar_pack(&(struct tar_packing){path, ".", sink.write, NULL, sink.context}, err);
}

static bool describe_archive(const char *path, struct upload *out, struct error *err)
{
    *out = (struct upload){path, upload_produce_file, path};
    if (text_equal(path, "-"))
        return !isatty(STDIN_FILENO) ||
               fail(err, ERR_INVALID, "standard input is a terminal: pipe an archive into it");
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (!S_ISDIR(status.st_mode)) {
        out->size = (uint64_t)status.st_size;
        return true;
    }
    autofree char *index = must_format("%s/index.json", path);
    autofree char *manifest = must_format("%s/manifest.json", path);
    out->produce = produce_folder;
    return file_exists(AT_FDCWD, index) || file_exists(AT_FDCWD, manifest) ||
           fail(err, ERR_INVALID,
                "%s is not an OCI layout, since it has no index.json. For a folder with a "
                "Dockerfile, use 'airlock template build'",
                path);
}

static bool prepare_import(struct template_order *order, const char *path, const char *pick,
                           struct error *err)
{
    json_auto_t *from = json_pack("{s:s,s:s}", "do", "from", "label", "FROM the archive");
    json_auto_t *plan = json_pack("{s:s,s:[O]}", "source", "archive", "steps", from);
    struct upload upload;
    if (!describe_archive(path, &upload, err) || !request_set_text(from, "pick", pick, err) ||
        !template_order_set_plan(order, plan, err) || !template_order_connect(order, err))
        return false;
    if (order->quiet)
        upload.label = NULL;
    return upload_at_once(&order->client, &upload, err) &&
           request_set_text(from, "archive", upload.digest, err);
}

int template_import_main(int argc, char **argv)
{
    autotemplateorder struct template_order order = {0};
    const char *pick = NULL;
    const struct cli_option options[] = {
        {"pick", 0, "TAG", "the image to take, if the archive has several", .text = &pick},
        ORDER_OPTIONS(&order),
    };
    const struct cli_syntax syntax = {
        .command = "template import",
        .operands = "NAME[:TAG] FILE|FOLDER|-",
        .about = "Make a template of an image from 'docker save', or of an OCI layout as a tar or\n"
                 "a folder. A tar may be compressed. Starts a local server if none is running.",
        .examples = "docker save my-app | airlock template import my-app -\n"
                    "airlock template import web:v2 web.tar --start-image",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    struct error err = {0};
    if (!template_order_begin(&order, operands.item[0], &err))
        return cli_misused(&syntax, err.text);
    return prepare_import(&order, operands.item[1], pick, &err) ? template_order_run(&order)
                                                                : cli_fail(&err);
}

int template_pull_main(int argc, char **argv)
{
    autotemplateorder struct template_order order = {0};
    const struct cli_option options[] = {
        LOGIN_OPTIONS(&order.login),
        ORDER_OPTIONS(&order),
    };
    const struct cli_syntax syntax = {
        .command = "template pull",
        .operands = "[NAME[:TAG]] IMAGE",
        .about = "Make a template of a registry's image. Without a name it is the template that\n"
                 "'airlock run --image' uses. Logins also come from Docker's config.json.\n"
                 "Starts a local server if none is running.",
        .examples = "airlock template pull python python:3.12-slim\n"
                    "airlock template pull app example.com/app -u me --password-stdin < token",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 2,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;

    const char *image = operands.item[operands.count - 1];
    char derived[TEMPLATE_REFERENCE_SIZE];
    struct image_reference parts;
    struct error err = {0};
    if (!image_reference_parse(image, &parts, &err) ||
        (operands.count == 1 && !template_of_image(image, derived, &err)) ||
        !template_order_begin(&order, operands.count == 1 ? derived : operands.item[0], &err))
        return cli_misused(&syntax, err.text);
    json_auto_t *plan = plan_for_image(image);
    return template_order_set_plan(&order, plan, &err) && template_order_connect(&order, &err)
               ? template_order_run(&order)
               : interrupts_exit_status(&err, CLI_EXIT_FAILURE);
}
