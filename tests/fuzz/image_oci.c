/* The input as each kind of document, since a fuzzer cannot get past the digests between them. */
#include "fuzz.h"
#include "image_account.h"

#include "image/oci/find.h"
#include "image/oci/manifest.h"
#include "image/oci/pick.h"

static bool load(void *context, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err)
{
    (void)context, (void)kind, (void)what, (void)out;
    return fail(err, ERR_PRECONDITION, "try the next");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice text = {data, size};
    autoimageinfo struct image_info info = {0};
    struct error err;
    if (oci_find_image((struct oci_source){load}, text, &info, &err))
        abort();

    info.layer_count = 1;
    digest_bytes(info.digest, text);
    digest_bytes(info.layer[0].digest, text);
    info.layer[0].size = size;
    if (oci_config_parse(text, &info, &err))
        check_account(&info);

    json_auto_t *document = NULL;
    if (!json_parse(text, &document, &err))
        return 0;
    const json_t *entries =
        json_is_array(document) ? document : json_object_get(document, "manifests");
    static const char *const picks[] = {NULL, "app:1"};
    for (size_t i = 0; i < COUNT_OF(picks); i++) {
        json_auto_t *picked = NULL;
        if (pick_entries(entries, picks[i], &picked, &err) && !json_array_size(picked))
            abort();
    }
    return 0;
}
