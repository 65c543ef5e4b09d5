#include "store/s3/site.h"

#include "base/file.h"
#include "base/text.h"
#include "store/s3/signature.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

#define SCHEME "s3://"
#define URL_FORM SCHEME "BUCKET[/PREFIX][?endpoint=URL&region=NAME]"
#define DEFAULT_REGION "us-east-1"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME_CHARACTERS LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

enum {
    BUCKET_NAME_MAX = 255,
    REGION_MAX = 63,
    PREFIX_MAX = 768, /* a key has at most 1024 bytes */
    AUTHORITIES_MAX = 4 * MIB,
};

void s3_site_free(struct s3_site *site)
{
    char *const texts[] = {site->label,      site->scheme,     site->host,
                           site->root,       site->prefix,     site->region,
                           site->access_key, site->secret_key, site->session_token};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i])
            explicit_bzero(texts[i], strlen(texts[i]));
        free(texts[i]);
    }
    buf_free(&site->authorities);
    *site = (struct s3_site){0};
}

/* A new text, or NULL if nothing is left. Values that come from files often end with a newline. */
static char *trimmed(const char *text)
{
    while (text && isspace((unsigned char)*text))
        text++;
    size_t size = text ? strlen(text) : 0;
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    return size ? must_strndup(text, size) : NULL;
}

static void fill_from(char **setting, const char *variable)
{
    if (!*setting)
        *setting = trimmed(getenv(variable));
}

static bool is_made_of(const char *text, const char *characters, size_t max)
{
    return text[0] && !text[strspn(text, characters)] && strlen(text) <= max;
}

/* A new text, or NULL if it would have a control character. */
static char *decoded(const char *text)
{
    int size = 0;
    char *plain = curl_easy_unescape(NULL, text, 0, &size);
    bool clean = plain != NULL;
    for (int i = 0; clean && i < size; i++)
        clean = !iscntrl((unsigned char)plain[i]);
    char *copy = clean ? must_strdup(plain) : NULL;
    curl_free(plain);
    return copy;
}

static bool read_query(char *query, char **endpoint, char **region, struct error *err)
{
    for (char *value = NULL; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (!name[0] && !value)
            continue;
        char **setting = strcasecmp(name, "endpoint") == 0 ? endpoint
                         : strcasecmp(name, "region") == 0 ? region
                                                           : NULL;
        if (!setting)
            return fail(err, ERR_INVALID, "it takes `endpoint` and `region`, and not `%.40s`",
                        name);
        if (*setting)
            return fail(err, ERR_INVALID, "it has `%s` twice", name);
        *setting = value && value[0] ? decoded(value) : NULL;
        if (!*setting)
            return fail(err, ERR_INVALID, "its `%s` is empty, or has a control character", name);
    }
    return true;
}

static bool read_prefix(const char *path, struct s3_site *site, struct error *err)
{
    autofree char *plain = decoded(path ? path : "");
    autobuf struct buf prefix = {0};
    if (!plain || !utf8_valid(text_slice(plain)) || strlen(plain) > PREFIX_MAX)
        return fail(err, ERR_INVALID, "its prefix must be at most %d bytes of printable UTF-8",
                    PREFIX_MAX);
    char *rest = plain;
    for (const char *segment = NULL; (segment = strsep(&rest, "/"));) {
        if (text_equal(segment, ".") || text_equal(segment, ".."))
            return fail(err, ERR_INVALID, "its prefix has `%s` for a folder", segment);
        if (segment[0])
            buf_printf(&prefix, "%s/", segment);
    }
    site->prefix = must_strdup(buf_text(&prefix));
    return true;
}

static void url_drop(CURLU **url)
{
    curl_url_cleanup(*url);
}

static char *part_of(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    char *copy = curl_url_get(url, part, &text, flags) == CURLUE_OK ? must_strdup(text) : NULL;
    curl_free(text);
    return copy;
}

