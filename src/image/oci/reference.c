#include "image/oci/reference.h"

#include "base/text.h"
#include "gateway/host.h"
#include "image/oci/descriptor.h"

#include <ctype.h>
#include <strings.h>

#define DEFAULT_REGISTRY "docker.io"
#define FORMER_DEFAULT_REGISTRY "index." DEFAULT_REGISTRY
#define DEFAULT_OWNER "library/"
#define DEFAULT_TAG "latest"
#define SKOPEO_SCHEME "docker://"
#define BLANKS " \t\r\n"
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MAX_REPOSITORY = 255,
    MAX_TAG = 128,
};

/* Ends `text` at `mark`, and returns what followed that; or NULL. */
static char *cut_at(char *mark)
{
    if (!mark)
        return NULL;
    *mark = 0;
    return mark + 1;
}

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* Docker takes a word with a capital for one too, but in lower case that would read as an owner. */
static bool looks_like_registry(const char *first_part)
{
    return strpbrk(first_part, ".:") || strcasecmp(first_part, "localhost") == 0;
}

static bool take_registry(char *text, struct image_reference *out, struct error *err)
{
    struct host host;
    uint16_t port = 0;
    lower(text);
    if (!host_parse_authority(text_slice(text), &host, &port))
        return fail(err, ERR_INVALID, "its registry is not a HOST or HOST:PORT");
    text_copy(out->registry, sizeof(out->registry),
              text_equal(text, FORMER_DEFAULT_REGISTRY) ? DEFAULT_REGISTRY : text);
    return true;
}

/* Words, each two joined by one of '/', '.', '_' and "__", or by any number of '-'. */
static bool is_repository(const char *at)
{
    for (;;) {
        size_t word = strspn(at, LOWER_AND_DIGITS);
        at += word;
        if (!word || !*at)
            return word;
        if (*at == '-')
            at += strspn(at, "-");
        else if (text_starts(at, "__"))
            at += 2;
        else if (strchr("/._", *at))
            at++;
    }
}

static bool take_repository(const char *text, struct image_reference *out, struct error *err)
{
    if (strpbrk(text, UPPER))
        return fail(err, ERR_INVALID, "a repository's name must be in lower case");
    if (!is_repository(text))
        return fail(err, ERR_INVALID,
                    "a repository's name is letters and digits, joined by '/', '.', '_' or '-'");
    bool official = text_equal(out->registry, DEFAULT_REGISTRY) && !strchr(text, '/');
    return text_format(out->repository, MAX_REPOSITORY + 1, "%s%s", official ? DEFAULT_OWNER : "",
                       text) ||
           fail(err, ERR_INVALID, "a repository's name has at most %d characters", MAX_REPOSITORY);
}

static bool take_tag(const char *text, struct image_reference *out, struct error *err)
{
    if (!*text || strchr(".-", *text) || text[strspn(text, LOWER_AND_DIGITS UPPER "_.-")] ||
        !text_copy(out->tag, MAX_TAG + 1, text))
        return fail(err, ERR_INVALID,
                    "a tag is 1 to %d letters, digits, '_', '.' and '-', and starts with neither "
                    "'.' nor '-'",
                    MAX_TAG);
    return true;
}

static bool split(char *name, struct image_reference *out, struct error *err)
{
    if (digest_valid(name) ||
        (text_starts(name, OCI_SHA256) && digest_valid(strchr(name, ':') + 1)))
        return fail(err, ERR_INVALID, "it is an image's id, by which no registry finds it");
    if (strstr(name, "://"))
        return fail(err, ERR_INVALID, "leave out the scheme");
    const char *digest = cut_at(strchr(name, '@'));
    if (digest && !oci_digest_parse(digest, out->digest, err))
        return false;
    char *last_part = strrchr(name, '/');
    const char *tag = cut_at(strchr(last_part ? last_part : name, ':'));
    if ((tag || !digest) && !take_tag(tag ? tag : DEFAULT_TAG, out, err))
        return false;

    autofree char *first_part = must_strndup(name, strcspn(name, "/"));
    if (!last_part || !looks_like_registry(first_part))
        return take_repository(name, out, err);
    return take_registry(first_part, out, err) && take_repository(strchr(name, '/') + 1, out, err);
}

bool image_reference_parse(const char *text, struct image_reference *out, struct error *err)
{
    *out = (struct image_reference){.registry = DEFAULT_REGISTRY};
    text += strspn(text, BLANKS);
    if (text_starts(text, SKOPEO_SCHEME))
        text += strlen(SKOPEO_SCHEME);
    size_t size = strlen(text);
    while (size && strchr(BLANKS, text[size - 1]))
        size--;
    if (!size || size >= IMAGE_REFERENCE_SIZE)
        return fail(err, ERR_INVALID, "an image's name has 1 to %d characters",
                    IMAGE_REFERENCE_SIZE - 1);
    autofree char *name = must_strndup(text, size);
    if (!split(name, out, err)) {
        /* Before an '@' there may be a login, as in a URL. */
        const char *at = strrchr(text, '@');
        const char *shown = at && strchr(at, '/') ? at : text;
        return fail_wrap(err, "'%.*s' is not an image's name", (int)(text + size - shown), shown);
    }
    text_format(out->text, sizeof(out->text), "%s/%s%s%s%s%s", out->registry, out->repository,
                *out->tag ? ":" : "", out->tag, *out->digest ? "@" OCI_SHA256 : "", out->digest);
    return true;
}

bool image_registry_parse(const char *text, char out[IMAGE_REFERENCE_SIZE], struct error *err)
{
    autofree char *example = must_format("%s/a/b", text);
    struct image_reference parts;
    if (!image_reference_parse(example, &parts, err) || !text_equal(parts.repository, "a/b"))
        return fail(err, ERR_INVALID,
                    "a registry is a host and maybe a port, such as registry.example.com:5000");
    return text_copy(out, IMAGE_REFERENCE_SIZE, parts.registry);
}
