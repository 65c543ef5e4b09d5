#include "control/template.h"

#include "base/text.h"
#include "control/refusal.h"
#include "store/checkpoints.h"
#include "store/teams.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define DIGEST_MARK "@sha256:"

enum {
    DIGEST_PREFIX_MIN = 12
};

static bool parse_digest(const char *text, struct template_reference *out, struct error *err)
{
    const char *digits = text_starts(text, DIGEST_MARK) ? text + strlen(DIGEST_MARK) : "";
    size_t size = strlen(digits);
    return (size >= DIGEST_PREFIX_MIN && text_is_hex(digits, size) &&
            text_copy(out->digest_prefix, sizeof(out->digest_prefix), digits)) ||
           fail(err, ERR_INVALID,
                "a template's digest is written " DIGEST_MARK " and %d to %d lower-case hex digits",
                DIGEST_PREFIX_MIN, DIGEST_SIZE - 1);
}

static bool parse_tag(const char *tag, struct template_reference *out, struct error *err)
{
    return (tag[0] && tag[0] != '.' && tag[0] != '-' && !tag[strspn(tag, NAME_CHARACTERS)] &&
            text_copy(out->tag, sizeof(out->tag), tag)) ||
           fail(err, ERR_INVALID,
                "a template's tag has 1 to %d letters, digits, '.', '_' and '-', and does not "
                "start with '.' or '-'",
                TEMPLATE_TAG_MAX);
}

bool template_parse_reference(const char *text, struct template_reference *out, struct error *err)
{
    *out = (struct template_reference){0};
    size_t size = strcspn(text, ":@");
    bool only_dots = size <= 2 && strspn(text, ".") == size;
    if (only_dots || size > TEMPLATE_NAME_MAX || strspn(text, NAME_CHARACTERS) != size)
        return fail(err, ERR_INVALID,
                    "a template's name has 1 to %d letters, digits, '.', '_' and '-', and is not "
                    "'.' or '..'",
                    TEMPLATE_NAME_MAX);
    memcpy(out->name, text, size);
    if (text[size] == '@')
        return parse_digest(text + size, out, err);
    return parse_tag(text[size] ? text + size + 1 : TEMPLATE_DEFAULT_TAG, out, err);
}

bool template_resolve(struct transaction *tx, const char *org_id, const char *reference,
                      char digest[DIGEST_SIZE], struct refusal *why)
{
    struct error *err = &why->error;
    struct template_reference parts;
    char found[DIGEST_SIZE];
    size_t count = 0;
    if (!template_parse_reference(reference, &parts, err) ||
        !store_match_releases(tx, org_id, parts.name, "", found, &count, err))
        return false;
    if (count == 0)
        return fail(err, ERR_NOT_FOUND, "there is no template named %s", parts.name);
    if (parts.tag[0]) {
        if (store_get_tag(tx, org_id, parts.name, parts.tag, digest, err))
            return true;
        return err->kind == ERR_NOT_FOUND &&
               refuse(why, ERR_PRECONDITION, REASON_NO_RELEASE, "template %s has no tag %s",
                      parts.name, parts.tag);
    }
    if (!store_match_releases(tx, org_id, parts.name, parts.digest_prefix, found, &count, err))
        return false;
    if (count != 1)
        return refuse(why, ERR_PRECONDITION, REASON_NO_RELEASE,
                      "template %s has %s release whose digest starts with %s", parts.name,
                      count ? "more than one" : "no", parts.digest_prefix);
    text_copy(digest, DIGEST_SIZE, found);
    return true;
}

void template_spell_reference(char out[TEMPLATE_REFERENCE_SIZE], const char *name, const char *tag,
                              const char *digest)
{
    text_format(out, TEMPLATE_REFERENCE_SIZE, "%s%s%s", name, tag[0] ? ":" : DIGEST_MARK,
                tag[0] ? tag : digest);
}

bool template_normal_reference(const char *reference, const char *digest,
                               char out[TEMPLATE_REFERENCE_SIZE], struct error *err)
{
    struct template_reference parts;
    if (!template_parse_reference(reference, &parts, err))
        return false;
    template_spell_reference(out, parts.name, parts.tag, digest[0] ? digest : parts.digest_prefix);
    return true;
}