static bool place_at(const char *endpoint, const char *name, struct s3_site *site,
                     struct error *err)
{
    __attribute__((cleanup(url_drop))) CURLU *url = curl_url();
    if (url && curl_url_set(url, CURLUPART_URL, endpoint, 0) == CURLUE_OK)
        site->scheme = part_of(url, CURLUPART_SCHEME, 0);
    if (!site->scheme || !(text_equal(site->scheme, "http") || text_equal(site->scheme, "https")))
        return fail(err, ERR_INVALID, "its endpoint must be like https://HOST[:PORT]");
    autofree char *host = part_of(url, CURLUPART_HOST, 0);
    autofree char *port = part_of(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    autofree char *path = part_of(url, CURLUPART_PATH, CURLU_URLDECODE);
    if (!host || !path || strpbrk(endpoint, "@?#"))
        return fail(err, ERR_INVALID,
                    "its endpoint must have no login and no query: the login comes from "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    for (size_t size = strlen(path); size && path[size - 1] == '/';)
        path[--size] = 0;
    autobuf struct buf root = {0};
    s3_encode(&root, path, true);
    site->root = must_format("%s/%s", buf_text(&root), name);
    site->host = must_format("%s%s%s", host, port ? ":" : "", port ? port : "");
    return true;
}

/* Amazon's certificates cover one label, so a name with a dot has to go into the path. */
static void place_at_amazon(const char *name, struct s3_site *site)
{
    bool own_host = is_made_of(name, LABEL_CHARACTERS, REGION_MAX);
    site->scheme = must_strdup("https");
    site->host = must_format("%s%ss3.%s.amazonaws.com%s", own_host ? name : "", own_host ? "." : "",
                             site->region, text_starts(site->region, "cn-") ? ".cn" : "");
    site->root = own_host ? must_strdup("") : must_format("/%s", name);
}

static bool read_place(const char *url, struct s3_site *site, struct error *err)
{
    autofree char *text = trimmed(url);
    if (!text || strncasecmp(text, SCHEME, strlen(SCHEME)) != 0)
        return fail(err, ERR_INVALID, "write it as " URL_FORM);
    char *query = text + strlen(SCHEME);
    char *path = strsep(&query, "?");
    const char *name = strsep(&path, "/");
    autofree char *endpoint = NULL;
    if (!is_made_of(name, NAME_CHARACTERS, BUCKET_NAME_MAX) || !isalnum((unsigned char)name[0]))
        return fail(err, ERR_INVALID,
                    "a bucket's name starts with a letter or a digit, and has those, '.', '_' and "
                    "'-' alone");
    if (!read_prefix(path, site, err) || !read_query(query, &endpoint, &site->region, err))
        return false;
    site->label = must_format(SCHEME "%s/%s", name, site->prefix);
    site->label[strlen(site->label) - 1] = 0;
    fill_from(&endpoint, "AWS_ENDPOINT_URL_S3");
    fill_from(&endpoint, "AWS_ENDPOINT_URL");
    fill_from(&site->region, "AWS_REGION");
    fill_from(&site->region, "AWS_DEFAULT_REGION");
    if (!site->region)
        site->region = must_strdup(DEFAULT_REGION);
    if (!is_made_of(site->region, endpoint ? NAME_CHARACTERS : LABEL_CHARACTERS, REGION_MAX))
        return fail(err, ERR_INVALID, "its region must be a name like " DEFAULT_REGION);
    if (endpoint)
        return place_at(endpoint, name, site, err);
    place_at_amazon(name, site);
    return true;
}

static bool check_for_header(const char *value, const char *variable, struct error *err)
{
    for (; value && *value; value++)
        if (*value <= ' ' || *value > '~')
            return fail(err, ERR_INVALID, "%s has a space, or a character that is not ASCII",
                        variable);
    return true;
}

static bool read_login(struct s3_site *site, struct error *err)
{
    fill_from(&site->access_key, "AWS_ACCESS_KEY_ID");
    fill_from(&site->secret_key, "AWS_SECRET_ACCESS_KEY");
    fill_from(&site->session_token, "AWS_SESSION_TOKEN");
    if (!site->access_key || !site->secret_key)
        return fail(err, ERR_INVALID,
                    "the bucket needs a login: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    return check_for_header(site->access_key, "AWS_ACCESS_KEY_ID", err) &&
           check_for_header(site->session_token, "AWS_SESSION_TOKEN", err);
}

bool s3_site_read(const char *url, struct s3_site *out, struct error *err)
{
    if (!read_place(url, out, err))
        return fail_wrap(err, "the bucket's URL");
    autofree char *bundle = trimmed(getenv("AWS_CA_BUNDLE"));
    return read_login(out, err) &&
           (!bundle || file_read(AT_FDCWD, bundle, AUTHORITIES_MAX, &out->authorities, err) ||
            fail_wrap(err, "AWS_CA_BUNDLE"));
}
