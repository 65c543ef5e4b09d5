/*
 * Network policies, the decisions that follow from them, and secrets. As in control.h, all calls
 * are thread-safe and keep to the caller's organisation.
 */
#pragma once

#include "control/control.h"
#include "store/secrets.h"

enum {
    SECRET_VALUE_MAX = 8192,
    SECRET_HOSTS_MAX = 64,
    SECRET_METADATA_MAX = 32,
    SECRET_METADATA_KEY_MAX = 128,
    SECRET_METADATA_VALUE_MAX = 1024,
    SECRET_METADATA_TOTAL_MAX = 8192,
    FIELD_PATH_SIZE = 160,
    ROTATION_WAIT_MS = 100 * 1000,
};

#define SECRET_NAME_RULE                                                                           \
    "a secret's name has 1 to 64 letters, digits, '_', '-' and '.', starts with a letter or '_', " \
    "and is not a UUID"

bool secret_name_valid(const char *name);

struct policy_flaw {
    char field[FIELD_PATH_SIZE];
    bool shape; /* a wrong field or type, not a wrong value */
};

/* A new reference to its normal form. */
MUST_USE bool normalise_policy(const json_t *policy, json_t **out, struct policy_flaw *flaw,
                               struct error *err);
/* A new reference to the policy that holds for it: its own, or the one that denies all. */
json_t *sandbox_policy(const struct sandbox *sandbox);
/* Changes whenever the policy does. */
void sandbox_policy_tag(const struct sandbox *sandbox, char out[DIGEST_SIZE]);
/* A copy in its normal form, with each text of its header rules sealed; and the reverse. */
MUST_USE bool control_seal_policy(const struct control *control, const char *org_id,
                                  const json_t *policy, json_t **out, struct error *err);
MUST_USE bool control_unseal_policy(const struct control *control, const char *org_id,
                                    const json_t *policy, json_t **out, struct error *err);
/* Borrowed: an object of policies by name. */
json_t *control_egress_profiles(const struct control *control);

/* Reads one sandbox's decision log. Start from {0}. */
struct decision_reader {
    uint64_t after; /* the seq of the last entry read; may be set */

    /* The controller's own. */
    struct control *control;
    struct watch *watch;
};

#define autodecisions __attribute__((cleanup(decision_reader_close)))
void decision_reader_close(struct decision_reader *reader);
/* One that `follows` counts as a stream, so it may be REASON_TOO_MANY_STREAMS. */
MUST_USE bool control_open_decisions(struct control *control, const struct caller *caller,
                                     const char *sandbox_id, bool follows,
                                     struct decision_reader *out, struct refusal *why);
/*
 * A new array of up to `limit` entries, oldest first. It is empty if none came by the deadline, or
 * when the sandbox has changed. ERR_NOT_FOUND once the sandbox is gone.
 */
MUST_USE bool decision_reader_next(struct decision_reader *reader, size_t limit, json_t **out,
                                   struct wait wait, struct error *err);

/* All borrowed. The controller checks the limits, and no message of its shows the value. */
struct secret_request {
    const char *request_id; /* makes a create safe to repeat, for ever; may be NULL */
    const char *name;       /* may be NULL */
    json_t *hosts;          /* NULL, or an array of names and wildcards */
    json_t *value;          /* a string */
    json_t *metadata;       /* NULL, or an object of strings, which replaces what it has */
};

MUST_USE bool control_create_secret(struct control *control, const struct caller *caller,
                                    const struct secret_request *request, struct stored_secret *out,
                                    struct refusal *why);
/*
 * `reference` is an id or a name. `hosts`, if given, must be those that it has. True once no
 * gateway has the old value; after ERR_TIMEOUT or ERR_CANCELED the change still goes on.
 */
MUST_USE bool control_rotate_secret(struct control *control, const struct caller *caller,
                                    const char *reference, const struct secret_request *request,
                                    struct stored_secret *out, struct wait wait,
                                    struct refusal *why);
/* REASON_SECRET_IN_USE while a sandbox's policy names it, or its gateway may still have it. */
MUST_USE bool control_delete_secret(struct control *control, const struct caller *caller,
                                    const char *reference, struct refusal *why);
MUST_USE bool control_get_secret(struct control *control, const struct caller *caller,
                                 const char *reference, struct stored_secret *out,
                                 struct error *err);
/* Oldest first. The visitor must make no control call. */
MUST_USE bool control_list_secrets(struct control *control, const struct caller *caller,
                                   const char *after_id, size_t limit, secret_visitor *visit,
                                   void *context, struct error *err);
