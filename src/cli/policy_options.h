/* A network policy from --allow, --deny, --secret and --policy. Needs no server. */
#pragma once

#include "base/json.h"
#include "cli/options.h"

#define SECRET_PLACEHOLDER "airlock-placeholder"

/* Start from {0}. */
struct policy_options {
    struct arguments allow, deny, secrets;
    const char *file;
    bool intercept, no_intercept;
};

/* Rows for a command's table of options. */
#define INTERCEPT_OPTIONS(o)                                                                       \
    {"intercept", 0, NULL, "look inside TLS, as --allow does", .flag = &(o)->intercept},           \
    {                                                                                              \
        "no-intercept", 0, NULL, "do not look inside TLS", .flag = &(o)->no_intercept              \
    }
#define SECRET_OPTION(o)                                                                           \
    {                                                                                              \
        "secret", 0, "NAME@HOST[/PATH]", "allow a host, and add a secret to requests",             \
            .list = &(o)->secrets                                                                  \
    }
#define POLICY_OPTIONS(o)                                                                          \
    {"allow", 0, "HOST[:PORT][/PATH]", "let the sandbox reach this", .list = &(o)->allow},         \
        {"deny", 0, "HOST[:PORT][/PATH]", "keep this out of what is allowed", .list = &(o)->deny}, \
        SECRET_OPTION(o),                                                                          \
        {"policy", 0, "FILE", "start from this network policy", .text = &(o)->file},               \
        INTERCEPT_OPTIONS(o)

#define autopolicyoptions __attribute__((cleanup(policy_options_free)))
void policy_options_free(struct policy_options *options);

/* A whole policy, or NULL if no option was given. */
MUST_USE bool policy_options_build(const struct policy_options *options, json_t **out,
                                   struct error *err);
/*
 * `current` (NULL if the sandbox has no policy of its own) with the options' rules added. A rule
 * takes the place of its opposite, and one that a denial would defeat is an error.
 */
MUST_USE bool policy_options_amend(const struct policy_options *options, const json_t *current,
                                   json_t **out, struct error *err);
/* Whether it denies names and allows addresses, at which those names may still be reached. */
bool policy_addresses_outrank_names(const json_t *policy);
/* Adds a variable for each secret, for the tools that insist on one, unless `env` has it. */
void policy_options_add_placeholders(const struct policy_options *options, json_t *env);

/* The contents of a file: a policy, or an object that has one as `policy` or `network_policy`. */
MUST_USE bool policy_file_parse(struct slice contents, json_t **out, struct error *err);
/* That, from a path or "-". `option` names it in an error. */
MUST_USE bool policy_file_read(const char *option, const char *path, json_t **out,
                               struct error *err);
