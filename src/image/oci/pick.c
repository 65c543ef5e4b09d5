#include "image/oci/pick.h"

#include "base/text.h"
#include "image/oci/descriptor.h"
#include "image/oci/platform.h"
#include "image/oci/reference.h"

enum {
    MAX_TAGS_LISTED = 12
};

/* The fullest name comes first. */
static void add_tags(const json_t *entry, struct names *out)
{
    static const char *const keys[] = {"io.containerd.image.name",
                                       "org.opencontainers.image.ref.name"};
    const json_t *tags = json_object_get(entry, "RepoTags");
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (json_string_length(json_array_get(tags, i)))
            names_add(out, json_string_value(json_array_get(tags, i)));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *tag = oci_text(json_object_get(entry, "annotations"), keys[i]);
        if (*tag)
            names_add(out, tag);
    }
}

static bool tag_matches(const char *tag, const char *pick)
{
    struct image_reference had, wanted;
    struct error no_reference;
    return text_equal(tag, pick) ||
           (strchr(tag, ':') && image_reference_parse(tag, &had, &no_reference) &&
            (text_equal(had.tag, pick) || (image_reference_parse(pick, &wanted, &no_reference) &&
                                           text_equal(had.text, wanted.text))));
}

static bool is_picked(const json_t *entry, const char *pick)
{
    autonames struct names tags = {0};
    add_tags(entry, &tags);
    for (size_t i = 0; pick && i < tags.count; i++)
        if (tag_matches(tags.name[i], pick))
            return true;
    return !pick || text_equal(oci_text(entry, "digest"), pick);
}

/* What `pick` could be, in order to get this entry. */
static char *label(const json_t *entry)
{
    autonames struct names tags = {0};
    add_tags(entry, &tags);
    return must_strdup(tags.count ? tags.name[0] : "");
}

static bool same_image(const json_t *a, const json_t *b)
{
    const char *key = json_object_get(a, "Config") ? "Config" : "digest";
    if (text_equal(oci_text(a, key), oci_text(b, key)))
        return true;
    const json_t *platform = json_object_get(a, "platform");
    const json_t *other_platform = json_object_get(b, "platform");
    autofree char *name = label(a);
    autofree char *other_name = label(b);
    return platform && other_platform && !json_equal(platform, other_platform) &&
           text_equal(name, other_name);
}

static void list_tags(const json_t *entries, struct buf *out)
{
    autonames struct names listed = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        autofree char *tag = label(entry);
        const char *name = *tag ? tag : oci_text(entry, "digest");
        if (platform_entry_is_no_image(entry) || names_have(&listed, name))
            continue;
        buf_append_text(out, listed.count ? ", " : "");
        if (listed.count == MAX_TAGS_LISTED) {
            buf_append_text(out, "and more");
            return;
        }
        buf_append_text(out, *name ? name : "one without a tag");
        names_add(&listed, name);
    }
}

bool pick_entries(const json_t *entries, const char *pick, json_t **out, struct error *err)
{
    json_auto_t *picked = json_array();
    bool several = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (platform_entry_is_no_image(entry) || !is_picked(entry, pick))
            continue;
        json_array_append(picked, entry);
        several = several || !same_image(json_array_get(picked, 0), entry);
    }
    autobuf struct buf tags = {0};
    list_tags(several ? picked : entries, &tags);
    if (several)
        return fail(err, ERR_INVALID, "the archive holds several images; pick one of %s",
                    buf_text(&tags));
    if (!tags.size)
        return fail(err, ERR_INVALID, "the archive lists no image");
    if (!json_array_size(picked))
        return fail(err, ERR_NOT_FOUND, "the archive has no image '%s'; it has %s", pick,
                    buf_text(&tags));
    *out = json_incref(picked);
    return true;
}
