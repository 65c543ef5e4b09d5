#include "cli/cluster_access.h"

#include "base/text.h"
#include "cli/encoding.h"
#include "cli/lines.h"

#include <strings.h>

enum {
    TOKEN_FILE_MAX_SIZE = 4 * KIB
};

static const char *const login_variables[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                              "AWS_SESSION_TOKEN", "PGPASSWORD"};

void secret_text_free(char **text)
{
    if (*text)
        explicit_bzero(*text, strlen(*text));
    free(*text);
    *text = NULL;
}

void cluster_access_free(struct cluster_access *access)
{
    secret_text_free(&access->database);
    secret_text_free(&access->blobs);
    secret_text_free(&access->join_token);
    for (size_t i = 0; i < access->logins.count; i++)
        explicit_bzero(access->logins.name[i], strlen(access->logins.name[i]));
    names_free(&access->logins);
}

static char *copy_value(const char *text)
{
    return trimmed_copy(text + byte_order_mark_size(text));
}

/* The memory of argv and of the environment is what ps shows. */
static void blot_out(char *text)
{
    memset(text, '*', strlen(text));
}

static char *take_variable(const char *name)
{
    char *value = getenv(name);
    if (!value)
        return NULL;
    char *copy = copy_value(value);
    unsetenv(name);
    blot_out(value);
    return copy;
}

/* A password may be in a URL's login or in its query. */
static char *take_url(const char *flag, const char *variable)
{
    char *url = take_variable(variable);
    if (!flag)
        return url;
    secret_text_free(&url);
    url = copy_value(flag);
    char *scheme_end = strstr(flag, "://");
    blot_out(scheme_end ? scheme_end + strlen("://") : (char *)flag);
    return url;
}

/* Leaves the scheme in lower case. The complaint does not repeat what may hold a password. */
static bool has_scheme(char *url, const char *scheme)
{
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return false;
    for (size_t i = 0; scheme[i]; i++)
        url[i] = scheme[i];
    return true;
}

bool join_token_read(const char *flag, const char *path, char **out, struct error *err)
{
    autowipe struct buf file = {0};
    if (!file_read(AT_FDCWD, path, TOKEN_FILE_MAX_SIZE, &file, err))
        return err->sys == ENOENT && !strchr(path, '/') && strlen(path) >= JOIN_TOKEN_SIZE / 2
                   ? fail(err, ERR_INVALID, "%s takes a file that holds the token", flag)
                   : fail_wrap(err, "%s", flag);
    secret_text_free(out);
    *out = copy_value(buf_text(&file));
    return *out || fail(err, ERR_INVALID, "%s: %s is empty; `airlock cluster token` makes a token",
                        flag, path);
}

bool cluster_access_read(const struct cluster_access_flags *flags, struct cluster_access *out,
                         struct error *err)
{
    out->database = take_url(flags->database, "AIRLOCK_DATABASE");
    out->blobs = take_url(flags->blobs, "AIRLOCK_BLOBS");
    out->join_token = take_variable("AIRLOCK_JOIN_TOKEN");
    for (size_t i = 0; i < COUNT_OF(login_variables); i++) {
        char *value = take_variable(login_variables[i]);
        char *setting = value ? must_format("%s=%s", login_variables[i], value) : NULL;
        if (setting)
            names_add(&out->logins, setting);
        secret_text_free(&setting);
        secret_text_free(&value);
    }
    if (out->database && !has_scheme(out->database, "postgres://") &&
        !has_scheme(out->database, "postgresql://"))
        return fail(err, ERR_INVALID,
                    "--database takes postgres://USER[:PASSWORD]@HOST[:PORT]/DATABASE; a single "
                    "machine needs none");
    if (out->blobs && !has_scheme(out->blobs, "s3://"))
        return fail(err, ERR_INVALID,
                    "--blobs takes s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]; a single "
                    "machine needs none");
    return !flags->join_token_file ||
           join_token_read("--join-token-file", flags->join_token_file, &out->join_token, err);
}

bool cluster_access_require(const struct cluster_access *access, enum cluster_needs needs,
                            struct error *err)
{
    const char *const missing[] = {
        access->database ? NULL : "--database (or $AIRLOCK_DATABASE)",
        access->blobs || needs < NEEDS_ALL ? NULL : "--blobs (or $AIRLOCK_BLOBS)",
        access->join_token || needs < NEEDS_KEYS ? NULL
                                                 : "--join-token-file (or $AIRLOCK_JOIN_TOKEN)",
    };
    autobuf struct buf list = {0};
    for (size_t i = 0; i < COUNT_OF(missing); i++)
        if (missing[i])
            buf_printf(&list, "%s%s", list.size ? " and " : "", missing[i]);
    return !list.size || fail(err, ERR_INVALID, "a cluster needs %s", buf_text(&list));
}

void cluster_access_restore_logins(const struct cluster_access *access)
{
    for (size_t i = 0; i < access->logins.count; i++) {
        const char *setting = access->logins.name[i], *equals = strchr(setting, '=');
        autofree char *name = must_strndup(setting, (size_t)(equals - setting));
        setenv(name, equals + 1, true);
    }
    /* libpq gives up if it is denied a look for certificates there, as in root's after a drop. */
    const char *home = getenv("HOME");
    if (home && faccessat(AT_FDCWD, home, X_OK, 0) < 0)
        setenv("HOME", "/nonexistent", true);
}

static const char *const member_variables[] = {"AIRLOCK_DATABASE", "AIRLOCK_BLOBS",
                                               "AIRLOCK_JOIN_TOKEN"};

const char *cluster_access_variable(void)
{
    for (size_t i = 0; i < COUNT_OF(member_variables); i++) {
        const char *value = getenv(member_variables[i]);
        if (value && *value)
            return member_variables[i];
    }
    return NULL;
}

void cluster_access_unset_variables(void)
{
    for (size_t i = 0; i < COUNT_OF(member_variables); i++)
        unsetenv(member_variables[i]);
}
