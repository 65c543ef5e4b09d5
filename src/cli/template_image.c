#include "cli/template_image.h"

#include "base/text.h"
#include "cli/template_job.h"
#include "cli/template_logins.h"
#include "image/imager/imager.h"
#include "image/plan/plan.h"

/* A slash is one "_", and a port's colon or an "_" is two: neither stands beside a slash. */
static void put_as_name(struct buf *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("/:_", *text))
            buf_append_text(out, *text == '/' ? "_" : "__");
        else
            buf_append(out, strchr("[]", *text) ? "-" : text, 1);
    }
}

bool template_of_image(const char *image, char out[TEMPLATE_REFERENCE_SIZE], struct error *err)
{
    struct image_reference parts;
    autobuf struct buf name = {0};
    if (!image_reference_parse(image, &parts, err))
        return false;
    put_as_name(&name, parts.registry);
    put_as_name(&name, "/");
    put_as_name(&name, parts.repository);
    if (name.size > TEMPLATE_NAME_MAX)
        return fail(err, ERR_LIMIT,
                    "the image's name is too long for a template's: choose one with 'airlock "
                    "template pull NAME IMAGE'");
    text_format(out, TEMPLATE_REFERENCE_SIZE, "%s:%s%s", buf_text(&name),
                *parts.digest ? "sha256-" : parts.tag, parts.digest);
    return true;
}

json_t *plan_for_image(const char *image)
{
    char label[PLAN_LABEL_MAX];
    text_format(label, sizeof(label), "FROM %s", image);
    return json_pack("{s:s,s:[{s:s,s:s,s:s}]}", "source", "image", "steps", "do", "from", "image",
                     image, "label", label);
}

static bool pull(struct client *client, const char *image, char *reference, struct error *err)
{
    autotemplatejob struct template_job job = {client, strsep(&reference, ":")};
    json_auto_t *images = json_pack("[s]", image);
    json_auto_t *request =
        json_pack("{s:o,s:[s]}", "plan", plan_for_image(image), "publish_tags", reference);
    return logins_add(&(struct login_options){0}, images, request, err) &&
           template_job_start(&job, request, err) &&
           template_job_show(&job, LOG_STDERR, true, err) && template_job_outcome(&job, err);
}

bool template_pull_if_new(struct client *client, const char *image, struct error *err)
{
    char reference[TEMPLATE_REFERENCE_SIZE];
    if (!template_of_image(image, reference, err))
        return false;
    autofree char *path = item_path("/v1/templates", reference, "/release");
    json_auto_t *release = NULL;
    /* A missing tag is refused in another way than a missing name. */
    return client_get(client, path, &release, err) ||
           ((err->kind == ERR_NOT_FOUND || err->kind == ERR_INVALID) &&
            pull(client, image, reference, err));
}
