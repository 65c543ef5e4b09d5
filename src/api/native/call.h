/* One request to the management API, and what its handlers have in common. */
#pragma once

#include "api/guard.h"
#include "api/native/native.h"
#include "api/problem.h"
#include "api/respond.h"
#include "store/checkpoints.h"
#include "store/secrets.h"
#include "store/workers.h"
#include "wire/agent.h"

enum {
    LOGIN_BODY_MAX_SIZE = 16 * KIB
};

struct route;

struct call {
    const struct native *native;
    struct control *control;
    struct http_exchange *exchange;
    const struct route *route;
    struct guard guard;
    const char *request_id;
    struct caller caller;
    /* From the path, and well-formed. */
    char sandbox_id[ID_SIZE], operation_id[ID_SIZE], process_id[PROCESS_ID_SIZE];
    char secret_reference[SECRET_NAME_MAX + 1];       /* an id or a name */
    char snapshot_reference[CHECKPOINT_NAME_MAX + 1]; /* likewise */
    char node_reference[WORKER_NAME_MAX + 1];         /* likewise */
    char template_name[TEMPLATE_NAME_MAX + 1], tag[TEMPLATE_TAG_MAX + 1];
    char template_reference[TEMPLATE_REFERENCE_SIZE];
    char build_id[ID_SIZE], digest[DIGEST_SIZE];
    char session_id[ID_SIZE]; /* only known to be UTF-8 */
    uint16_t port;
    struct org org; /* the caller's own, unless that is an operator */
    char user_reference[EMAIL_MAX + 1], key_id[ID_SIZE];
    int retry_after_s; /* 0 is the usual */
    bool shows_end;    /* an Accepted has its operation, if that has ended */
    struct problem problem;
};

/* Responds and returns true, or sets `problem` and returns false. */
typedef bool handler(struct call *call);

struct route {
    const char *method;
    const char *path;   /* below the root, as for url_matches */
    const char *action; /* what follows a colon at the path's end, or NULL */
    handler *handle;
    bool needs_key;
    enum role role; /* the least that may call it; by default read-only for GET, else member */
    bool only_reads, personal; /* as in a guarded_route */
};

#define SANDBOX_PATH "/v1/sandboxes/{sandbox_id}"
#define ORGS_PATH "/admin/api/v1/orgs"
#define ORG_PATH ORGS_PATH "/{org}"
/* For a route that reads what is inside a guest, which may also wake it. */
#define READS_GUEST .role = ROLE_MEMBER, .only_reads = true

/* The routes that the router does not list itself. Each table ends with {0}. */
extern const struct route file_routes[], change_routes[], session_routes[], port_routes[],
    template_routes[], build_routes[], org_routes[], login_routes[], node_routes[];

MUST_USE bool call_read_json(struct call *call, json_t **out);
MUST_USE bool call_read_large_json(struct call *call, size_t max_size, json_t **out);
/* For a body that no error may quote. A `max_size` of 0 is the usual. */
MUST_USE bool call_read_confidential_json(struct call *call, size_t max_size, json_t **out);
/* After a read of the body has failed: picks the status. Always false. */
bool call_body_failed(struct call *call);
/* No body reads as {}. */
MUST_USE bool call_read_optional_json(struct call *call, json_t **out);
/* If the query lacks `key`, a number stays as it is and a flag is false. */
MUST_USE bool call_query_number(struct call *call, const char *key, uint64_t max, uint64_t *out);
MUST_USE bool call_query_flag(struct call *call, const char *key, bool *out);

/* Checks the Idempotency-Key, if the route needs one. */
MUST_USE bool call_check_key(struct call *call);
/* `request` is what a repeat has to equal, beside the path; NULL if there is nothing more. */
struct request_key call_key(const struct call *call, const json_t *request);
/* How long "Prefer: wait=N" asks to wait, which is then confirmed in the response; or -1. */
int64_t call_preferred_wait_ms(struct call *call);
/* Ends when the client leaves or the server stops. */
struct wait call_wait(const struct call *call);
/* `wait_ms` is from call_preferred_wait_ms. */
struct wait call_patience(const struct call *call, int64_t wait_ms);
/* From call_key, to which it hands `request` and then frees that, and the preferred wait. */
struct submission call_submission(struct call *call, json_t *request);

/* Takes over `body`. Returns true, for a handler to return. */
bool call_respond(struct call *call, int status, json_t *body);
bool call_respond_ok(struct call *call);
bool call_respond_with_nothing(struct call *call);
/* For a call that writes to the audit log itself. `status` is what its success will answer. */
struct deed *call_deed(struct call *call, int status);
/* A new reference to the error object for `problem`. */
json_t *call_render_problem(const struct call *call);
void call_respond_with_problem(struct call *call);

/* sandboxes.c */
handler create_sandbox, list_sandboxes, get_sandbox, delete_sandbox, delete_sandboxes,
    change_sandbox, update_sandbox, set_timeout;

/* operations.c */
handler get_operation;
bool respond_accepted(struct call *call, const struct operation *operation);

/* info.c */
handler get_info, get_metrics;
/* checkpoints.c */
handler fork_sandbox, checkpoint_sandbox, roll_back_sandbox, enable_snapshots, disable_snapshots,
    list_snapshots, get_snapshot, delete_snapshot;
/* events.c */
handler get_operation_events, get_lifecycle_events;
/* network.c and network_log.c */
handler get_network_policy, get_policy_suggestion, list_egress_profiles, get_network_log;
/* secrets.c */
handler create_secret, list_secrets, get_secret, rotate_secret, delete_secret;
/* commands.c */
handler create_command, exec_command, list_processes, get_process, get_process_output,
    signal_process, kill_process;
/* stats.c */
handler get_stats, stream_metrics;
/* pools.c */
handler set_pool, list_pools;
/* limits.c */
handler get_limits, set_limits;
/* logins.c */
handler log_in;
/* documents.c */
handler get_probe, get_openapi, get_supported_openapi, get_guide;
