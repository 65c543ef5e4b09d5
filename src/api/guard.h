/* What both management APIs do around a handler: tokens, rate limits, roles and the audit log. */
#pragma once

#include "api/problem.h"
#include "api/telemetry/requests.h"
#include "control/teams/teams.h"
#include "http/exchange.h"

/* Keep it in place from guard_open to guard_close. */
struct guard {
    struct control *control;
    struct http_exchange *exchange;
    struct deed deed;
    struct observation observation;
    bool audited;
};

/* A route, as far as the guard needs to know it. */
struct guarded_route {
    const char *method, *path;
    const char *action; /* may be NULL */
    enum role role;     /* ROLE_NONE is read-only for GET, and otherwise member */
    bool only_reads;    /* although it is no GET */
    bool personal;      /* a flood in the organisation must not keep its people from it */
};

/* Gives the request its id, in `deed.entry` and in the response. */
void guard_open(struct guard *out, struct control *control, struct http_exchange *exchange);
void guard_close(struct guard *guard);
/* Sets `deed.who`, with regard to the headers by which a trusted key acts for a user. */
MUST_USE bool guard_identify(struct guard *guard, const char *token, struct problem *problem);
/* Describes the request in `deed.entry`. */
void guard_describe(struct guard *guard, const struct guarded_route *route);
/*
 * That, with the rate limit and the role. The response then goes into the audit log, if it must.
 * `captures` are without the action.
 */
MUST_USE bool guard_admit(struct guard *guard, const struct guarded_route *route,
                          const char *const *captures, struct problem *problem);
/* Before a response: adds to the target the ids of what the request has made. */
void guard_note_result(struct guard *guard, const json_t *body);
