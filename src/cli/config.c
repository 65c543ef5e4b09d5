#include "cli/config.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/serve_state.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define SIGNPOST_FOLDER "/run/airlock"

/* Root acts on what the file says, so it must be the word of root or of whoever asks root. */
static bool check_writers(const char *path, const struct stat *status, struct error *err)
{
    if (!S_ISREG(status->st_mode))
        return fail(err, ERR_INVALID, "%s is not a regular file; for no configuration, say %s",
                    path, CONFIG_NONE);
    if (status->st_uid != 0 && status->st_uid != state_default_operator())
        return fail(err, ERR_DENIED,
                    "%s belongs to user %u, who could steer the server with it: give it to root",
                    path, status->st_uid);
    return !(status->st_mode & (S_IWGRP | S_IWOTH)) ||
           fail(err, ERR_DENIED,
                "others can write %s, and steer the server with it: `chmod go-w` it", path);
}

static bool holds_password(const char *value)
{
    const char *scheme_end = value ? strstr(value, "://") : NULL;
    if (!scheme_end)
        return false;
    const char *colon = strchr(scheme_end + 1, ':');
    return (colon && strchr(colon, '@')) || strstr(scheme_end, "password=");
}

static bool read_file(struct config_file *config, struct error *err)
{
    /* One descriptor for the check and the reading, which does not wait if it is a pipe's. */
    autoclose int fd = -1;
    struct stat status;
    if (!file_open(AT_FDCWD, config->path, O_RDONLY | O_NONBLOCK, &fd, err))
        return fail_wrap(err, "the configuration file");
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "examine %s", config->path);
    if (!check_writers(config->path, &status, err))
        return false;
    size_t size = (size_t)status.st_size;
    if (size > CONFIG_MAX_SIZE)
        return fail(err, ERR_INVALID, "%s has more than %d bytes", config->path, CONFIG_MAX_SIZE);
    autowipe struct buf contents = {0};
    if (!file_read_at(fd, buf_reserve(&contents, size), size, 0, err))
        return fail_wrap(err, "%s", config->path);
    buf_commit(&contents, size);
    config->is_public = status.st_mode & S_IROTH;
    if (!config_file_parse(buf_slice(&contents), config, err))
        return false;
    /* Now, since the server blots passwords out as it takes them. */
    for (size_t i = 0; config->is_public && i < config->count; i++)
        if (holds_password(config->setting[i].value))
            config->exposed_line = config->setting[i].line;
    return true;
}

bool config_read(const char *option, struct config_file *out, struct error *err)
{
    const char *path = option ? option : getenv(CONFIG_VARIABLE);
    struct stat status;
    if (!option && (!path || !*path)) {
        path = CONFIG_DEFAULT_PATH;
        if (lstat(path, &status) < 0 && errno == ENOENT)
            return true;
    }
    if (!*path || strcasecmp(path, CONFIG_NONE) == 0)
        return true;
    autofree char *here = *path == '/' ? NULL : get_current_dir_name();
    if (*path != '/' && !here)
        return fail_errno(err, "find the folder of %s", path);
    out->path = here ? must_format("%s/%s", here, path) : must_strdup(path);
    return read_file(out, err);
}

static bool take_text(struct config_file *config, const char *name, const char *value_name,
                      char **out, struct error *err)
{
    const char *value = NULL;
    if (!config_apply_one(config, &(struct cli_option){name, 0, value_name, .text = &value}, err))
        return false;
    *out = value ? must_strdup(value) : NULL;
    return true;
}

/* A link to the state folder. It is named after the file's path, as a host may have several. */
static char *signpost_path(const struct config_file *config)
{
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(config->path));
    return must_format(SIGNPOST_FOLDER "/state-%.16s", digest);
}

static bool put_up_signpost(struct config_file *config, struct error *err)
{
    autofree char *state = NULL, *path = signpost_path(config);
    autofree char *draft = must_format("%s.%d", path, getpid());
    if (!take_text(config, "state", "DIR", &state, err))
        return false;
    if (!state)
        return unlink(path) == 0 || errno == ENOENT || fail_errno(err, "remove %s", path);
    mode_t mask = umask(022);
    bool made = folder_make_all(SIGNPOST_FOLDER, 0755, err);
    umask(mask);
    return made && ((symlink(state, draft) == 0 && rename(draft, path) == 0) ||
                    fail_errno(err, "make %s", path));
}

void config_announce(struct config_file *config)
{
    if (config->exposed_line)
        cli_say("warning: every user can read the password on line %zu of %s: `chmod 600` it",
                config->exposed_line, config->path);
    struct error err;
    if (config->path && geteuid() == 0 && !put_up_signpost(config, &err) && !config->is_public)
        cli_say("warning: users who cannot read %s will need --state: %s", config->path, err.text);
}

const char *config_chosen_state(const char *option)
{
    const char *variable = getenv(STATE_VARIABLE);
    if (option)
        return option;
    return variable && *variable ? variable : NULL;
}

const char *config_state_or_default(const char *option)
{
    const char *chosen = config_chosen_state(option);
    return chosen ? chosen : CLI_DEFAULT_STATE;
}

static char *read_signpost(const struct config_file *config)
{
    autofree char *path = signpost_path(config);
    char state[PATH_MAX];
    ssize_t size = readlink(path, state, sizeof(state));
    return size > 0 ? must_strndup(state, (size_t)size) : NULL;
}

bool config_find_state(const char *option, char **out, struct error *err)
{
    autoconfigfile struct config_file config = {0};
    autofree char *configured = NULL;
    *out = NULL;
    if (!config_chosen_state(option) && !(config_read(NULL, &config, err) &&
                                          take_text(&config, "state", "DIR", &configured, err))) {
        if (err->sys != EACCES || !config.path)
            return false;
        configured = read_signpost(&config);
    }
    *out = must_strdup(config_state_or_default(configured ? configured : option));
    return true;
}

bool config_look_up(const char *name, char **out, struct error *err)
{
    autoconfigfile struct config_file config = {0};
    *out = NULL;
    if (!config_read(NULL, &config, err))
        return err->sys == EACCES;
    return take_text(&config, name, "VALUE", out, err);
}
