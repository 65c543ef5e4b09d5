#include "image/oci/platform.h"

#include "base/text.h"
#include "image/oci/descriptor.h"

#include <strings.h>

static bool says(const json_t *platform, const char *key, const char *text)
{
    return strcasecmp(oci_text(platform, key), text) == 0;
}

int platform_rank(const json_t *platform)
{
    static const char *const variants[PLATFORM_UNSTATED] = {"", "v1", "v2", "v3", "v4"};
    if (!says(platform, "os", "linux") && !says(platform, "os", ""))
        return PLATFORM_FOREIGN;
    if (says(platform, "architecture", ""))
        return PLATFORM_UNSTATED;
    if (!says(platform, "architecture", "amd64") && !says(platform, "architecture", "x86_64"))
        return PLATFORM_FOREIGN;
    int rank = 0;
    while (rank < PLATFORM_UNSTATED && !says(platform, "variant", variants[rank]))
        rank++;
    return rank;
}

void platform_format(char out[PLATFORM_TEXT_SIZE], const json_t *platform)
{
    const char *variant = oci_text(platform, "variant");
    text_format(out, PLATFORM_TEXT_SIZE, "%s/%s%s%s", oci_text(platform, "os"),
                oci_text(platform, "architecture"), *variant ? "/" : "", variant);
}

bool platform_entry_is_no_image(const json_t *entry)
{
    const json_t *annotations = json_object_get(entry, "annotations");
    const char *artifact = oci_text(entry, "artifactType");
    return says(json_object_get(entry, "platform"), "os", "unknown") ||
           says(annotations, "vnd.docker.reference.type", "attestation-manifest") ||
           !says(annotations, "io.containerd.manifest.subject", "") ||
           (*artifact && !oci_is_config_type(artifact));
}
