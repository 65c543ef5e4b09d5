#include "cli/serve_egress.h"

#include "base/file.h"
#include "base/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

enum {
    SETTING_FILE_MAX_SIZE = MIB
};

void egress_flags_free(struct egress_flags *flags)
{
    arguments_free(&flags->resolvers);
    arguments_free(&flags->private_ranges);
    arguments_free(&flags->root_files);
    arguments_free(&flags->profiles);
}

void egress_settings_free(struct egress_settings *settings)
{
    buf_free(&settings->roots);
    json_decref(settings->profiles);
}

/* The memory of argv and of the environment is what ps shows. */
static void blot_out_login(char *url)
{
    char *end = strrchr(url, '@');
    char *scheme_end = strstr(url, "://");
    char *start = scheme_end && scheme_end < end ? scheme_end + strlen("://") : url;
    if (end)
        memset(start, '*', (size_t)(end - start));
}

static bool read_proxy(const struct egress_flags *flags, struct dialler_options *out,
                       struct error *err)
{
    char *url = flags->proxy ? (char *)flags->proxy : getenv(PROXY_VARIABLE);
    out->proxy_resolves = flags->proxy_resolves;
    if (!url || !*url)
        return !flags->proxy_resolves ||
               fail(err, ERR_INVALID, "--upstream-proxy-resolves needs --upstream-proxy");
    bool valid = dialler_set_proxy(out, url, err);
    blot_out_login(url);
    return valid || fail_wrap(err, flags->proxy ? "--upstream-proxy" : PROXY_VARIABLE);
}

/* Only certificates are taken, since every gateway may read them and the file may hold a key. */
static bool add_roots(const char *path, struct buf *roots, struct error *err)
{
    autobuf struct buf file = {0};
    if (!file_read(AT_FDCWD, path, SETTING_FILE_MAX_SIZE, &file, err))
        return fail_wrap(err, "--upstream-ca");
    BIO *input = BIO_new_mem_buf(buf_text(&file), (int)file.size);
    BIO *output = BIO_new(BIO_s_mem());
    for (X509 *each = NULL; (each = PEM_read_bio_X509_AUX(input, NULL, NULL, NULL));
         X509_free(each))
        PEM_write_bio_X509(output, each);
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    char *text = NULL;
    long size = BIO_get_mem_data(output, &text);
    if (size > 0)
        buf_append(roots, text, (size_t)size);
    BIO_free(input);
    BIO_free(output);
    return (size > 0 && reached_end) ||
           fail(err, ERR_INVALID, "--upstream-ca: %s holds %s PEM certificate", path,
                reached_end ? "no" : "a damaged");
}

static bool add_profile(const char *text, json_t *profiles, struct error *err)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !utf8_valid(text_slice(text)))
        return fail(err, ERR_INVALID, "--egress-profile takes NAME=FILE, not \"%s\"", text);
    autofree char *name = must_strndup(text, (size_t)(equals - text));
    if (json_object_get(profiles, name))
        return fail(err, ERR_INVALID, "--egress-profile %s is given twice", name);
    autobuf struct buf file = {0};
    json_t *fragment = NULL;
    if (!file_read(AT_FDCWD, equals + 1, SETTING_FILE_MAX_SIZE, &file, err) ||
        !json_parse(buf_slice(&file), &fragment, err))
        return fail_wrap(err, "--egress-profile %s", name);
    json_object_set_new(profiles, name, fragment);
    return true;
}

bool egress_settings_read(const struct egress_flags *flags, struct egress_settings *out,
                          struct error *err)
{
    out->profiles = json_object();
    bool valid = read_proxy(flags, &out->dialler, err);
    for (size_t i = 0; valid && i < flags->resolvers.count; i++)
        valid = dialler_add_resolver(&out->dialler, flags->resolvers.item[i], err);
    for (size_t i = 0; valid && i < flags->private_ranges.count; i++)
        valid = dialler_allow_private(&out->dialler, flags->private_ranges.item[i], err);
    for (size_t i = 0; valid && i < flags->root_files.count; i++)
        valid = add_roots(flags->root_files.item[i], &out->roots, err);
    for (size_t i = 0; valid && i < flags->profiles.count; i++)
        valid = add_profile(flags->profiles.item[i], out->profiles, err);
    return valid;
}
