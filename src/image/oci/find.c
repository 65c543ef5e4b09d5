#include "image/oci/find.h"

#include "base/text.h"
#include "image/oci/manifest.h"
#include "image/oci/platform.h"

enum {
    MAX_PLATFORMS_LISTED = 16
};

struct search {
    struct oci_source source;
    struct image_info *found;
    size_t manifests_read;
    struct names other_platforms;
};

static bool load(struct search *search, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err)
{
    const char *name = kind == OCI_CONFIG ? "configuration" : "manifest";
    uint64_t limit = kind == OCI_CONFIG ? OCI_MAX_CONFIG_SIZE : OCI_MAX_MANIFEST_SIZE;
    if (what->size > limit)
        return fail(err, ERR_LIMIT, "the image's %s is larger than %lu bytes", name, limit);
    if (!search->source.load(search->source.context, kind, what, out, err))
        return fail_wrap(err, "the image's %s", name);
    char digest[DIGEST_SIZE];
    digest_bytes(digest, buf_slice(out));
    return (oci_check_size(what->size, out->size, err) &&
            oci_check_digest(what->digest, digest, err)) ||
           fail_wrap(err, "the image's %s", name);
}

static bool read_document(struct search *search, struct slice text, size_t depth,
                          struct error *err);

static bool follow(struct search *search, const json_t *entry, size_t depth, struct error *err)
{
    struct oci_descriptor what;
    autobuf struct buf text = {0};
    if (!oci_descriptor_parse(entry, &what, err))
        return fail_wrap(err, "an entry of the index");
    if (depth > OCI_MAX_INDEX_DEPTH || ++search->manifests_read > OCI_MAX_MANIFESTS_READ)
        return fail(err, ERR_LIMIT, "no image is within %d levels of indexes and %d manifests",
                    OCI_MAX_INDEX_DEPTH, OCI_MAX_MANIFESTS_READ);
    return load(search, OCI_MANIFEST, &what, &text, err) &&
           read_document(search, buf_slice(&text), depth, err);
}

static void note_platform(struct search *search, const json_t *platform)
{
    char text[PLATFORM_TEXT_SIZE];
    platform_format(text, platform);
    if (search->other_platforms.count < MAX_PLATFORMS_LISTED &&
        !names_have(&search->other_platforms, text))
        names_add(&search->other_platforms, text);
}

static bool list_platforms(const struct names *platforms, struct error *err)
{
    autobuf struct buf list = {0};
    for (size_t i = 0; i < platforms->count; i++)
        buf_printf(&list, "%s%s", i ? ", " : "", platforms->name[i]);
    return fail(err, ERR_PRECONDITION, "there is no image for " PLATFORM_WANTED ", only for %s",
                buf_text(&list));
}

/* An entry that states no platform may turn out to have another, and then the next is tried. */
static bool read_index(struct search *search, const json_t *entries, size_t depth,
                       struct error *err)
{
    error_set(err, ERR_PRECONDITION, "the index lists no image");
    for (int rank = 0; rank <= PLATFORM_FOREIGN; rank++) {
        for (size_t i = 0; i < json_array_size(entries); i++) {
            const json_t *entry = json_array_get(entries, i);
            const json_t *platform = json_object_get(entry, "platform");
            if (platform_rank(platform) != rank || platform_entry_is_no_image(entry))
                continue;
            if (rank == PLATFORM_FOREIGN)
                note_platform(search, platform);
            else if (follow(search, entry, depth + 1, err))
                return true;
            else if (err->kind != ERR_PRECONDITION)
                return false;
        }
    }
    return search->other_platforms.count && list_platforms(&search->other_platforms, err);
}

static bool read_manifest(struct search *search, const json_t *manifest, struct error *err)
{
    struct oci_descriptor config;
    autobuf struct buf text = {0};
    return oci_manifest_parse(manifest, &config, search->found, err) &&
           load(search, OCI_CONFIG, &config, &text, err) &&
           oci_config_parse(buf_slice(&text), search->found, err);
}

/* The contents decide what it is, since only they are covered by its digest. */
static bool read_document(struct search *search, struct slice text, size_t depth, struct error *err)
{
    json_auto_t *document = NULL;
    if (!json_parse(text, &document, err))
        return fail_wrap(err, "the image's manifest");
    json_int_t version = json_integer_value(json_object_get(document, "schemaVersion"));
    if (version == 1)
        return fail(err, ERR_UNSUPPORTED,
                    "the image has Docker's obsolete schema 1; convert it with `skopeo copy "
                    "--format oci`");
    if (version != 2)
        return fail(err, ERR_INVALID, "the image's manifest is not of schema version 2");
    if (!json_object_get(document, "manifests")) {
        digest_bytes(search->found->digest, text);
        return read_manifest(search, document, err);
    }
    if (json_object_get(document, "config") || json_object_get(document, "layers"))
        return fail(err, ERR_INVALID, "a document is both an index and a manifest");
    const json_t *entries = NULL;
    return oci_list(document, "manifests", &entries, err) &&
           read_index(search, entries, depth, err);
}

bool oci_find_image(struct oci_source source, struct slice text, struct image_info *out,
                    struct error *err)
{
    struct search search = {source, out};
    bool found = read_document(&search, text, 0, err);
    names_free(&search.other_platforms);
    return found;
}

bool oci_find_among(struct oci_source source, const json_t *entries, struct image_info *out,
                    struct error *err)
{
    struct search search = {source, out};
    bool found = read_index(&search, entries, 0, err);
    names_free(&search.other_platforms);
    return found;
}
