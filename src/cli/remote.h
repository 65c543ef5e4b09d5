/* A command in a sandbox, for `run`, `exec` and `shell`, made to behave like a local one. */
#pragma once

#include "base/id.h"
#include "cli/client.h"
#include "cli/options.h"

/* Start from {0}. */
struct remote {
    const char *user, *folder, *timeout;
    bool interactive, json, quiet;
    bool terminal; /* give it one, joined to that of our input */
    bool detach;   /* only start it, and print its id */

    json_t *request;
    char key[ID_SIZE]; /* the same key gives the same session again */
};

/* Rows for a command's table of options. */
#define REMOTE_PLACE_OPTIONS(r)                                                                    \
    {"user", 'u', "USER", "run as this user, such as root", .text = &(r)->user},                   \
    {                                                                                              \
        "workdir", 'w', "DIR", "run in this folder (default: home)", .text = &(r)->folder          \
    }

#define REMOTE_OPTIONS(r)                                                                          \
    REMOTE_PLACE_OPTIONS(r),                                                                       \
        {"timeout", 0, "TIME", "kill it after this long, such as 30s or 5m",                       \
         .text = &(r)->timeout},                                                                   \
        {"interactive", 'i', NULL, "forward input even from a terminal",                           \
         .flag = &(r)->interactive},                                                               \
        {"json", 0, NULL, "print the output and exit status as JSON", .flag = &(r)->json},         \
    {                                                                                              \
        "quiet", 'q', NULL, "do not explain why the command failed", .flag = &(r)->quiet           \
    }

#define autoremote __attribute__((cleanup(remote_free)))
void remote_free(struct remote *remote);

/* Turns the options into the request. Needs no server. `env` is borrowed, and may be NULL. */
MUST_USE bool remote_prepare(struct remote *remote, const char *const *argv, size_t argc,
                             json_t *env, struct error *err);
/* Interrupts must have been caught. Reports any failure itself, and returns our exit status. */
int remote_run(const struct remote *remote, struct client *client, const char *sandbox_id);
/* The same after finding the server, and the sandbox that a person's word means. */
int remote_run_in(const struct remote *remote, const char *state, const char *reference);
