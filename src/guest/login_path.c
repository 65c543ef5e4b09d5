#include "guest/login_path.h"

#include "base/text.h"
#include "guest/files.h"
#include "guest/split.h"
#include "wire/machine.h"

#define SCRIPT                                                                                     \
    "# From Airlock: /etc/profile has replaced the PATH that this shell was started with.\n"       \
    "if [ -n \"${" LOGIN_PATH_VARIABLE "+set}\" ]; then\n"                                         \
    "    export PATH=\"$" LOGIN_PATH_VARIABLE "\"\n"                                               \
    "    unset " LOGIN_PATH_VARIABLE "\n"                                                          \
    "fi\n"

enum {
    PROFILE_MAX_SIZE = MIB
};

static bool profile_needs_script(void)
{
    autobuf struct buf profile = {0};
    struct error absent;
    return files_read("/etc/profile", PROFILE_MAX_SIZE, &profile, &absent) &&
           strstr(buf_text(&profile), "PATH=") && strstr(buf_text(&profile), "profile.d");
}

bool login_path_install(struct error *err)
{
    return !profile_needs_script() || files_put(LOGIN_PATH_SCRIPT, text_slice(SCRIPT), 0644, err);
}

static bool is_shell(const char *program)
{
    static const char *const shells[] = {"sh", "bash", "dash", "ash", "ksh", "mksh"};
    const char *slash = strrchr(program, '/');
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (text_equal(slash ? slash + 1 : program, shells[i]))
            return true;
    return false;
}

bool is_login_shell(struct slice argv)
{
    if (!argv.size || !is_shell((const char *)slice_cut(&argv, 0).data))
        return false;
    bool login = false;
    while (argv.size) {
        const char *word = (const char *)slice_cut(&argv, 0).data;
        if ((word[0] != '-' && word[0] != '+') || text_equal(word, "--"))
            break;
        if (text_equal(word, "--noprofile"))
            return false;
        const bool letters = word[1] != '-';
        login |= letters ? word[0] == '-' && strchr(word, 'l') : text_equal(word, "--login");
        /* As in "-o pipefail". */
        if (letters && strpbrk(word, "oO"))
            slice_cut(&argv, 0);
    }
    return login;
}

void login_path_add_variable(const struct command *command, struct names *variables)
{
    const char *path = NULL;
    for (struct slice rest = command->env; rest.size;) {
        const char *variable = (const char *)slice_cut(&rest, 0).data;
        if (text_starts(variable, "PATH="))
            path = variable + strlen("PATH=");
    }
    if (!path || !is_login_shell(command->argv) || access(LOGIN_PATH_SCRIPT, R_OK) < 0 ||
        !profile_needs_script())
        return;
    autofree char *variable = must_format(LOGIN_PATH_VARIABLE "=%s", path);
    names_add(variables, variable);
}
