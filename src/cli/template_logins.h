/* Logins for the registries that a build pulls from. Needs no server. */
#pragma once

#include "base/json.h"

/* Start from {0}. */
struct login_options {
    const char *username, *registry;
    bool password_stdin;
};

/* Rows for a command's table of options. */
#define LOGIN_OPTIONS(o)                                                                           \
    {"username", 'u', "NAME", "log in to the registry as this user", .text = &(o)->username},      \
        {"password-stdin", 0, NULL, "read the password from standard input",                       \
         .flag = &(o)->password_stdin},                                                            \
    {                                                                                              \
        "registry", 0, "HOST", "the one to log in to, if there are several",                       \
            .text = &(o)->registry                                                                 \
    }

/* Sets the request's logins, by the options and by Docker's file, for an array of references. */
MUST_USE bool logins_add(const struct login_options *options, const json_t *images, json_t *request,
                         struct error *err);