bool template_is_stock(const char *reference)
{
    autofree char *name = must_strndup(reference, strcspn(reference, ":@"));
    return text_equal(name, "seed") || text_equal(name, "base");
}

bool template_check_not_stock(const char *name, const char *tag, struct refusal *why)
{
    return !template_is_stock(name) || !text_equal(tag, TEMPLATE_DEFAULT_TAG) ||
           fail(&why->error, ERR_CONFLICT,
                "%s:%s is the stock template, which the server keeps as it is", name, tag);
}

bool template_check_name(const char *name, struct error *err)
{
    struct template_reference parts;
    return template_parse_reference(name, &parts, err) &&
           (text_equal(name, parts.name) ||
            fail(err, ERR_INVALID, "name the template without a tag or a digest: %s", parts.name));
}

bool template_check_target(const char *name, const json_t *tags, struct refusal *why)
{
    struct template_reference parts;
    if (!template_check_name(name, &why->error))
        return false;
    if (id_valid(name, CHECKPOINT_ID_PREFIX))
        return fail(&why->error, ERR_INVALID, "that name would be taken for a snapshot's id");
    if (!json_array_size(tags) || json_array_size(tags) > TEMPLATE_TAGS_AT_ONCE_MAX)
        return fail(&why->error, ERR_INVALID, "give 1 to %d tags", TEMPLATE_TAGS_AT_ONCE_MAX);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *item = json_array_get(tags, i);
        const char *tag = json_string_value(item);
        if (!parse_tag(json_is_text(item) ? tag : "", &parts, &why->error) ||
            !template_check_not_stock(name, parts.tag, why))
            return false;
    }
    return true;
}

struct resources manifest_resources(const struct manifest *manifest, struct resources asked)
{
    const struct resources own = resources_from_json(json_object_get(manifest->json, "resources"));
    return resources_or(asked, resources_or(own, RESOURCES_USUAL));
}

struct machine_spec manifest_spec(const struct manifest *manifest, struct resources shape)
{
    struct machine_spec spec = {"", shape.vcpus, shape.memory_mib, shape.disk_mib};
    text_copy(spec.rootfs, DIGEST_SIZE, manifest->rootfs);
    text_copy(spec.startup, DIGEST_SIZE, manifest->startup ? manifest->startup : "");
    return spec;
}

void manifest_free(struct manifest *manifest)
{
    json_decref(manifest->json);
    *manifest = (struct manifest){0};
}

static const char *text_if_set(const json_t *object, const char *key)
{
    const char *text = json_text_at(object, key);
    return text && text[0] ? text : NULL;
}

bool template_load(struct transaction *tx, const char *org_id, const char *digest,
                   struct manifest *out, struct error *err)
{
    if (!store_get_manifest(tx, org_id, digest, &out->json, err))
        return false;
    if (json_integer_value(json_object_get(out->json, "format")) != TEMPLATE_FORMAT)
        return fail(err, ERR_PRECONDITION, "template sha256:%s needs a newer Airlock", digest);
    out->rootfs = json_text_at(out->json, "rootfs");
    out->startup = text_if_set(out->json, "startup");
    out->user = text_if_set(out->json, "user");
    out->workdir = text_if_set(out->json, "workdir");
    out->env = json_object_get(out->json, "env");
    return (out->rootfs && digest_valid(out->rootfs)) ||
           fail(err, ERR_PRECONDITION, "template sha256:%s names no root filesystem", digest);
}

bool template_register_stock(struct transaction *tx, const char *org_id, struct slice manifest,
                             struct manifest *out, struct error *err)
{
    char digest[DIGEST_SIZE];
    digest_bytes(digest, manifest);
    autofree char *text = must_strndup((const char *)manifest.data, manifest.size);
    return store_put_template(tx, org_id, "seed", TEMPLATE_DEFAULT_TAG, digest, text, err) &&
           store_put_template(tx, org_id, "base", TEMPLATE_DEFAULT_TAG, digest, text, err) &&
           store_share_stock(tx, org_id, "", err) && template_load(tx, org_id, digest, out, err);
}
