/* Calls to the management API. An interrupt, once caught, fails them with ERR_CANCELED. */
#pragma once

#include "base/json.h"
#include "cli/endpoint.h"
#include "cli/transport.h"

enum {
    SERVER_RETURN_WAIT_MS = 60 * 1000
};

/* Start from {0}, and keep it in place. */
struct client {
    struct endpoint endpoint;
    struct transport transport;
    bool uninterruptible;
};

struct call {
    const char *method;
    const char *path;
    const json_t *body;   /* may be NULL */
    const char *key;      /* NULL makes up an Idempotency-Key */
    bool patient;         /* let the server wait a while for the operation's end */
    const char *if_match; /* may be NULL; if it no longer fits, the call is ERR_CONFLICT */
    int64_t timeout_ms;   /* 0 is the usual */
};

#define autoclient __attribute__((cleanup(client_free)))
void client_free(struct client *client);

/* Fails only if no answer comes. */
MUST_USE bool client_send(struct client *client, const struct call *call, long *status,
                          struct buf *reply, struct error *err);
/*
 * A 404 is ERR_NOT_FOUND, a refused token ERR_DENIED, and any other refusal ERR_INVALID, with the
 * server's message. `out` may be NULL.
 */
MUST_USE bool client_call(struct client *client, const struct call *call, json_t **out,
                          struct error *err);
/* The same, for an answer that is not JSON. */
MUST_USE bool client_call_raw(struct client *client, const struct call *call, struct buf *out,
                              struct error *err);
/* That, for an answer that came another way. `problem` may be NULL. Always false. */
bool client_explain_refusal(const struct client *client, long status, const json_t *problem,
                            struct error *err);
MUST_USE bool client_get(struct client *client, const char *path, json_t **out, struct error *err);
/* Appends the items of every page. `path` already has a query. */
MUST_USE bool client_list(struct client *client, const char *path, json_t *into, struct error *err);
/* Waits for the operation that `accepted` names, and fails if that did. `out` may be NULL. */
MUST_USE bool client_finish(struct client *client, const json_t *accepted, json_t **out,
                            struct error *err);
/* Makes a call that starts an operation, and does the same. */
MUST_USE bool client_operate(struct client *client, const struct call *call, json_t **out,
                             struct error *err);
/* Waits for a server that may be restarting, and takes its new address. */
MUST_USE bool client_await_server(struct client *client, struct wait wait, struct error *err);
/* False if a failed call may yet have reached the server, and taken effect. */
bool client_was_refused(const struct error *err);
/* Of the last call's answer, or NULL. Free the result. */
char *client_reply_header(struct client *client, const char *name);
/* Sets `endpoint.data_url`, if it is not known yet. */
MUST_USE bool client_find_data_plane(struct client *client, struct error *err);

/* "COLLECTION/ITEM" with the item encoded, and then `suffix`. Free the result. */
char *item_path(const char *collection, const char *item, const char *suffix);

/* The string under `key`, or "". */
const char *reply_text(const json_t *object, const char *key);
/* The value of one of an error's details, or "". */
const char *reply_detail(const json_t *problem, const char *key);
