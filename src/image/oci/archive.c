#include "image/oci/archive.h"

#include "base/text.h"
#include "image/oci/find.h"
#include "image/oci/manifest.h"
#include "image/oci/members.h"
#include "image/oci/pick.h"

#define OCI_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"
#define BLOB_FORMAT "blobs/sha256/%s"

struct reading {
    struct members members;
    const char *pick;
    struct tree_pulse pulse;
    struct image_info *info;
    struct extent *layers;
};

static bool read_json(const struct members *members, const char *name, json_t **out,
                      struct error *err)
{
    autobuf struct buf text = {0};
    return !members_have(members, name) ||
           (members_read(members, name, OCI_MAX_MANIFEST_SIZE, &text, err) &&
            (json_parse(buf_slice(&text), out, err) || fail_wrap(err, "%s", name)));
}

static bool find_blob(const struct members *members, const char *digest, uint64_t size,
                      struct extent *out, struct error *err)
{
    autofree char *name = must_format(BLOB_FORMAT, digest);
    return members_find(members, name, out, err) && oci_check_size(size, out->size, err);
}

static bool load(void *members, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err)
{
    (void)kind;
    struct extent blob;
    autofree char *name = must_format(BLOB_FORMAT, what->digest);
    return find_blob(members, what->digest, what->size, &blob, err) &&
           members_read(members, name, what->size, out, err);
}

static bool read_layout(struct reading *reading, const json_t *entries, struct error *err)
{
    json_auto_t *picked = NULL;
    if (!pick_entries(entries, reading->pick, &picked, err) ||
        !oci_find_among((struct oci_source){load, &reading->members}, picked, reading->info, err))
        return false;
    for (size_t i = 0; i < reading->info->layer_count; i++) {
        const struct image_layer *layer = &reading->info->layer[i];
        char digest[DIGEST_SIZE];
        if (!find_blob(&reading->members, layer->digest, layer->size, &reading->layers[i], err) ||
            !extent_digest(reading->layers[i], reading->pulse, digest, err) ||
            !oci_check_digest(layer->digest, digest, err))
            return fail_wrap(err, "layer %zu", i + 1);
    }
    return true;
}

/* The name is all that vouches for it: "HEX.json", "sha256:HEX" or "blobs/sha256/HEX". */
static bool check_config_name(const char *name, struct slice text, struct error *err)
{
    const char *start = name + strlen(name);
    while (start > name && !strchr("/:", start[-1]))
        start--;
    autofree char *stem = must_strndup(start, strcspn(start, "."));
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text);
    return !digest_valid(stem) || oci_check_digest(stem, digest, err);
}

static bool read_saved(struct reading *reading, const json_t *entries, struct error *err)
{
    struct image_info *info = reading->info;
    json_auto_t *picked = NULL;
    if (!pick_entries(entries, reading->pick, &picked, err))
        return false;
    const json_t *entry = json_array_get(picked, 0);
    const json_t *layers = NULL;
    if (!oci_list(entry, "Layers", &layers, err) ||
        !oci_check_layer_count(json_array_size(layers), err))
        return false;
    info->layer_count = json_array_size(layers);

    const char *config_name = oci_text(entry, "Config");
    autobuf struct buf config = {0};
    if (!members_read(&reading->members, config_name, OCI_MAX_CONFIG_SIZE, &config, err) ||
        !check_config_name(config_name, buf_slice(&config), err))
        return fail_wrap(err, "the image's configuration");
    if (!oci_config_parse(buf_slice(&config), info, err))
        return false;
    text_copy(info->digest, DIGEST_SIZE, info->config_digest);

    for (size_t i = 0; i < info->layer_count; i++) {
        const char *name = json_string_value(json_array_get(layers, i));
        if (!members_find(&reading->members, name ? name : "", &reading->layers[i], err) ||
            !extent_digest(reading->layers[i], reading->pulse, info->layer[i].digest, err))
            return fail_wrap(err, "layer %zu", i + 1);
        info->layer[i].size = reading->layers[i].size;
    }
    return true;
}

static bool refuse(const struct members *members, struct error *err)
{
    if (members_have(members, "repositories"))
        return fail(err, ERR_UNSUPPORTED,
                    "the archive has the format of Docker before 1.10; load it and save it again");
    return fail(err, ERR_INVALID,
                "the tar is neither an OCI layout nor from `docker save`: no " OCI_INDEX
                " or " DOCKER_INDEX " at its top lists an image. For a root filesystem, as from "
                "`docker export`, build a Dockerfile of `FROM scratch` and `ADD FILE /`");
}

/* Of an archive with both, the index may be empty if the image was saved by its id. */
static bool read_either(struct reading *reading, struct error *err)
{
    json_auto_t *index = NULL;
    json_auto_t *saved = NULL;
    if (!read_json(&reading->members, OCI_INDEX, &index, err))
        return false;
    const json_t *entries = json_object_get(index, "manifests");
    if (json_array_size(entries))
        return read_layout(reading, entries, err);
    if (!read_json(&reading->members, DOCKER_INDEX, &saved, err))
        return false;
    return json_array_size(saved) ? read_saved(reading, saved, err)
                                  : refuse(&reading->members, err);
}

bool oci_archive_read(int fd, const char *pick, struct tree_pulse pulse, struct image_info *out,
                      struct extent layers[IMAGE_MAX_LAYERS], struct error *err)
{
    automembers struct members members = {0};
    if (!members_list(fd, pulse, &members, err))
        return false;
    if (members.too_many)
        return fail(err, ERR_LIMIT,
                    "the tar has more than %d entries, so it is neither an OCI layout nor from "
                    "`docker save`",
                    MEMBERS_MAX);
    return read_either(&(struct reading){members, pick, pulse, out, layers}, err);
}
