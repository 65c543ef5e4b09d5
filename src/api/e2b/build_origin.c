#include "api/e2b/build_plan.h"
#include "base/text.h"
#include "image/imager/imager.h"

/* The image that clients start from unless told otherwise, and what stands for it. */
#define DEFAULT_IMAGE "e2bdev/base"
#define DEFAULT_TEMPLATE "base"
/* Google's registries take a service account's key as this user's password. */
#define GCP_KEY_USER "_json_key"

void e2b_origin_free(struct e2b_origin *origin)
{
    json_decref(origin->logins);
}

static bool parse_login(const json_t *body, const char *registry, json_t **out,
                        struct problem *problem)
{
    static const char *const types[] = {"registry", "gcp", "aws", NULL};
    enum {
        PLAIN,
        GCP,
        AWS
    };
    json_t *given = NULL;
    const char *username = GCP_KEY_USER, *password = NULL;
    int type = PLAIN;
    if (!field_value(body, "fromImageRegistry", JSON_OBJECT, &given, problem) ||
        !field_choice(given, "fromImageRegistry.type", types, &type, problem))
        return false;
    if (!given)
        return true;
    if (type == AWS)
        return reject(problem, STATUS_NOT_SUPPORTED,
                      "a login by AWS keys is not supported by Airlock: give the username AWS, "
                      "and the password that `aws ecr get-login-password` prints");
    if (type == GCP
            ? !field_required_text(given, "fromImageRegistry.serviceAccountJson", &password,
                                   problem)
            : !field_required_text(given, "fromImageRegistry.username", &username, problem) ||
                  !field_required_text(given, "fromImageRegistry.password", &password, problem))
        return false;
    *out = json_pack("{s{ss ss}}", registry, "username", username, "password", password);
    return true;
}

bool e2b_parse_origin(const json_t *body, struct e2b_origin *out, struct problem *problem)
{
    struct error *err = &problem->why.error;
    const char *image = "", *name = "";
    if (!field_text(body, "fromImage", &image, problem) ||
        !field_text(body, "fromTemplate", &name, problem))
        return false;
    if (!image[0] == !name[0])
        return reject(problem, STATUS_BAD_REQUEST, "give either fromImage or fromTemplate");
    if (name[0]) {
        out->template_name = name;
        return true;
    }
    struct image_reference given, usual;
    if (!image_reference_parse(image, &given, err) ||
        !image_reference_parse(DEFAULT_IMAGE, &usual, err))
        return fail_wrap(err, "fromImage");
    if (text_equal(given.text, usual.text)) {
        out->template_name = DEFAULT_TEMPLATE;
        return true;
    }
    out->image = image;
    return parse_login(body, given.registry, &out->logins, problem);
}
