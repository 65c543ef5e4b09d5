/* One request to E2B's management API, and what its handlers have in common. */
#pragma once

#include "api/fields.h"
#include "api/guard.h"
#include "api/settings.h"
#include "http/exchange.h"

enum {
    STATUS_NOT_SUPPORTED = 501
};

struct e2b_call {
    const struct api_settings *settings;
    struct control *control;
    struct http_exchange *exchange;
    struct guard guard;
    struct caller caller;
    char sandbox_id[ID_SIZE]; /* from {sandbox} in the path, in our own form */
    char build_id[ID_SIZE];   /* likewise from {build} */
    const char *hash;         /* from {hash} */
    const char *name;         /* from the last other braces; only known to be UTF-8 */
    bool accepted;            /* something may have been made, so the client must not ask again */
    struct problem problem;   /* the 422 of fields.h leaves as a 400 */
};

/* Responds and returns true, or sets `problem` and returns false. */
typedef bool e2b_handler(struct e2b_call *call);

struct e2b_route {
    const char *method;
    const char *path; /* as for url_matches */
    e2b_handler *handle;
    enum role role; /* the least that may call it; by default read-only for GET, else member */
};

/* Each table ends with {0}. */
extern const struct e2b_route e2b_create_routes[], e2b_lifecycle_routes[], e2b_list_routes[],
    e2b_snapshot_routes[], e2b_template_routes[], e2b_metric_routes[], e2b_log_routes[],
    e2b_network_routes[], e2b_secret_routes[], e2b_tag_routes[], e2b_build_routes[],
    e2b_build_list_routes[], e2b_file_routes[];

/* False. `what` is the subject of "... is not supported by Airlock". */
#define reject_unsupported(problem, what)                                                          \
    reject(problem, STATUS_NOT_SUPPORTED, "%s is not supported by Airlock", what)

/* An object. No body reads as {}. */
MUST_USE bool e2b_read_json(struct e2b_call *call, json_t **out);
/* Ends when the client leaves or the server stops. */
struct wait e2b_wait(const struct e2b_call *call);
/* Waits for the operation's end, and has no key. */
struct submission e2b_submission(const struct e2b_call *call);
/* False, with its cause as the problem, unless the operation has succeeded. */
MUST_USE bool e2b_succeeded(struct e2b_call *call, const struct operation *operation);
/* The sandbox in the path. One that E2B's clients would take for killed is ERR_NOT_FOUND. */
MUST_USE bool e2b_load_sandbox(struct e2b_call *call, struct sandbox *out);

/* NULL if the query has it empty, or not at all. */
const char *e2b_query(const struct e2b_call *call, const char *key);
/* Leaves `*out` as it is if the query does not have it. */
MUST_USE bool e2b_query_number(struct e2b_call *call, const char *key, int64_t max, int64_t *out);

/* Takes over `body`, which is NULL if there is none. Returns true, for a handler to return. */
bool e2b_respond(struct e2b_call *call, int status, json_t *body);
int e2b_status_of(const struct problem *problem);
void e2b_respond_with_problem(struct e2b_call *call);
