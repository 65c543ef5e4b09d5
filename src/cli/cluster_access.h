/* What it takes to reach a cluster: its database, its bucket and its join token. */
#pragma once

#include "cli/options.h"
#include "control/cluster/keys.h"

/* As typed. */
struct cluster_access_flags {
    const char *database, *blobs, *join_token_file;
};

/* Rows for a command's table of options. */
#define DATABASE_OPTION(f)                                                                         \
    {                                                                                              \
        "database", 0, "URL", "the cluster's postgres://... (or $AIRLOCK_DATABASE)",               \
            .text = &(f)->database, .variable = "AIRLOCK_DATABASE"                                 \
    }
#define JOIN_TOKEN_OPTION(f)                                                                       \
    {                                                                                              \
        "join-token-file", 0, "FILE", "holds its join token (or $AIRLOCK_JOIN_TOKEN)",             \
            .text = &(f)->join_token_file, .variable = "AIRLOCK_JOIN_TOKEN"                        \
    }
#define CLUSTER_ACCESS_OPTIONS(f)                                                                  \
    DATABASE_OPTION(f),                                                                            \
        {"blobs",                                                                                  \
         0,                                                                                        \
         "URL",                                                                                    \
         "its s3://BUCKET[/PREFIX] (or $AIRLOCK_BLOBS)",                                           \
         .text = &(f)->blobs,                                                                      \
         .variable = "AIRLOCK_BLOBS"},                                                             \
        JOIN_TOKEN_OPTION(f)

/* Start from {0}. What was not given is NULL. */
struct cluster_access {
    char *database, *blobs, *join_token;
    struct names logins; /* NAME=value */
};

#define autoaccess __attribute__((cleanup(cluster_access_free)))
void cluster_access_free(struct cluster_access *access);

/*
 * From the flags, or else the variables. It blots secrets out of the command line and takes them
 * out of the environment, so that neither `ps` nor a program that we run gets them.
 */
MUST_USE bool cluster_access_read(const struct cluster_access_flags *flags,
                                  struct cluster_access *out, struct error *err);

enum cluster_needs {
    NEEDS_DATABASE,
    NEEDS_KEYS, /* the join token too */
    NEEDS_ALL,
};

/* Names what is missing. */
MUST_USE bool cluster_access_require(const struct cluster_access *access, enum cluster_needs needs,
                                     struct error *err);
/* Gives libpq and the bucket their variables back. Call it before there are threads. */
void cluster_access_restore_logins(const struct cluster_access *access);
/* Free the result, with secret_text_free. */
MUST_USE bool join_token_read(const char *flag, const char *path, char **out, struct error *err);
void secret_text_free(char **text);

/* The first variable that is set, and would make a server that we start a member; or NULL. */
const char *cluster_access_variable(void);
void cluster_access_unset_variables(void);
