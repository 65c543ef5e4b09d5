/* One request to a sandbox's envd, and what its handlers have in common. */
#pragma once

#include "api/address.h"
#include "control/visit.h"
#include "http/exchange.h"

struct envd_call {
    struct control *control;
    struct http_exchange *exchange;
    struct guest_address address;
    struct caller owner; /* set once the request has proved its right to the sandbox */
    char template_id[TEMPLATE_REFERENCE_SIZE];
    const char *user; /* NULL is the template's */
    struct wait wait; /* until the client leaves, or the deadline that it asked for */
    struct refusal why;
};

/* Loads the addressed sandbox. It and `owner` are not yet the client's: check its token next. */
MUST_USE bool envd_find_sandbox(struct envd_call *call);
/* That, with the check of the X-Access-Token header: REASON_BAD_TOKEN. */
MUST_USE bool envd_authenticate(struct envd_call *call);
/* What /health tells; otherwise REASON_NOT_RUNNING. It is no use of the sandbox, and wakes none. */
MUST_USE bool envd_check_running(struct envd_call *call);

/* control_visit and control_visit_stream, which leave ERR_NOT_FOUND to mean a file or process. */
MUST_USE bool envd_visit(struct envd_call *call, struct visit *out);
MUST_USE bool envd_visit_stream(struct envd_call *call, struct visit *out);
struct file_place envd_place(const struct envd_call *call, const struct visit *visit,
                             const char *path);

/* After a failure to read the request's body, which is then the client's fault. False. */
bool envd_blame_client(struct envd_call *call);
/* Whether the call failed because its sandbox is unknown, killed or paused. */
bool envd_sandbox_gone(const struct envd_call *call);

/* How E2B's clients expect to hear of a failure. */
struct envd_failure {
    int status;
    const char *code; /* Connect's */
};

struct envd_failure envd_failure_of(const struct envd_call *call);
/* Answers {code, message}, with a number as the code: the form of all that is not an RPC. */
void envd_respond_plainly(struct envd_call *call, int status, const char *message);
/* That, for `why`. */
void envd_respond_with_failure(struct envd_call *call);
