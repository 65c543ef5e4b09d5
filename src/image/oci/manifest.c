#include "image/oci/manifest.h"

#include "base/text.h"
#include "image/oci/platform.h"
#include "image/oci/settings.h"

static bool check_layer_type(const char *type, struct error *err)
{
    if (strstr(type, "+encrypted"))
        return fail(err, ERR_UNSUPPORTED, "it is encrypted; decrypt the image with `skopeo copy`");
    if (strstr(type, ".foreign.") || strstr(type, ".nondistributable."))
        return fail(err, ERR_UNSUPPORTED,
                    "it is a foreign layer, which is kept outside the image (%s)", type);
    return text_starts(type, "application/vnd.oci.image.layer.v1.tar") ||
           text_starts(type, "application/vnd.docker.image.rootfs.diff.tar") ||
           fail(err, ERR_UNSUPPORTED, "its type is '%s', so this is an artifact, not an image",
                type);
}

bool oci_check_layer_count(size_t count, struct error *err)
{
    return count <= IMAGE_MAX_LAYERS ||
           fail(err, ERR_LIMIT, "the image has %zu layers, and the limit is %d", count,
                IMAGE_MAX_LAYERS);
}

bool oci_manifest_parse(const json_t *manifest, struct oci_descriptor *config,
                        struct image_info *out, struct error *err)
{
    const json_t *described = json_object_get(manifest, "config");
    const char *artifact = oci_text(manifest, "artifactType");
    const char *type = *artifact ? artifact : oci_text(described, "mediaType");
    if (*type && !oci_is_config_type(type))
        return fail(err, ERR_UNSUPPORTED, "this is an artifact of type '%s', not an image", type);
    if (!oci_descriptor_parse(described, config, err))
        return fail_wrap(err, "the manifest's \"config\"");

    const json_t *layers = NULL;
    if (!oci_list(manifest, "layers", &layers, err) ||
        !oci_check_layer_count(json_array_size(layers), err))
        return false;
    out->layer_count = json_array_size(layers);
    for (size_t i = 0; i < out->layer_count; i++) {
        const json_t *entry = json_array_get(layers, i);
        struct oci_descriptor layer;
        if (!oci_descriptor_parse(entry, &layer, err) ||
            !check_layer_type(oci_text(entry, "mediaType"), err))
            return fail_wrap(err, "layer %zu", i + 1);
        out->layer[i] = (struct image_layer){.size = layer.size};
        text_copy(out->layer[i].digest, DIGEST_SIZE, layer.digest);
    }
    return true;
}

static bool take_diff_ids(const json_t *rootfs, struct image_info *out, struct error *err)
{
    const json_t *ids = NULL;
    if (!text_equal(oci_text(rootfs, "type"), "layers"))
        return fail(err, ERR_INVALID, "its \"rootfs\" is missing, or not of type \"layers\"");
    if (!oci_list(rootfs, "diff_ids", &ids, err))
        return false;
    if (json_array_size(ids) != out->layer_count)
        return fail(err, ERR_INVALID, "it names %zu layers, and the manifest %zu",
                    json_array_size(ids), out->layer_count);
    for (size_t i = 0; i < out->layer_count; i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (!oci_digest_parse(id ? id : "", out->layer[i].diff_id, err))
            return fail_wrap(err, "diff_id %zu", i + 1);
    }
    return true;
}

static bool take_text(struct settings *settings, enum setting setting, const json_t *value,
                      struct error *err)
{
    if (!json_is_string(value))
        return fail(err, ERR_INVALID, "it holds something other than text");
    const struct slice text = {(const uint8_t *)json_string_value(value),
                               json_string_length(value)};
    return settings_add(settings, setting, text, err);
}

/* As for Docker, one text may stand for a list of it. */
static bool take_setting(struct settings *settings, enum setting setting, const json_t *value,
                         struct error *err)
{
    if (!value || json_is_null(value))
        return true;
    if (!json_is_array(value) || setting == SETTING_USER || setting == SETTING_WORKDIR)
        return take_text(settings, setting, value, err);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!take_text(settings, setting, json_array_get(value, i), err))
            return false;
    return true;
}

static bool take_settings(const json_t *config, struct image_info *out, struct error *err)
{
    static const char *const keys[SETTING_COUNT] = {
        [SETTING_VARIABLE] = "Env",
        [SETTING_USER] = "User",
        [SETTING_WORKDIR] = "WorkingDir",
        [SETTING_ENTRYPOINT] = "Entrypoint",
        [SETTING_CMD] = "Cmd",
        [SETTING_SHELL] = "Shell",
        [SETTING_TRIGGER] = "OnBuild",
    };
    if (config && !json_is_null(config) && !json_is_object(config))
        return fail(err, ERR_INVALID, "its \"config\" is not an object");
    struct settings settings = settings_new();
    json_decref(out->config);
    out->config = settings.config;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (!take_setting(&settings, setting, json_object_get(config, keys[setting]), err))
            return fail_wrap(err, "%s", keys[setting]);
    return true;
}

bool oci_config_parse(struct slice text, struct image_info *out, struct error *err)
{
    json_auto_t *config = NULL;
    if (!json_parse(text, &config, err))
        return fail_wrap(err, "the image's configuration");
    if (platform_rank(config) == PLATFORM_FOREIGN) {
        char platform[PLATFORM_TEXT_SIZE];
        platform_format(platform, config);
        return fail(err, ERR_PRECONDITION, "the image is for %s, not for " PLATFORM_WANTED,
                    platform);
    }
    digest_bytes(out->config_digest, text);
    return (take_diff_ids(json_object_get(config, "rootfs"), out, err) &&
            take_settings(json_object_get(config, "config"), out, err)) ||
           fail_wrap(err, "the image's configuration");
}
