/* The input as an image's name, a WWW-Authenticate header and a Location header. */
#include "fuzz.h"

#include "base/text.h"
#include "image/oci/challenge.h"
#include "image/oci/location.h"
#include "image/oci/reference.h"

/* A name has one spelling, and nothing in it can change the URL that it becomes. */
static void check_reference(const char *text)
{
    struct image_reference first, second;
    struct error err;
    if (image_reference_parse(text, &first, &err) &&
        (strpbrk(first.text, " \r\n?#%\\") || strstr(first.repository, "..") ||
         strpbrk(first.registry, "/@") || strchr(first.tag, '/') ||
         !image_reference_parse(first.text, &second, &err) ||
         !text_equal(first.text, second.text) || !text_equal(first.digest, second.digest)))
        abort();
}

static void check_challenge(const char *text)
{
    struct challenge best = {0};
    challenge_parse(text, &best);
    if ((best.scheme == CHALLENGE_BEARER && !*best.realm) || strpbrk(best.realm, "\r\n") ||
        strpbrk(best.service, "\r\n") || strpbrk(best.scope, "\r\n"))
        abort();
}

/* The origin that is dialled is the one that curl will find in the URL. */
static void check_location(const char *text)
{
    autolocation struct location moved = {0};
    autolocation struct location again = {0};
    struct error err;
    if (!location_move(&moved, "https://a.test/v2/a?b", &err))
        abort();
    if (location_move(&moved, text, &err) &&
        (strpbrk(moved.url, "\r\n") ||
         (location_move(&again, moved.url, &err) && !origin_equal(&moved.origin, &again.origin))))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, size);
    check_reference(text);
    check_challenge(text);
    check_location(text);
    return 0;
}
