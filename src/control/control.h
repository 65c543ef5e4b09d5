/*
 * The controller: every API is a translation onto these calls and those of command.h. All are
 * thread-safe. What belongs to another organisation than the caller's is ERR_NOT_FOUND.
 */
#pragma once

#include "control/idle.h"
#include "node/node.h"
#include "store/store.h"

#define MANAGEMENT_TOKEN_PREFIX "e2b_"

enum {
    TOKEN_SIZE = 72,
    CREATE_QUEUE_MAX = 512,     /* unfinished creates */
    SANDBOX_QUEUE_MAX = 64,     /* unfinished operations of one sandbox */
    OPERATION_QUEUE_MAX = 8192, /* unfinished operations of all; a delete always has room */
    MEMORY_CONTRACT_MIN_MIB = 512,
};

struct control;
struct cluster_options;

struct build_settings {
    uint64_t max_size; /* of an upload, an image or a layer */
    bool internet;     /* what the steps of a build with no policy get: all, or nothing */
    struct names plain_registries; /* those that speak HTTP, as HOST[:PORT]; borrowed */
};

struct control_options {
    struct node *node;         /* which the controller starts and stops; NULL for an API replica */
    const char *database_path; /* may be relative, to a folder whose parents are out of reach */
    const char *blobs_path;    /* likewise; where the node finds them */
    struct slice stock_manifest; /* becomes seed:latest and base:latest */
    uint32_t pool_size;          /* of the stock template in its default shape */
    uint32_t min_memory_mib;     /* MEMORY_CONTRACT_MIN_MIB, or down to MEMORY_MIN_MIB */
    uint32_t max_sandboxes;      /* per organisation; 0 is no limit */
    json_t *egress_profiles;     /* NULL, or an object of policy fragments by name; is copied */
    struct build_settings building;
    const struct cluster_options *cluster; /* NULL on a single machine; borrowed until the stop */
};

/* Opens the store, adopts what the node still runs, and resumes unfinished operations. */
MUST_USE bool control_start(const struct control_options *options, struct control **out,
                            struct error *err);
/* Before the calls in progress are canceled, so that their commands are not taken as abandoned. */
void control_expect_stop(struct control *control);
/* Once no call is in progress. Stops the node; unfinished operations resume at the next start. */
void control_stop(struct control *control);

struct control_status {
    struct node_info node;
    struct node_usage usage;
    char runtime[WORD_SIZE]; /* in a cluster, what `node.runtime` points to */
};

void control_status(struct control *control, struct control_status *out);

/* From the least trusted. Each may do all that those before it may. */
enum role {
    ROLE_NONE,
    ROLE_READ_ONLY,
    ROLE_MEMBER,
    ROLE_ADMINISTRATOR, /* of one organisation */
    ROLE_OPERATOR,      /* of the installation */
    ROLE_COUNT
};

struct caller {
    char org_id[ID_SIZE];
    enum role role;
};

/* A management token for the default organisation, made once per run. Only its hash is stored. */
MUST_USE bool control_owner_token(struct control *control, char out[TOKEN_SIZE], struct error *err);
/* An unknown token is ERR_DENIED. */
MUST_USE bool control_authenticate(struct control *control, const char *token, struct caller *out,
                                   struct error *err);

/* Makes a request safe to repeat: the same key gives the first result, or REASON_KEY_REUSED. */
struct request_key {
    char key[DIGEST_SIZE];     /* of the client's key and its scope; "" for none */
    char request[DIGEST_SIZE]; /* of what was asked */
};

struct submission {
    struct request_key key;
    struct wait patience; /* how long to wait for the operation's end; running out is no error */
};

/* All borrowed. The controller checks the limits. */
struct sandbox_request {
    const char *template_reference; /* or a checkpoint's id */
    bool disk_only;                 /* from a checkpoint: boots, and leaves its memory */
    const char *name;               /* may be NULL */
    const char *runtime;            /* NULL, "firecracker", "cloud-hypervisor" or "gvisor" */
    struct resources resources;     /* 0 is the default */
    json_t *env;                    /* NULL, or an object of strings */
    json_t *metadata;               /* NULL, or an object of strings, integers and booleans */
    json_t *network_policy;         /* NULL, or as gateway/policy.h takes it */
    json_t *egress_profiles;        /* NULL, or an array of names */
    const struct idle_policy *idle_policy; /* NULL is the default */
    int64_t lifetime_ms;                   /* 0 is none */
    json_t *ingress;                       /* NULL, or from ingress_to_json */
    struct deadline deadline;              /* without its two times */
};

/* These return once the operation is durably accepted, and has ended or outlasted `patience`. */
MUST_USE bool control_create(struct control *control, const struct caller *caller,
                             const struct sandbox_request *request,
                             const struct submission *submission, struct operation *out,
                             struct refusal *why);
/* For the verbs that take no arguments. */
MUST_USE bool control_change(struct control *control, const struct caller *caller,
                             const char *sandbox_id, enum verb verb,
                             const struct submission *submission, struct operation *out,
                             struct refusal *why);
/* Accepts a delete of each sandbox that fits, up to the filter's limit; `*more` if others do. */
MUST_USE bool control_delete_matching(struct control *control, const struct caller *caller,
                                      const struct sandbox_filter *filter,
                                      operation_visitor *accepted, void *context, bool *more,
                                      struct refusal *why);
MUST_USE bool control_get_operation(struct control *control, const struct caller *caller,
                                    const char *id, struct wait patience, struct operation *out,
                                    struct error *err);

MUST_USE bool control_get_sandbox(struct control *control, const struct caller *caller,
                                  const char *id, struct sandbox *out, struct error *err);

/* Newest first. The visitor must make no control call. */
MUST_USE bool control_list_sandboxes(struct control *control, const struct caller *caller,
                                     const struct sandbox_filter *filter, sandbox_visitor *visit,
                                     void *context, struct error *err);
