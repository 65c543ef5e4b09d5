#include "cli/template_logins.h"

#include "base/base64.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/input.h"
#include "image/imager/imager.h"

#include <errno.h>

enum {
    CONFIG_MAX_SIZE = MIB,
    PASSWORD_MAX_SIZE = 32 * KIB,
};

/* Docker's file also has such keys as "https://index.docker.io/v1/". */
static bool names_registry(const char *text, const char *registry)
{
    const char *scheme_end = strstr(text, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : text;
    int size = (int)strcspn(host, "/");
    autofree char *image = must_format("%.*s/any/any", size, host);
    autofree struct image_reference *parts = must_alloc(sizeof(*parts));
    return image_reference_parse(image, parts, &(struct error){0}) &&
           text_equal(parts->repository, "any/any") && text_equal(parts->registry, registry);
}

/* NULL if there is none. One that cannot be read must not stop the pull of a public image. */
static json_t *read_docker_config(void)
{
    const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    autofree char *path = folder && *folder ? must_format("%s/config.json", folder)
                          : home            ? must_format("%s/.docker/config.json", home)
                                            : NULL;
    autowipe struct buf contents = {0};
    json_t *config = NULL;
    struct error err = {0};
    if (!path)
        return NULL;
    if (!file_read(AT_FDCWD, path, CONFIG_MAX_SIZE, &contents, &err)) {
        if (err.sys != ENOENT)
            cli_say("no logins are taken from Docker's file: %s", err.text);
    } else if (contents.size && !json_parse(buf_slice(&contents), &config, &err)) {
        /* The parser's reason would quote the file. */
        cli_say("no logins are taken from %s, which is not JSON", path);
    }
    return config;
}

/* NULL if the entry has no password. */
static json_t *login_of(const json_t *entry)
{
    const char *encoded = json_text_at(entry, "auth");
    const char *username = json_text_at(entry, "username");
    const char *password = json_text_at(entry, "password");
    autowipe struct buf pair = {0};
    if (encoded && *encoded && base64_decode(&pair, text_slice(encoded)) && pair.size) {
        char *rest = (char *)pair.data;
        username = strsep(&rest, ":");
        password = rest;
    }
    return username && password && *password
               ? json_pack("{s:s,s:s}", "username", username, "password", password)
               : NULL;
}

static void add_stored_login(json_t *logins, const json_t *config, const char *registry)
{
    bool is_listed = false;
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach (json_object_get(config, "auths"), key, entry) {
        if (!names_registry(key, registry))
            continue;
        is_listed = true;
        if (json_object_set_new(logins, registry, login_of(entry)) == 0)
            return;
    }
    if (is_listed || json_object_get(json_object_get(config, "credHelpers"), registry))
        cli_say("Docker's file holds no password for %s, as when a credential helper has it. If "
                "the image needs a login, give --username and --password-stdin",
                registry);
}

static bool add_given_login(const struct login_options *options, const struct names *registries,
                            json_t *logins, struct error *err)
{
    if (!options->username || !options->password_stdin)
        return fail(err, ERR_INVALID, "a login takes both --username and --password-stdin");
    if (!options->registry && registries->count > 1)
        return fail(err, ERR_INVALID,
                    "there are images from %s and %s: say with --registry whose "
                    "login this is",
                    registries->name[0], registries->name[1]);
    size_t i = 0;
    while (options->registry && i < registries->count &&
           !names_registry(options->registry, registries->name[i]))
        i++;
    if (i == registries->count)
        return fail(err, ERR_INVALID, "the login has no use: no image comes from %s",
                    options->registry ? options->registry : "a registry");
    json_auto_t *password = NULL;
    return read_hidden_string("Password (not shown): ", "password", PASSWORD_MAX_SIZE, &password,
                              err) &&
           (json_object_set_new(
                logins, registries->name[i],
                json_pack("{s:s,s:O}", "username", options->username, "password", password)) == 0 ||
            fail(err, ERR_INVALID, "--username is not UTF-8"));
}

bool logins_add(const struct login_options *options, const json_t *images, json_t *request,
                struct error *err)
{
    autonames struct names registries = {0};
    for (size_t i = 0; i < json_array_size(images); i++) {
        struct image_reference parts;
        if (!image_reference_parse(json_string_value(json_array_get(images, i)), &parts, err))
            return false;
        if (!names_have(&registries, parts.registry))
            names_add(&registries, parts.registry);
    }
    json_auto_t *logins = json_object();
    if ((options->username || options->password_stdin || options->registry) &&
        !add_given_login(options, &registries, logins, err))
        return false;
    json_auto_t *config = registries.count > json_object_size(logins) ? read_docker_config() : NULL;
    for (size_t i = 0; i < registries.count; i++)
        if (!json_object_get(logins, registries.name[i]))
            add_stored_login(logins, config, registries.name[i]);
    if (json_object_size(logins))
        json_object_set(request, "registry_logins", logins);
    return true;
}
