#include "cli/saved_login.h"

#include "base/file.h"

#include <ctype.h>

#define LOGIN_FILE "login.json"

enum {
    LOGIN_MAX_SIZE = 16 * KIB
};

/* NULL for a user without a home. */
static char *config_folder(void)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && config[0] == '/')
        return must_format("%s/airlock", config);
    return home && home[0] ? must_format("%s/.config/airlock", home) : NULL;
}

static char *login_path(void)
{
    autofree char *folder = config_folder();
    return folder ? must_format("%s/" LOGIN_FILE, folder) : NULL;
}

static bool is_word(const char *text)
{
    for (const char *at = text; at && *at; at++)
        if (!isgraph((uint8_t)*at))
            return false;
    return text && text[0];
}

bool saved_login_read(json_t **out, struct error *err)
{
    autofree char *path = login_path();
    autowipe struct buf text = {0};
    json_auto_t *login = NULL;
    if (!path || !file_exists(AT_FDCWD, path))
        return true;
    if (!file_read(AT_FDCWD, path, LOGIN_MAX_SIZE, &text, err))
        return false;
    if (!json_parse(buf_slice(&text), &login, err) || !json_text_at(login, "url") ||
        !is_word(json_text_at(login, "token")))
        return fail(err, ERR_INVALID, "%s is damaged: use 'airlock login URL' or 'airlock logout'",
                    path);
    *out = json_incref(login);
    return true;
}

bool saved_login_write(const json_t *login, struct error *err)
{
    autofree char *path = config_folder();
    autoclose int folder = -1;
    autowipe struct buf text = {0};
    if (!path)
        return fail(err, ERR_PRECONDITION, "set HOME or XDG_CONFIG_HOME, to keep the login in");
    json_append_secret(&text, login);
    return (folder_make_all(path, 0700, err) &&
            file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, &folder, err) &&
            file_replace(folder, LOGIN_FILE, buf_slice(&text), 0600, err)) ||
           fail_wrap(err, "save the login in %s", path);
}

bool saved_login_remove(struct error *err)
{
    autofree char *path = login_path();
    return !path || unlink(path) == 0 || errno == ENOENT || fail_errno(err, "remove %s", path);
}
